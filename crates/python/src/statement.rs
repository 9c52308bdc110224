//! The Python calls of one statement.
//!
//! A statement takes all the workers that it may need in one step, and holds none while it waits.
//! That is why statements cannot deadlock over the cap.

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use nerite_catalog::{Function, FunctionId};
use nerite_types::{Error, Result, Warning};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::aggregate::PythonAggregate;
use crate::cancelled_error;
use crate::lease::Lease;
use crate::pool::Pool;
use crate::scalar::PythonScalar;
use crate::usage::Usage;

/// Workers go back to the pool, their states freed, when the last clone and UDF is dropped.
#[derive(Clone)]
pub struct StatementCalls {
    pool: Arc<Pool>,
    leases: Arc<Mutex<Vec<Arc<Lease>>>>,
    cancellation: CancellationToken,
}

impl StatementCalls {
    pub(crate) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, leases: Arc::default(), cancellation: CancellationToken::new() }
    }

    /// The UDF is volatile to DataFusion, so planning never runs it. Its arguments must have the
    /// declared types, and its name is `name#id`.
    pub fn scalar(&self, function: Arc<Function>) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(PythonScalar::new(self.register(function))))
    }

    /// As [`Self::scalar`], for an aggregate.
    pub fn aggregate(&self, function: Arc<Function>) -> Arc<AggregateUDF> {
        Arc::new(AggregateUDF::new_from_impl(PythonAggregate::new(self.register(function))))
    }

    /// What each function has cost so far, in the order in which they were first named.
    pub fn usage(&self) -> Vec<(String, Usage)> {
        let leases = self.leases.lock();
        leases.iter().map(|lease| (lease.function().signature(), lease.usage())).collect()
    }

    /// What each function has cost since this was last called.
    pub fn take_usage(&self) -> Vec<(FunctionId, Usage)> {
        self.leases.lock().iter().map(|lease| (lease.function().id, lease.take_usage())).collect()
    }

    /// Counts what the statement's functions have cost on another node.
    pub fn add_usage(&self, id: FunctionId, usage: &Usage) {
        let leases = self.leases.lock();
        leases.iter().filter(|lease| lease.function().id == id).for_each(|it| it.add_usage(usage));
    }

    /// One for each function whose `on_error` turned exceptions into NULL.
    pub fn warnings(&self) -> Vec<Warning> {
        self.usage().into_iter().filter_map(|(function, usage)| usage.warning(&function)).collect()
    }

    pub(crate) fn register(&self, function: Arc<Function>) -> Arc<Lease> {
        let mut leases = self.leases.lock();
        if let Some(known) = leases.iter().find(|lease| lease.function().id == function.id) {
            return Arc::clone(known);
        }
        let lease = Lease::new(Arc::clone(&self.pool), function, self.cancellation.child_token());
        leases.push(Arc::clone(&lease));
        lease
    }

    /// Reserves a worker for each function and partition, and returns how many partitions to plan
    /// with: fewer than wanted if the cap is near. Call it after binding and before any UDF runs.
    pub async fn lease(&self, partitions_wanted: usize) -> Result<usize> {
        let mut waiting = self.leases.lock().clone();
        waiting.retain(|lease| !lease.is_granted());
        if waiting.is_empty() {
            return Ok(partitions_wanted);
        }
        let mut permits = self
            .cancellation
            .run_until_cancelled(self.pool.reserve(waiting.len(), partitions_wanted))
            .await
            .ok_or_else(cancelled_error)??;
        let partitions = permits.num_permits() / waiting.len();
        for lease in waiting {
            let share = permits.split(partitions.min(lease.workers_max()));
            lease.grant(share.ok_or_else(|| Error::internal("too few workers were reserved"))?);
        }
        Ok(partitions)
    }

    /// Ends the calls so far, and gives their warnings. Their workers go back to the pool as soon as
    /// their UDFs are dropped, and the statement may go on to bind others.
    pub fn release(&self) -> Vec<Warning> {
        let warnings = self.warnings();
        let leases = std::mem::take(&mut *self.leases.lock());
        leases.iter().for_each(|lease| lease.interrupt());
        warnings
    }

    /// Kills the workers that are running user code, and fails every later call. Call it whenever
    /// a statement ends early: nothing else interrupts Python.
    pub fn cancel(&self) {
        self.cancellation.cancel();
        for lease in self.leases.lock().iter() {
            lease.interrupt();
        }
    }
}
