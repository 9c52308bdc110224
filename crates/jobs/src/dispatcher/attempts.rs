//! Starting attempts, and giving them up. A worker never commits, so an attempt that is given up
//! certainly changed nothing, and another may follow it at once.

use std::sync::Arc;

use super::{Effect, Planner};
use crate::{
    Attempt, Backend, CommitIntent, Flag, Identity, Job, JobResult, Number, Operation, Proof,
    ResultCode, Secret, State, Ticket,
};

/// A backend enforces the deadline too, and may notice first.
pub const DEADLINE_PASSED: &str =
    "the build passed its deadline; raise lance_index_job_execute_deadline_second";

impl Planner<'_> {
    /// Stores the proofs that the coordinator can give itself, and ends a hopeless attempt.
    pub(super) fn sweep(&mut self, job: &Job) -> Option<Job> {
        let mut next = None;
        for (place, attempt) in job.attempts.iter().enumerate() {
            if let Some(proof) = self.own_proof(attempt) {
                let next = next.get_or_insert_with(|| job.next_revision(self.now_ms));
                next.attempts[place].proof = Some(proof);
            }
        }
        let running = next.as_ref().unwrap_or(job).running_attempt();
        let Some(failure) = running.and_then(|attempt| self.failure(attempt)) else { return next };
        let mut next = next.unwrap_or_else(|| job.next_revision(self.now_ms));
        self.abandon(&mut next, failure);
        Some(next)
    }

    fn own_proof(&self, attempt: &Attempt) -> Option<Proof> {
        if attempt.proof.is_some() {
            return None;
        }
        let identity = &attempt.ticket.identity;
        if let Some(unsent) = self.memory.unsent.get(identity) {
            return Some(if unsent.is_too_large {
                Proof::NeverLaunched
            } else {
                Proof::NotEnqueued
            });
        }
        // A backend that is out of sight proves nothing.
        let backend = self.backends.iter().find(|backend| backend.id == attempt.backend_id)?;
        (backend.epoch != identity.epoch).then_some(Proof::BeProcessEpochGone)
    }

    /// Why no result is to be awaited from a running attempt.
    fn failure(&mut self, attempt: &Attempt) -> Option<JobResult> {
        let identity = &attempt.ticket.identity;
        if attempt.failure.is_some() {
            return attempt.failure.clone();
        }
        if let Some(unsent) = self.memory.unsent.get(identity) {
            let code = ResultCode::PreInvocationResourceRejected;
            return Some(JobResult::new(code, &unsent.reason, false));
        }
        let message = if attempt.term != self.memory.term {
            "the server stopped during the build"
        } else if self.has_reached(attempt.deadline_ms) {
            DEADLINE_PASSED
        } else if attempt.proof.is_some() {
            let explanation = self.memory.explanations.get(identity);
            explanation.map_or("the worker ended with no result", String::as_str)
        } else {
            return None;
        };
        Some(JobResult::new(ResultCode::NoTrustedResult, message, false))
    }

    fn abandon(&self, job: &mut Job, failure: JobResult) {
        let Some(attempt) = job.attempts.last_mut() else { return };
        attempt.abandon_time_ms = Some(self.now_ms);
        attempt.failure = Some(failure.clone());
        let unsent = self.memory.unsent.get(&attempt.ticket.identity);
        let failure_count = job.failed_attempts().count() as u64;
        if unsent.is_some_and(|unsent| unsent.is_too_large) {
            job.finish(failure, None);
        } else if failure_count < self.jobs.settings().number(Number::MaxAttempts) {
            job.state = State::Pending;
        } else {
            let count = job.attempts.len();
            let message = format!("gave up after attempt {count}: {}", failure.message);
            job.finish(JobResult::new(failure.code, &message, failure.advanced), None);
        }
    }

    pub(super) fn dispatch(
        &mut self,
        job: &Job,
        fresh: &mut dyn FnMut() -> (String, Secret),
    ) -> Option<Arc<Job>> {
        if !self.may_dispatch(job) {
            return None;
        }
        let needs_worker = job.intent.operation != Operation::Drop;
        let backend = if needs_worker { Some(self.take_slot(job)?) } else { None };
        self.dispatch_count += 1;
        let ((invocation_id, secret), term) = (fresh(), self.memory.term);
        let mut job = job.next_revision(self.now_ms);
        let Some(Backend { id: backend_id, epoch }) = backend else {
            job.state = State::Committing;
            job.commit =
                Some(CommitIntent { invocation_id, term, metadata: None, advanced: false });
            return Some(Arc::new(job));
        };
        let identity =
            Identity { job_id: job.id, dispatch_revision: job.revision, invocation_id, epoch };
        job.state = State::Running;
        job.attempts.push(Attempt {
            ticket: Ticket { identity, secret },
            backend_id,
            term,
            deadline_ms: self.now_ms + self.milliseconds(Number::ExecuteDeadlineSecond),
            failure: None,
            abandon_time_ms: None,
            proof: None,
        });
        let job = Arc::new(job);
        self.round.effects.push(Effect::Send(Arc::clone(&job)));
        Some(job)
    }

    fn may_dispatch(&mut self, job: &Job) -> bool {
        let settings = self.jobs.settings();
        if settings.is_on(Flag::DispatcherPaused)
            || (job.target.is_local() && !settings.is_on(Flag::LocalFileMutation))
            || self.dispatch_count >= settings.number(Number::MaxDispatchPerRound)
        {
            return false;
        }
        // One failure may be chance. After a second, give its cause time to pass.
        let pause_ms = self.milliseconds(Number::DispatchIntervalSecond);
        let repeat = job.failed_attempts().skip(1).last().and_then(|last| last.abandon_time_ms);
        repeat.is_none_or(|time_ms| self.has_reached(time_ms + pause_ms))
    }

    fn take_slot(&mut self, job: &Job) -> Option<Backend> {
        let limit = self.jobs.settings().number(Number::MaxInflightPerBackend);
        let (own, others) = self.backends.split_at_checked(1)?;
        // On another node, a path may name another folder.
        let candidates = if others.is_empty() || job.target.is_local() { own } else { others };
        candidates.iter().copied().find(|backend| {
            let taken = self.slots_taken.entry(backend.id);
            let taken = taken.or_insert_with(|| self.jobs.slots_on(backend.id));
            let has_room = *taken < limit;
            *taken += u64::from(has_room);
            has_room
        })
    }

    /// Asks for the end of every worker that may exist and whose result would be ignored.
    pub(super) fn stop_unwanted(&mut self, job: &Job) {
        let unwanted_count = job.attempts.len() - usize::from(job.running_attempt().is_some());
        for attempt in job.attempts[..unwanted_count].iter().filter(|tried| tried.proof.is_none()) {
            let (backend_id, ticket) = (attempt.backend_id, attempt.ticket.clone());
            self.round.effects.push(Effect::Stop { backend_id, ticket });
            self.wake_at(self.now_ms + self.milliseconds(Number::DispatchIntervalSecond));
        }
    }
}
