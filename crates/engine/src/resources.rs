//! What every node runs statements with, whether it coordinates or works.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::physical_plan::ExecutionPlan;
use nerite_catalog::{Snapshot, Store};
use nerite_lance::{Lance, LanceConfig};
use nerite_optimizer::{Optimization, Optimizations, Planner};
use nerite_python::{PythonConfig, PythonRuntime};
use nerite_scheduler::SchedulerConfig;
use nerite_storage::Scans;
use nerite_types::{Error, ErrorKind, Result};
use tokio::runtime::{Handle, Runtime};

use crate::memory::MemoryBudget;

/// DataFusion recurses over plans, and a statement may nest to its limits. Unused stack is never
/// touched, so it costs only address space.
const STACK_BYTES: usize = 256 << 20;
/// A statement that waits for Python or `sleep()` holds a thread, and every connection may have one.
const BLOCKED_THREADS_MAX: usize = 4096;
const SPILL_FOLDER: &str = "spill";
const INDEX_BUILD_FOLDER: &str = "index-builds";

pub(crate) struct Resources {
    pub(crate) scans: Scans,
    pub(crate) python: Arc<PythonRuntime>,
    pub(crate) planner: Planner,
    pub(crate) threads: Handle,
    pub(crate) statement_bytes: usize,
    /// Emptied at start-up.
    pub(crate) spill_folder: PathBuf,
    pub(crate) builds: SchedulerConfig,
    /// For whoever will not fill its caches. Statements call [`Self::lance`].
    pub(crate) uncharged_lance: Arc<Lance>,
    lance_cache_bytes: usize,
    /// The share of the statements' memory that Lance's caches hold, once Lance has been used.
    lance_cache: OnceLock<MemoryReservation>,
    runtime: Option<Runtime>,
}

impl Resources {
    /// Clears what an earlier process left in `folder`, so its lock must be held. Blocks.
    pub(crate) fn open(
        store: &Arc<dyn Store>,
        snapshot: Option<&Snapshot>,
        folder: &Path,
        memory_limit_bytes: Option<u64>,
    ) -> Result<Self> {
        let budget = MemoryBudget::new(memory_limit_bytes);
        let python =
            PythonConfig { memory_bytes_max: budget.python_bytes, ..PythonConfig::default() };
        let python = PythonRuntime::open(python, folder, Arc::clone(store), snapshot)?;
        let statement_bytes = usize::try_from(budget.statement_bytes).unwrap_or(usize::MAX);
        nerite_functions::limit_function_memory(
            budget.function_bytes.try_into().unwrap_or(usize::MAX),
        );
        let pool = nerite_optimizer::memory_pool(statement_bytes);
        let scans = Scans::new(Arc::clone(store), budget.cache_bytes, pool);
        let spill_folder = folder.join(SPILL_FOLDER);
        let planner = Planner::new(
            query_runtime(&spill_folder, &scans)?,
            nerite_python::table_planners(),
            nerite_python::window_rules(),
            finish_operators,
        );
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("nerite-query")
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(BLOCKED_THREADS_MAX)
            .enable_all()
            .build()
            .map_err(|cause| {
                Error::new(ErrorKind::Limit, format!("cannot start threads: {cause}"))
            })?;
        let lance_cache_bytes = usize::try_from(budget.lance_cache_bytes).unwrap_or(usize::MAX);
        Ok(Self {
            scans,
            python,
            planner,
            threads: runtime.handle().clone(),
            statement_bytes,
            spill_folder,
            builds: SchedulerConfig {
                scratch_dir: folder.join(INDEX_BUILD_FOLDER),
                worker_memory_bytes_max: budget.index_worker_bytes,
            },
            uncharged_lance: Arc::new(Lance::new(LanceConfig { cache_bytes: lance_cache_bytes })),
            lance_cache_bytes,
            lance_cache: OnceLock::new(),
            runtime: Some(runtime),
        })
    }

    /// A node that never uses Lance keeps the memory of its caches for statements.
    pub(crate) fn lance(&self) -> &Lance {
        self.lance_cache.get_or_init(|| {
            let reservation = MemoryConsumer::new("Lance's caches").register(&self.scans.memory());
            reservation.grow(self.lance_cache_bytes);
            reservation
        });
        &self.uncharged_lance
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        // The last owner may be a task, on this runtime or another, where waiting would panic.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn query_runtime(spill: &Path, scans: &Scans) -> Result<Arc<RuntimeEnv>> {
    if let Err(cause) = std::fs::remove_dir_all(spill)
        && cause.kind() != std::io::ErrorKind::NotFound
    {
        let message = format!("cannot clear {}: {cause}; check its permissions", spill.display());
        return Err(Error::new(ErrorKind::Storage, message));
    }
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(scans.memory());
    Ok(runtime.with_temp_file_path(spill).build_arc()?)
}

fn finish_operators(
    plan: Arc<dyn ExecutionPlan>,
    on: Optimizations,
) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
    let plan = nerite_lance::push_down_join_keys(nerite_lance::search::keep_hits_together(plan)?)?;
    match on.has(Optimization::PythonGathering) {
        true => nerite_python::gather_batches(plan),
        false => Ok(plan),
    }
}
