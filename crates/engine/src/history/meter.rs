//! What a statement counts as it runs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_plan::ExecutionPlan;
use nerite_cluster::Statement;
use nerite_optimizer::{MeteredPool, profile_of};
use nerite_types::{Error, OperatorProfile};
use parking_lot::Mutex;

type Profiler = Box<dyn FnOnce() -> Vec<OperatorProfile> + Send>;

pub(crate) struct Meter {
    pub(crate) query_id: String,
    pub(crate) memory: Arc<MeteredPool>,
    pub(super) rows: AtomicU64,
    /// Of a load, which tells its client in a report.
    pub(super) failure: OnceLock<Error>,
    profiler: Mutex<Option<Profiler>>,
}

impl Meter {
    pub(crate) fn new(shared: Arc<dyn MemoryPool>) -> Arc<Self> {
        let (high, low): (u64, u64) = rand::random();
        let (rows, failure, profiler) = Default::default();
        // As Doris writes it.
        let (query_id, memory) = (format!("{high:x}-{low:x}"), Arc::new(MeteredPool::new(shared)));
        Arc::new(Self { query_id, memory, rows, failure, profiler })
    }

    pub(crate) fn add_rows(&self, count: u64) {
        self.rows.fetch_add(count, Ordering::Relaxed);
    }

    pub(crate) fn note_failure(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }

    /// Keeps them until the statement ends, in place of any others, to read their counts then.
    pub(crate) fn watch(&self, operators: Arc<dyn ExecutionPlan>, stages: Option<&Statement>) {
        let stages = stages.map(Statement::profiler);
        *self.profiler.lock() = Some(Box::new(move || {
            let mut profile = profile_of(operators.as_ref(), 0);
            profile.extend(stages.into_iter().flat_map(|profiler| profiler()));
            profile
        }));
    }

    pub(super) fn take_profile(&self) -> Vec<OperatorProfile> {
        let profiler = self.profiler.lock().take();
        profiler.map(|profiler| profiler()).unwrap_or_default()
    }
}
