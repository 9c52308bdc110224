//! A coordinator's statement, for as long as it has tasks on this worker.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use datafusion::execution::SendableRecordBatchStream;
use futures::FutureExt;
use nerite_optimizer::{ExchangeExec, Optimized, Planner, RowSource};
use nerite_python::StatementCalls;
use nerite_types::{Error, ErrorKind, Result, Share};
use tokio::sync::OnceCell;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::cluster_error;
use crate::control::{Call, Fetched, Note, SLOW_CALL_TIME_MAX, StatementId};
use crate::follower::Follower;
use crate::stages::{Host, StageName, run_task};
use crate::statement::digest;

pub(super) struct Guest {
    prepared: OnceCell<Result<Prepared>>,
    python: StatementCalls,
    is_cancelled: Arc<AtomicBool>,
    ended: CancellationToken,
}

struct Prepared {
    plans: Optimized,
    planner: Planner,
    is_analyzed: bool,
}

impl Guest {
    pub(super) fn end(&self) {
        self.ended.cancel();
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.python.cancel();
    }

    /// Tells the coordinator how a task ended, if there is anything to tell.
    async fn report(&self, to: &Follower, statement: StatementId, mut note: Note) -> Result<()> {
        if self.ended.is_cancelled() {
            return Err(ended());
        }
        // Another node may well be able to read what this one cannot.
        note.failure = note.failure.map(|failure| match failure.kind() {
            ErrorKind::Storage | ErrorKind::Cluster => of_worker(to, &failure),
            _ => failure,
        });
        note.python = self.python.take_usage();
        if note.failure.is_none() && note.operators.is_none() && note.python.is_empty() {
            return Ok(());
        }
        to.call(&Call::Note(statement, note), SLOW_CALL_TIME_MAX).await
    }
}

#[async_trait]
impl Host for Worker {
    async fn start(
        &self,
        stage: StageName,
        inputs: Vec<(usize, RowSource)>,
    ) -> Result<SendableRecordBatchStream> {
        let guest = Arc::clone(self.guests.lock().entry(stage.statement).or_insert_with(|| {
            let (prepared, is_cancelled, ended) = Default::default();
            Arc::new(Guest { prepared, python: self.parts.python.statement(), is_cancelled, ended })
        }));
        let started = guest.ended.run_until_cancelled(self.start_task(&guest, stage, inputs)).await;
        let failure = match started.unwrap_or_else(|| Err(ended())) {
            Ok(rows) => return Ok(rows),
            Err(failure) => cluster_error(failure.message()),
        };
        let mut note = Note::new(stage.number, self.follower.node.id, false);
        note.failure = Some(failure);
        guest.report(&self.follower, stage.statement, note).await?;
        Err(cluster_error("a task did not start"))
    }
}

impl Worker {
    async fn start_task(
        &self,
        guest: &Arc<Guest>,
        stage: StageName,
        inputs: Vec<(usize, RowSource)>,
    ) -> Result<SendableRecordBatchStream> {
        let prepared = guest.prepared.get_or_init(|| self.prepare(guest, stage)).await;
        let Prepared { plans, planner, is_analyzed } = prepared.as_ref().map_err(Error::clone)?;
        let operators = planner.stage_operators(plans, stage.number);
        let operators = block_in_place(|| self.parts.threads.block_on(operators))?;
        let mut inputs: HashMap<_, _> = inputs.into_iter().collect();
        ExchangeExec::connect_all(&operators, |number| {
            Ok(inputs.remove(&number).ok_or_else(|| Error::internal("a stage lacks an input"))?)
        })?;
        let note = Note::new(stage.number, self.follower.node.id, *is_analyzed);
        let stopped = guest.ended.clone().cancelled_owned().map(|()| ended());
        let (guest, follower) = (Arc::clone(guest), Arc::clone(&self.follower));
        run_task(operators, planner.task_context(), note, stopped, move |note| {
            async move { guest.report(&follower, stage.statement, note).await }.boxed()
        })
    }

    async fn prepare(&self, guest: &Guest, stage: StageName) -> Result<Prepared> {
        let held = self.replica.lock().nearest(stage.position);
        let position = held.as_ref().and_then(|snapshot| snapshot.position());
        let fetch = Call::Fetch { statement: stage.statement, held: position };
        let Fetched { assignment, workers, digest: expected, news } =
            self.follower.call(&fetch, SLOW_CALL_TIME_MAX).await?;
        let snapshot = block_in_place(|| self.replica.lock().advance(held, stage.position, news))?;
        let (binder, planner) = (&self.parts.binder, &self.parts.planner);
        let whole =
            binder.bind(assignment.brief, snapshot, &guest.python, &guest.is_cancelled).await?;
        let plans = block_in_place(|| planner.split(whole, workers.len(), assignment.rows_min))?;
        if digest(&plans) != expected {
            tracing::debug!("the plans that differ from the coordinator's:\n{plans}");
            return Err(cluster_error("its plan differs from the coordinator's"));
        }
        self.functions.lock().extend(guest.python.take_usage().into_iter().map(|(id, _)| id));
        let partitions = guest.python.lease(planner.partitions()).await?;
        let share = Share { worker: self.follower.node.id, workers };
        let planner = planner.with_partitions(partitions).with_share(share).tuned_for(&plans);
        Ok(Prepared { plans, planner, is_analyzed: assignment.is_analyzed })
    }
}

fn of_worker(follower: &Follower, failure: &Error) -> Error {
    cluster_error(format!("worker {}: {failure}", follower.node.id))
}

fn ended() -> Error {
    cluster_error("the statement has ended on a worker")
}
