//! The dispatcher's loop: plan a round, write it, and perform its effects.
//!
//! It sleeps until a job changes, an effect ends or a time named by the last round comes. With no
//! jobs, it never wakes.

use std::sync::Arc;
use std::time::Duration;

use nerite_catalog::{Catalog, Change, Snapshot};
use nerite_jobs::{Dispatcher, Effect, Event, Finding, Job, Round, Secret};
use nerite_lance::Lance;
use nerite_lance::index::{self, CommitIntent};
use nerite_types::Result;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::backend::{Backend, Request, Work};
use crate::ledger::{self, WRITE_RETRY_PAUSE, now_ms};
use crate::remote::Remotes;
use crate::task::{catalog_of, finding_of, work_of};

const COMMIT_TIME_MAX: Duration = Duration::from_secs(600);

pub(crate) struct Coordinator {
    catalog: Arc<Catalog>,
    lance: Arc<Lance>,
    own: (nerite_jobs::Backend, Arc<dyn Backend>),
    remotes: Arc<Remotes>,
    /// Where commits run, since Lance needs their large stacks.
    threads: Handle,
    observer: Arc<Observer>,
}

struct Observer {
    dispatcher: Mutex<Dispatcher>,
    has_news: Notify,
}

impl Observer {
    fn observe(&self, event: Event) {
        self.dispatcher.lock().observe(event, now_ms());
        self.has_news.notify_one();
    }
}

impl Coordinator {
    pub(crate) fn new(
        catalog: Arc<Catalog>,
        lance: Arc<Lance>,
        own: (nerite_jobs::Backend, Arc<dyn Backend>),
        remotes: Arc<Remotes>,
        threads: Handle,
    ) -> Self {
        let dispatcher = Mutex::new(Dispatcher::new(rand::random()));
        let observer = Arc::new(Observer { dispatcher, has_news: Notify::new() });
        Self { catalog, lance, own, remotes, threads, observer }
    }

    pub(crate) fn observe(&self, event: Event) {
        self.observer.observe(event);
    }

    pub(crate) async fn run(&self) {
        let mut changes = self.catalog.watch_jobs();
        loop {
            changes.mark_unchanged();
            let pause = self.round().await.unwrap_or_else(|error| {
                tracing::warn!("index jobs are held up until the log can be written: {error}");
                Some(WRITE_RETRY_PAUSE)
            });
            tokio::select! {
                _ = changes.changed() => {}
                () = self.observer.has_news.notified() => {}
                () = self.remotes.changed() => {}
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    /// Gives the time until the next round is due.
    async fn round(&self) -> Result<Option<Duration>> {
        let snapshot = self.catalog.snapshot();
        let backends = [vec![self.own.0], self.remotes.in_sight()].concat();
        let fresh = &mut || (Uuid::new_v4().to_string(), Secret::new(rand::random()));
        let Round { writes, removals, effects, wake_time_ms } =
            self.observer.dispatcher.lock().plan(snapshot.jobs(), &backends, now_ms(), fresh);
        if !ledger::compare_and_set(&self.catalog, snapshot.jobs(), writes).await? {
            // The write that won has already asked for the next round.
            return Ok(None);
        }
        self.observer.dispatcher.lock().begin(&effects);
        effects.into_iter().for_each(|effect| self.perform(&snapshot, effect));
        if !removals.is_empty() {
            self.catalog.commit(vec![Change::RemoveJobs(removals)]).await?;
        }
        Ok(wake_time_ms.map(|time_ms| Duration::from_millis(time_ms.saturating_sub(now_ms()))))
    }

    fn perform(&self, snapshot: &Snapshot, effect: Effect) {
        match effect {
            Effect::Send(job) => self.send(snapshot, &job),
            Effect::Stop { backend_id, ticket } => {
                self.backend(backend_id).inspect(|backend| backend.stop(&ticket));
            }
            Effect::Commit { job, is_first_try } => self.commit(snapshot, &job, is_first_try),
            Effect::Refresh(job) => {
                let catalog = catalog_of(&self.lance, snapshot, &job);
                let succeeded = catalog.map(|catalog| catalog.refresh()).is_ok();
                self.observe(Event::RefreshEnded { job_id: job.id, succeeded });
            }
        }
    }

    fn backend(&self, id: u64) -> Option<Arc<dyn Backend>> {
        if id == self.own.0.id { Some(Arc::clone(&self.own.1)) } else { self.remotes.backend(id) }
    }

    fn send(&self, snapshot: &Snapshot, job: &Job) {
        let Some(attempt) = job.running_attempt() else { return };
        let not_sent = |reason, is_too_large| {
            let identity = attempt.ticket.identity.clone();
            Event::NotSent { identity, reason, is_too_large }
        };
        let try_send = || {
            let work = work_of(&self.lance, snapshot, job);
            let work = work.map_err(|error| not_sent(error.to_string(), false))?;
            let allowance_ms = attempt.deadline_ms.saturating_sub(now_ms());
            let request = Request { ticket: attempt.ticket.clone(), allowance_ms, work };
            let request = request.encode().map_err(|reason| not_sent(reason, true))?;
            let backend = self.backend(attempt.backend_id);
            let backend = backend.ok_or_else(|| not_sent("its node has left".to_owned(), false))?;
            backend.send(&request).map_err(|reason| not_sent(reason, false))
        };
        if let Err(event) = try_send() {
            self.observe(event);
        }
    }

    fn commit(&self, snapshot: &Snapshot, job: &Job, is_first_try: bool) {
        let Some(logged) = &job.commit else { return };
        let intent = CommitIntent {
            job_id: job.id.0,
            invocation_id: logged.invocation_id.clone(),
            metadata: logged.metadata.as_deref().map(str::to_owned),
            is_first_try,
        };
        let work = work_of(&self.lance, snapshot, job);
        let commit = AbortOnDropHandle::new(self.threads.spawn(async move {
            match work {
                Ok(Work { location, task }) => {
                    finding_of(index::commit(&location, &task, &intent).await)
                }
                Err(error) => Finding::Unknown { message: error.to_string() },
            }
        }));
        let (observer, job_id) = (Arc::clone(&self.observer), job.id);
        tokio::spawn(async move {
            let unknown = |message: &str| Finding::Unknown { message: message.to_owned() };
            let finding = match timeout(COMMIT_TIME_MAX, commit).await {
                Ok(Ok(finding)) => finding,
                Ok(Err(_)) => unknown("the commit broke off; the server's log says why"),
                Err(_) => unknown("the table's storage did not answer in time"),
            };
            observer.observe(Event::CommitEnded { job_id, finding });
        });
    }
}
