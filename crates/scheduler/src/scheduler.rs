//! What statements ask of index jobs, and the thread that runs them.
//!
//! The thread is the scheduler's own, so that busy queries cannot delay a deadline or a report.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use futures::future::join;
use nerite_catalog::{Catalog, Change, Outcome};
use nerite_jobs::{Backend, Job, JobId, Progress, Setting};
use nerite_lance::{Lance, VersionSpec};
use nerite_types::{Error, ErrorKind, Result, Warning};
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::JobRequest;
use crate::coordinator::Coordinator;
use crate::inbox::Inbox;
use crate::ledger::{self, now_ms};
use crate::local::{Program, Supervisor};
use crate::remote::{Orders, Remotes, Visit};
use crate::task::catalog_of;

pub(crate) const WAITING_MESSAGES_MAX: usize = 256;

#[derive(Debug, Clone)]
pub struct SchedulerConfig {
    /// For workers' temporary files. Whatever it holds at start-up is deleted.
    pub scratch_dir: PathBuf,
    /// For each worker.
    pub worker_memory_bytes_max: u64,
}

pub struct Scheduler {
    catalog: Arc<Catalog>,
    lance: Arc<Lance>,
    supervisor: Arc<Supervisor>,
    inbox: Arc<Inbox>,
    remotes: Arc<Remotes>,
    stopping: CancellationToken,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Scheduler {
    /// Takes over the jobs that the log holds. `node` is this process. Commits will run on `threads`.
    pub fn start(
        config: SchedulerConfig,
        node: Backend,
        catalog: Arc<Catalog>,
        lance: Arc<Lance>,
        threads: &Handle,
    ) -> Result<Self> {
        let (outbox, messages) = mpsc::channel(WAITING_MESSAGES_MAX);
        let supervisor = Arc::new(Supervisor::new(Program::this_binary(), config, outbox));
        let (own, remotes) = ((node, Arc::clone(&supervisor) as _), Arc::<Remotes>::default());
        let coordinator = Coordinator::new(
            Arc::clone(&catalog),
            Arc::clone(&lance),
            own,
            Arc::clone(&remotes),
            threads.clone(),
        );
        let inbox =
            Inbox { catalog: Arc::clone(&catalog), coordinator, progress: Mutex::default() };
        let (inbox, stopping) = (Arc::new(inbox), CancellationToken::new());
        let run = {
            let (catalog, inbox, stopping) =
                (Arc::clone(&catalog), Arc::clone(&inbox), stopping.clone());
            async move {
                let work = join(inbox.coordinator.run(), inbox.receive_all(messages));
                stopping.run_until_cancelled(work).await;
                if let Err(error) = ledger::suspend_builds(&catalog).await {
                    tracing::warn!("cannot record that index builds were interrupted: {error}");
                }
            }
        };
        let thread = runtime::Builder::new_current_thread().enable_time().build().and_then(|own| {
            let thread = thread::Builder::new().name("nerite-jobs".to_owned());
            thread.spawn(move || own.block_on(run))
        });
        let thread = thread.map_err(|cause| {
            Error::new(ErrorKind::Limit, format!("cannot start the index job thread: {cause}"))
        })?;
        let thread = Mutex::new(Some(thread));
        Ok(Self { catalog, lance, supervisor, inbox, remotes, stopping, thread })
    }

    /// Kills the workers and waits for them. Their jobs go on at the next start.
    pub fn shut_down(&self) {
        self.stopping.cancel();
        if self.thread.lock().take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the index job thread panicked");
        }
        self.supervisor.shut_down();
    }

    /// Records what another node has to say, and gives it its orders. After an error it says it again.
    pub async fn receive(&self, mut visit: Visit) -> Result<Orders> {
        for message in std::mem::take(&mut visit.messages) {
            self.inbox.receive(message).await?;
        }
        Ok(self.remotes.orders_for(&visit))
    }

    /// Once this returns, the job is durable and the dispatcher is awake.
    pub async fn admit(&self, request: JobRequest) -> Result<JobId> {
        let read = Arc::clone(&request.catalog);
        let job = Box::new(request.into_job(now_ms()));
        match self.catalog.commit(vec![Change::AdmitJob { read, job }]).await?[..] {
            [Outcome::Admitted(id)] => Ok(id),
            _ => Err(Error::internal("an admitted index job has no id")),
        }
    }

    /// Fails unless the job took effect or was a no-op. Dropping the future leaves the job alone.
    pub async fn wait(&self, id: JobId) -> Result<()> {
        let mut changes = self.catalog.watch_jobs();
        loop {
            if let Some(verdict) = self.job(id)?.verdict() {
                return verdict;
            }
            changes.changed().await.map_err(Error::internal)?;
        }
    }

    /// The job is NOT_COMMITTED on return, and its worker ends soon after.
    pub async fn cancel(&self, id: JobId, actor: &str) -> Result<()> {
        self.edit(id, |job, now_ms| job.cancel(actor, now_ms)).await
    }

    /// Frees the fence of an UNKNOWN job, once the table has been read afresh or proven gone.
    pub async fn resolve(&self, id: JobId, actor: &str, note: &str) -> Result<Warning> {
        let job = self.job(id)?;
        if job.awaits_release()? {
            let catalog = catalog_of(&self.lance, &self.catalog.snapshot(), &job)?;
            let (database, table) = (&job.target.database, &job.target.table);
            catalog.refresh();
            let exists = is_present(id, catalog.locate(database, table).await)?;
            // A bad note is refused after an outage, and before the table is read.
            job.release(actor, note, now_ms())?;
            if exists {
                is_present(id, catalog.open(database, table, &VersionSpec::Latest).await)?;
            }
            self.edit(id, |job, now_ms| job.release(actor, note, now_ms)).await?;
        }
        let release = self.job(id)?.release.clone();
        let release = release.ok_or_else(|| Error::internal("a resolved job has no release"))?;
        Ok(Warning(release.warning))
    }

    /// What the job's worker last said, while it builds.
    pub fn progress(&self, job: &Job) -> Option<Progress> {
        self.inbox.progress.lock().get(&job.running_attempt()?.ticket.identity).cloned()
    }

    /// Sets all of them, durably, or none.
    pub async fn configure(&self, pairs: &[(String, String)]) -> Result<()> {
        let settings = pairs.iter().map(|(name, value)| Setting::parse(name, value));
        let changes = settings.map(|setting| setting.map(Change::SetConfig));
        let changes = changes.collect::<Result<_>>()?;
        self.catalog.commit(changes).await.map(drop)
    }

    fn job(&self, id: JobId) -> Result<Arc<Job>> {
        self.catalog.snapshot().jobs().get(id).cloned()
    }

    async fn edit(&self, id: JobId, edit: impl Fn(&Job, u64) -> Result<Option<Job>>) -> Result<()> {
        ledger::update(&self.catalog, |jobs, now_ms| {
            Ok((edit(jobs.get(id)?, now_ms)?.into_iter().map(Arc::new).collect(), ()))
        })
        .await
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.shut_down();
    }
}

/// Fails if it cannot be told whether the table exists.
fn is_present<T>(id: JobId, lookup: Result<T>) -> Result<bool> {
    let Err(error) = lookup else { return Ok(true) };
    if matches!(error.kind(), ErrorKind::UnknownTable | ErrorKind::UnknownDatabase) {
        return Ok(false);
    }
    let message = format!(
        "the resolution of Lance index job {id} is incomplete, and nothing was changed: {error}; \
         run it again once the table can be read"
    );
    Err(Error::new(ErrorKind::ResolutionIncomplete, message))
}
