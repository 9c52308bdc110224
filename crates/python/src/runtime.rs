//! The server's one handle on Python.

use std::collections::HashSet;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nerite_catalog::{Function, FunctionId, Snapshot, Store};
use nerite_types::{Error, Result, Warning};
use tokio_util::sync::CancellationToken;

use crate::definition::{FunctionRequest, validate};
use crate::interpreters::{Environment, Interpreter, Interpreters, Rescan};
use crate::package::PackageHome;
use crate::pool::Pool;
use crate::wire::{Message, Operation};
use crate::{StatementCalls, blocking, function_error};

#[derive(Debug, Clone)]
pub struct PythonConfig {
    /// Worker processes for all functions together, busy or idle.
    pub workers_max: usize,
    /// How long an unused worker stays, unless its function sets `auto_suspend`.
    pub idle_timeout: Duration,
    /// How long a statement waits for other statements to give workers back.
    pub lease_timeout: Duration,
    /// How long an interpreter may take to start, before any user code runs.
    pub start_timeout: Duration,
    /// How long CREATE FUNCTION lets the body run, its imports included.
    pub check_timeout: Duration,
    /// Resident memory of all workers together.
    pub memory_bytes_max: u64,
    /// How long building the environment for `packages` may take.
    pub install_timeout: Duration,
    /// Filled in by [`PythonRuntime::open`].
    pub package_home: Option<PackageHome>,
}

impl Default for PythonConfig {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            workers_max: (4 * cores).max(32),
            idle_timeout: Duration::from_secs(300),
            lease_timeout: Duration::from_secs(300),
            start_timeout: Duration::from_secs(10),
            check_timeout: Duration::from_secs(120),
            memory_bytes_max: u64::MAX,
            install_timeout: Duration::from_secs(900),
            package_home: None,
        }
    }
}

pub struct PythonRuntime {
    pub(crate) pool: Arc<Pool>,
}

impl PythonRuntime {
    /// Clears the caches that an earlier process left in `data_folder`, so its lock must be held. A
    /// cluster's worker has no `snapshot` yet, and keeps every environment.
    pub fn open(
        config: PythonConfig,
        data_folder: &Path,
        store: Arc<dyn Store>,
        snapshot: Option<&Snapshot>,
    ) -> Result<Arc<Self>> {
        let data_folder = std::path::absolute(data_folder).map_err(Error::internal)?;
        let home = PackageHome { store, data_folder };
        home.remove_leftovers(snapshot);
        let runtime = Self::new(PythonConfig { package_home: Some(home), ..config });
        let functions = snapshot.into_iter().flat_map(Snapshot::all_functions);
        let versions = functions.map(|function| function.runtime_version.clone());
        runtime.find_interpreters_ahead(versions.collect());
        Ok(runtime)
    }

    /// Asking a shim, or every installation, takes longer than starting a worker, so the first call
    /// after a restart should find it done. A failure is left for that call to report.
    fn find_interpreters_ahead(&self, versions: HashSet<Option<String>>) {
        if versions.is_empty() {
            return;
        }
        let pool = Arc::clone(&self.pool);
        let _ = std::thread::Builder::new().name("python-scan".into()).spawn(move || {
            for version in versions {
                let _ = pool.interpreters.choose(version.as_deref(), Rescan::IfNothingFits);
            }
        });
    }

    /// Starts nothing and scans nothing until a function needs it.
    pub(crate) fn new(config: PythonConfig) -> Arc<Self> {
        Self::in_environment(config, std::env::vars_os().collect())
    }

    pub(crate) fn in_environment(config: PythonConfig, environment: Environment) -> Arc<Self> {
        Arc::new(Self { pool: Pool::new(config, Interpreters::new(environment)) })
    }

    /// Checks the properties, stores the zip, installs the packages, and runs the code once in a
    /// worker to check its syntax, its symbol and an aggregate's class. Dropping the future stops
    /// all of that. Nothing is kept under `id`, so the catalog may still replace it.
    pub async fn define(
        &self,
        id: FunctionId,
        request: FunctionRequest,
    ) -> Result<(Function, Vec<Warning>)> {
        let zip_address = request.zip_address().map(str::to_owned);
        let (mut function, mut warnings) = validate(id, request)?;
        let version = function.runtime_version.as_deref();
        let (_, substitution) =
            blocking(|| self.pool.interpreters.choose(version, Rescan::UnlessExact))
                .map_err(|detail| function_error(&function, detail))?;
        warnings.extend(substitution);

        if let Some(address) = zip_address {
            let md5 = function.properties.get("md5").map(String::as_str);
            let stored = self.pool.packages.store(&address, md5).await;
            function.package = Some(stored.map_err(|why| function_error(&function, why))?.into());
        }
        let checked = Arc::new(function.clone());
        self.prepare(Arc::clone(&checked)).await?;
        function.symbol = self.find_symbol(checked).await?;
        Ok((function, warnings))
    }

    /// A worker's start would do this too, but an install should neither hold one nor count as
    /// the body's time.
    async fn prepare(&self, function: Arc<Function>) -> Result<()> {
        let (pool, cancellation) = (Arc::clone(&self.pool), CancellationToken::new());
        let _stop_on_drop = cancellation.clone().drop_guard();
        let prepared = tokio::task::spawn_blocking(move || {
            let launch = pool.packages.prepare(&pool.interpreters, &function, &cancellation);
            launch.map(drop).map_err(|detail| function_error(&function, detail))
        });
        prepared.await.map_err(Error::internal)?
    }

    async fn find_symbol(&self, function: Arc<Function>) -> Result<String> {
        let calls = StatementCalls::new(Arc::clone(&self.pool));
        let lease = calls.register(Arc::clone(&function));
        lease.bypass_idle_workers();
        calls.lease(1).await?;
        let _stop_on_drop = CancelOnDrop(calls);
        let check = tokio::task::spawn_blocking(move || {
            lease.call(None, Message::request(Operation::Inspect, 0, 0..0, false), |reply| {
                Ok(str::from_utf8(reply.buffer()?).map_err(|_| "a bad symbol")?.to_owned())
            })
        });
        let limit = self.pool.config.check_timeout;
        let checked = tokio::time::timeout(limit, check).await.map_err(|_| {
            function_error(&function, format_args!("its body was still running after {limit:?}"))
                .with_hint("move slow work from the top level into the function")
        })?;
        checked.map_err(Error::internal)?
    }

    /// Scans again, and lists the usable interpreters, oldest first.
    pub fn interpreters(&self) -> Vec<Interpreter> {
        blocking(|| self.pool.interpreters.list())
    }

    /// Stops a dropped function's idle workers now, and its busy ones when their statements end.
    pub fn forget(&self, id: FunctionId) {
        self.pool.forget(id);
    }

    /// Kills every worker, and refuses to start more.
    pub fn shut_down(&self) {
        self.pool.shut_down();
    }

    pub fn statement(self: &Arc<Self>) -> StatementCalls {
        StatementCalls::new(Arc::clone(&self.pool))
    }
}

struct CancelOnDrop(StatementCalls);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
