//! The catalog: the latest snapshot, and the one thread that commits.
//!
//! Invariants:
//! - A commit's changes take effect together or not at all.
//! - A snapshot is published only once its log entry is durable, and before its commit returns.
//! - A commit that has been queued runs to its end, whether or not its caller still waits.
//!
//! Commits that arrive while one entry is being written share the next.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nerite_types::{Error, ErrorKind, Result};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{mpsc, oneshot, watch};

use crate::log::Log;
use crate::record::Record;
use crate::replica::Journal;
use crate::store::{FileOwner, Listed};
use crate::{CatchUp, Change, Outcome, Snapshot, Store};

/// Bounds both the queue and the commits that share one entry.
const WAITING_COMMITS_MAX: usize = 256;

#[derive(Debug)]
pub struct Catalog {
    store: Arc<dyn Store>,
    latest: Arc<RwLock<Arc<Snapshot>>>,
    job_changes: watch::Sender<()>,
    /// Empty unless the store is shared.
    journal: Arc<Mutex<Journal>>,
    loss: watch::Sender<Option<Error>>,
    requests: mpsc::Sender<Request>,
    /// Declared after `requests`, because the thread ends only once that has been dropped.
    _committer: JoinOnDrop,
}

struct Request {
    changes: Vec<Change>,
    wants_checkpoint: bool,
    reply: oneshot::Sender<Result<Vec<Outcome>>>,
}

impl Catalog {
    /// Reads the newest checkpoint and the entries after it, or starts an empty catalog. A shared
    /// store is taken over from whoever had it. Blocks.
    pub fn open(store: Arc<dyn Store>) -> Result<Self> {
        let listed = Listed::now(store.as_ref())?;
        let (log, state) = Log::open(Arc::clone(&store))?;
        listed.discard_orphans(store.as_ref(), &state);
        let (journal, loss) = (Arc::default(), watch::Sender::new(None));
        let latest = Arc::new(RwLock::new(Arc::new(state)));
        let (requests, queue) = mpsc::channel(WAITING_COMMITS_MAX);
        let job_changes = watch::Sender::new(());
        let committer = Committer {
            store: Arc::clone(&store),
            latest: Arc::clone(&latest),
            job_changes: job_changes.clone(),
            journal: Arc::clone(&journal),
            loss: loss.clone(),
            log,
        };
        let thread = thread::Builder::new().name("nerite-commit".to_owned());
        let thread = thread.spawn(move || committer.run(queue)).map_err(|cause| {
            Error::new(ErrorKind::Limit, format!("cannot start the commit thread: {cause}"))
        })?;
        let _committer = JoinOnDrop(Some(thread));
        Ok(Self { store, latest, job_changes, journal, loss, requests, _committer })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.latest.read())
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Wakes its holder once a snapshot with other jobs or job settings is published.
    pub fn watch_jobs(&self) -> watch::Receiver<()> {
        self.job_changes.subscribe()
    }

    /// Resolves, with the reason, once another process may have taken a shared store over. Every
    /// commit fails from then on.
    pub async fn lost(&self) -> Error {
        let mut loss = self.loss.subscribe();
        let reason = loss.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| Error::internal("the log was lost for no reason"))
    }

    /// What takes a [`crate::Replica`] from the position `held` to `wanted`.
    pub fn catch_up(&self, held: Option<u64>, wanted: &Snapshot) -> Result<CatchUp> {
        let between = |(held, wanted)| self.journal.lock().between(held, wanted);
        match held.zip(wanted.position).and_then(between) {
            Some(entries) => Ok(CatchUp::Entries(entries)),
            None => serde_json::to_string(wanted).map(CatchUp::Whole).map_err(Error::internal),
        }
    }

    /// Fails if a commit of these changes would now be refused. Changes nothing.
    pub fn check(&self, changes: Vec<Change>) -> Result<()> {
        Draft::on(&self.snapshot()).add(changes).map(drop)
    }

    /// Applies the changes in order, atomically and durably, and tells what became of each.
    pub async fn commit(&self, changes: Vec<Change>) -> Result<Vec<Outcome>> {
        self.request(changes, false).await
    }

    /// Writes a checkpoint now, unless the last one is still the whole state.
    pub async fn checkpoint(&self) -> Result<()> {
        self.request(Vec::new(), true).await.map(drop)
    }

    async fn request(&self, changes: Vec<Change>, wants_checkpoint: bool) -> Result<Vec<Outcome>> {
        let stopped = || Error::internal("the commit thread has stopped");
        let (reply, outcomes) = oneshot::channel();
        self.requests
            .send(Request { changes, wants_checkpoint, reply })
            .await
            .map_err(|_| stopped())?;
        outcomes.await.map_err(|_| stopped())?
    }
}

/// Lets queued commits finish, and the store be released, before the catalog is gone.
#[derive(Debug)]
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the commit thread panicked");
        }
    }
}

struct Committer {
    store: Arc<dyn Store>,
    latest: Arc<RwLock<Arc<Snapshot>>>,
    job_changes: watch::Sender<()>,
    journal: Arc<Mutex<Journal>>,
    loss: watch::Sender<Option<Error>>,
    log: Log,
}

/// The commits that will share the next entry.
struct Draft {
    state: Snapshot,
    records: Vec<Record>,
    released: Vec<Arc<dyn FileOwner>>,
}

impl Committer {
    fn run(mut self, mut queue: mpsc::Receiver<Request>) {
        let mut group = Vec::new();
        while queue.blocking_recv_many(&mut group, WAITING_COMMITS_MAX) > 0 {
            let mut draft = Draft::on(&self.snapshot());
            let verdicts: Vec<_> = group
                .drain(..)
                .map(|request| {
                    (request.reply, request.wants_checkpoint, draft.add(request.changes))
                })
                .collect();
            let written = self.write(draft);
            for (reply, wants_checkpoint, mut verdict) in verdicts {
                if wants_checkpoint && self.log.loss().is_none() {
                    verdict = self.log.checkpoint_if_behind(&self.snapshot()).and(verdict);
                }
                // A failed write fails them all: any verdict may rest on a change that was lost.
                // Sending fails only if the caller has stopped waiting.
                let _ = reply.send(written.clone().and(verdict));
            }
            match self.log.loss() {
                Some(reason) => drop(self.loss.send_replace(Some(reason.clone()))),
                None => self.log.checkpoint_if_due(&self.snapshot()),
            }
        }
    }

    fn write(&mut self, Draft { mut state, records, released }: Draft) -> Result<()> {
        if let Some(reason) = self.log.loss() {
            return Err(reason.clone().with_hint("the statement changed nothing"));
        }
        if records.is_empty() {
            return Ok(());
        }
        let written = self.log.append(&records);
        if written.is_ok() || self.log.is_in_doubt() {
            records.iter().flat_map(Record::added_files).for_each(|added| added.reprieve());
        }
        written?;
        state.position = Some(self.log.last_number());
        if self.store.is_shared() {
            self.journal.lock().push(self.log.last_number(), &records);
        }
        released.iter().for_each(|owner| owner.condemn(&self.store));
        let has_changed_jobs = !Arc::ptr_eq(&state.jobs, &self.latest.read().jobs);
        // `released` outlives the old snapshot, so no file is deleted while the lock is held.
        *self.latest.write() = Arc::new(state);
        if has_changed_jobs {
            self.job_changes.send_replace(());
        }
        Ok(())
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.latest.read())
    }
}

impl Draft {
    fn on(state: &Snapshot) -> Self {
        Self { state: state.clone(), records: Vec::new(), released: Vec::new() }
    }

    /// Adds all of the changes, or none.
    fn add(&mut self, changes: Vec<Change>) -> Result<Vec<Outcome>> {
        let mut state = self.state.clone();
        let (mut records, mut released, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            let Some(record) = change.judge(&state)? else {
                outcomes.push(Outcome::Skipped);
                continue;
            };
            released.extend(record.apply(&mut state)?);
            outcomes.push(record.outcome());
            records.push(record);
        }
        self.state = state;
        self.records.extend(records);
        self.released.extend(released);
        Ok(outcomes)
    }
}
