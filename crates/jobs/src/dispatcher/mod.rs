//! The coordinator's decisions, one round at a time.
//!
//! The caller runs [`Dispatcher::plan`], writes the round, and only then passes its effects to
//! [`Dispatcher::begin`] and performs them. If the write fails it plans again. It tells how each
//! effect ended through [`Dispatcher::observe`].
//!
//! Invariants:
//! - A round writes each job at most once, and an idle round writes nothing.
//! - Nothing that a dispatcher remembers is needed after a crash. A takeover is only the first round
//!   of a new one: it abandons the attempts of other terms, and repeats commits and refreshes.

mod attempts;
mod outcome;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::attempts::DEADLINE_PASSED;
use self::outcome::CommitCalls;
use crate::{Backend, Identity, Job, JobId, Jobs, Number, ResultCode, Secret, State, Ticket};

const REMOVALS_PER_ROUND_MAX: usize = 1024;

#[derive(Debug)]
pub struct Dispatcher {
    /// Names this lifetime of the coordinator.
    term: u64,
    unsent: BTreeMap<Identity, Unsent>,
    explanations: BTreeMap<Identity, String>,
    commits: BTreeMap<JobId, CommitCalls>,
    /// Whether each succeeded, once it has ended.
    refreshes: BTreeMap<JobId, Option<bool>>,
}

#[derive(Debug)]
struct Unsent {
    reason: String,
    is_too_large: bool,
}

#[derive(Debug, Default)]
pub struct Round {
    pub writes: Vec<Arc<Job>>,
    pub removals: Vec<JobId>,
    pub effects: Vec<Effect>,
    /// When to plan again, at the latest. Any write, this round's too, or any event is a reason to
    /// plan at once.
    pub wake_time_ms: Option<u64>,
}

#[derive(Debug, Clone)]
pub enum Effect {
    /// Send the job's last attempt to its backend, once.
    Send(Arc<Job>),
    /// Have the backend end this attempt and report a proof. It is repeated until there is one.
    Stop { backend_id: u64, ticket: Ticket },
    /// Read the dataset's history, and commit the job's intent if it still may be.
    Commit {
        job: Arc<Job>,
        /// Nobody has tried this commit before, so it cannot be hidden in a gap of the history.
        is_first_try: bool,
    },
    /// Drop the table's cached metadata.
    Refresh(Arc<Job>),
}

#[derive(Debug, Clone)]
pub enum Event {
    /// The backend certainly did not take the request. If that is in doubt, there is no event.
    NotSent {
        identity: Identity,
        reason: String,
        is_too_large: bool,
    },
    /// Why a worker ended with no result. It only words the job's message.
    Explained {
        identity: Identity,
        text: String,
    },
    CommitEnded {
        job_id: JobId,
        finding: Finding,
    },
    RefreshEnded {
        job_id: JobId,
        succeeded: bool,
    },
}

/// What the dataset's history says of an intent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    Committed {
        version: u64,
    },
    /// It is not there, and no committer can ever add it.
    NotCommitted {
        code: ResultCode,
        message: String,
        advanced: bool,
    },
    /// The history could not be read or written, or has a gap.
    Unknown {
        message: String,
    },
}

/// One round in the making.
struct Planner<'a> {
    memory: &'a Dispatcher,
    jobs: &'a Jobs,
    backends: &'a [Backend],
    now_ms: u64,
    /// For each backend, once a job has asked.
    slots_taken: BTreeMap<u64, u64>,
    dispatch_count: u64,
    round: Round,
}

impl Dispatcher {
    /// `term` must differ from that of every other coordinator that this log has had.
    pub fn new(term: u64) -> Self {
        Self {
            term,
            unsent: BTreeMap::new(),
            explanations: BTreeMap::new(),
            commits: BTreeMap::new(),
            refreshes: BTreeMap::new(),
        }
    }

    /// The first of `backends` is the coordinator's own. `fresh` gives a new invocation id and secret
    /// each time.
    pub fn plan(
        &mut self,
        jobs: &Jobs,
        backends: &[Backend],
        now_ms: u64,
        fresh: &mut dyn FnMut() -> (String, Secret),
    ) -> Round {
        self.forget_finished(jobs);
        let mut planner = Planner {
            memory: self,
            jobs,
            backends,
            now_ms,
            slots_taken: BTreeMap::new(),
            dispatch_count: 0,
            round: Round::default(),
        };
        for job in jobs.iter() {
            let write = planner.sweep(job).map(Arc::new).or_else(|| match job.state {
                State::Pending => planner.dispatch(job, fresh),
                State::Running => None,
                State::Committing | State::Unknown => planner.settle(job),
                State::Committed | State::NotCommitted => planner.refresh(job),
            });
            planner.stop_unwanted(write.as_ref().unwrap_or(job));
            match write {
                Some(write) => planner.round.writes.push(write),
                None => planner.expire(job),
            }
        }
        planner.round
    }

    pub fn begin(&mut self, effects: &[Effect]) {
        for effect in effects {
            match effect {
                Effect::Commit { job, .. } => self.commits.entry(job.id).or_default().begin(),
                Effect::Refresh(job) => drop(self.refreshes.insert(job.id, None)),
                Effect::Send(_) | Effect::Stop { .. } => {}
            }
        }
    }

    pub fn observe(&mut self, event: Event, now_ms: u64) {
        match event {
            Event::NotSent { identity, reason, is_too_large } => {
                self.unsent.insert(identity, Unsent { reason, is_too_large });
            }
            Event::Explained { identity, text } => drop(self.explanations.insert(identity, text)),
            Event::CommitEnded { job_id, finding } => {
                self.commits.entry(job_id).and_modify(|calls| calls.end(finding, now_ms));
            }
            Event::RefreshEnded { job_id, succeeded } => {
                self.refreshes.entry(job_id).and_modify(|ending| *ending = Some(succeeded));
            }
        }
    }

    fn forget_finished(&mut self, jobs: &Jobs) {
        let is_unresolved = |id: &JobId| jobs.find(*id).is_some_and(|job| job.is_unresolved());
        self.commits.retain(|id, _| is_unresolved(id));
        self.refreshes.retain(|id, _| is_unresolved(id));
        self.explanations.retain(|identity, _| is_unresolved(&identity.job_id));
        self.unsent.retain(|identity, _| {
            let mut slots = jobs.find(identity.job_id).into_iter().flat_map(|job| job.slots());
            slots.any(|attempt| attempt.ticket.identity == *identity)
        });
    }
}

impl Planner<'_> {
    /// Whether that time has come. If not, a round is due then.
    fn has_reached(&mut self, time_ms: u64) -> bool {
        if time_ms > self.now_ms {
            self.wake_at(time_ms);
        }
        time_ms <= self.now_ms
    }

    fn wake_at(&mut self, time_ms: u64) {
        let wake_time_ms = self.round.wake_time_ms.get_or_insert(time_ms);
        *wake_time_ms = time_ms.min(*wake_time_ms);
    }

    fn milliseconds(&self, seconds: Number) -> u64 {
        self.jobs.settings().milliseconds(seconds)
    }

    /// Jobs fall due at multiples of the cleaning interval, so that many share one write.
    fn expire(&mut self, job: &Job) {
        if !job.may_be_removed() {
            return;
        }
        let kept_until_ms = job.update_time_ms + self.milliseconds(Number::KeepMaxSecond);
        let due_ms = kept_until_ms.next_multiple_of(self.milliseconds(Number::CleanIntervalSecond));
        if self.has_reached(due_ms) && self.round.removals.len() < REMOVALS_PER_ROUND_MAX {
            self.round.removals.push(job.id);
        }
    }
}
