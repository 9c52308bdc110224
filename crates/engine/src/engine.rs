//! The one object behind every protocol: the open database, and what runs its statements.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nerite_catalog::jobs::Backend;
use nerite_catalog::{AccountChange, Catalog, Change, LocalStore, Password, Store, UserId};
use nerite_cluster::{Coordinator, Lease, Link, Node};
use nerite_scheduler::Scheduler;
use nerite_storage::Storage;
use nerite_system::NodeStatus;
use nerite_types::{Error, ErrorKind, Identity, Result};
use parking_lot::Mutex;

use crate::admission::Admission;
use crate::connections::Connections;
use crate::drain::Drain;
use crate::history::History;
use crate::loads::Loads;
use crate::monitor::StatementCounts;
use crate::refresher::Refresher;
use crate::resources::Resources;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(10);
/// The id of a node that has its folder to itself.
const ONLY_NODE_ID: u64 = 1;

#[derive(Debug, Clone, Default)]
pub struct EngineConfig {
    /// By default, 70% of the machine's or the container's.
    pub memory_limit_bytes: Option<u64>,
    /// The folder that `local()` may read, and OUTFILE may write in.
    pub file_root: Option<PathBuf>,
    /// Stored, in place of any that root had.
    pub root_password: Option<String>,
    /// Stores `root_password` only if root has none, so that a failover undoes no change of it.
    pub keeps_root_password: bool,
}

pub struct Engine {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) storage: Storage,
    pub(crate) admission: Admission,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) connections: Connections,
    pub(crate) history: History,
    pub(crate) statement_counts: StatementCounts,
    pub(crate) drain: Drain,
    pub(crate) refresher: Refresher,
    pub(crate) file_root: Option<PathBuf>,
    pub(crate) loads: Arc<Loads>,
    pub(crate) node: Mutex<NodeStatus>,
    /// Set on shared storage.
    pub(crate) lease: Option<Arc<Lease>>,
    pub(crate) cluster: Option<Arc<Coordinator>>,
    /// Last, since the others may need its threads as they are dropped.
    pub(crate) resources: Resources,
}

impl Engine {
    /// Opens or creates a data folder that is this process's alone. Blocks.
    pub fn open(folder: &Path, config: EngineConfig) -> Result<Arc<Self>> {
        // The epoch is positive as a BIGINT too.
        let node = Backend { id: ONLY_NODE_ID, epoch: rand::random::<u64>() >> 1 };
        Ok(Self::on(Arc::new(LocalStore::open(folder)?), folder, node, config)?.start())
    }

    /// Takes shared storage over. With a `link`, other nodes may join. Blocks.
    pub fn take_over(
        node: Arc<Node>,
        lease: Arc<Lease>,
        link: Option<Link>,
        config: EngineConfig,
    ) -> Result<Arc<Self>> {
        let mut engine =
            Self::on(Arc::clone(&node.store), &node.folder, node.as_backend(), config)?;
        engine.node.get_mut().cluster_port = node.port();
        engine.cluster = link.map(|link| {
            Coordinator::new(
                (node, Arc::clone(&lease), link),
                Arc::clone(&engine.catalog),
                Arc::clone(&engine.scheduler),
                engine.resources.planner.task_context().runtime_env(),
                engine.resources.threads.clone(),
            )
        });
        engine.lease = Some(lease);
        Ok(engine.start())
    }

    /// For SHOW FRONTENDS and SHOW BACKENDS.
    pub fn announce(&self, mysql: SocketAddr, http: SocketAddr, flight: SocketAddr) {
        let mut node = self.node.lock();
        let in_cluster = self.cluster.as_ref().and_then(|cluster| cluster.host());
        node.host = in_cluster.unwrap_or_else(|| mysql.ip().to_string());
        node.client_ports = Some([mysql, http, flight].map(|address| address.port()));
    }

    pub fn cluster(&self) -> Option<Arc<Coordinator>> {
        self.cluster.clone()
    }

    /// Fails if an answer might be stale.
    pub(crate) fn check_lease(&self) -> Result<()> {
        self.lease.as_deref().map_or(Ok(()), Lease::check)
    }

    /// Resolves once another node may be the coordinator. Nothing can be written from then on.
    pub async fn deposed(&self) -> Error {
        let Some(lease) = &self.lease else { return std::future::pending().await };
        tokio::select! {
            reason = self.catalog.lost() => reason,
            () = lease.lost() => Error::new(ErrorKind::Cluster, "another node has the lease"),
        }
    }

    /// Cancels every statement and stops every worker. Whatever was acknowledged is already safe.
    pub fn shut_down(&self) {
        self.refresher.stop();
        self.interrupt_all();
        self.resources.python.shut_down();
        self.scheduler.shut_down();
    }

    /// `folder` takes the temporary files.
    fn on(
        store: Arc<dyn Store>,
        folder: &Path,
        node: Backend,
        config: EngineConfig,
    ) -> Result<Self> {
        let catalog = Arc::new(Catalog::open(Arc::clone(&store))?);
        let snapshot = catalog.snapshot();
        let resources =
            Resources::open(&store, Some(&snapshot), folder, config.memory_limit_bytes)?;
        let root = snapshot.accounts().user_by_id(UserId::ROOT);
        let is_kept = config.keeps_root_password && root.is_some_and(|it| it.password.is_some());
        if let Some(text) = config.root_password.as_ref().filter(|_| !is_kept) {
            let (identity, password) = (Identity::root(), Password::of_text(text));
            let change = Change::Accounts(AccountChange::SetPassword { identity, password });
            resources.threads.block_on(catalog.commit(vec![change]))?;
        }
        let (builds, lance) = (resources.builds.clone(), Arc::clone(&resources.uncharged_lance));
        let scheduler =
            Scheduler::start(builds, node, Arc::clone(&catalog), lance, &resources.threads)?;
        Ok(Self {
            storage: Storage::new(Arc::clone(&catalog), &resources.scans),
            catalog,
            admission: Admission::new(resources.scans.memory(), resources.statement_bytes),
            scheduler: Arc::new(scheduler),
            connections: Connections::default(),
            history: History::default(),
            statement_counts: StatementCounts::new(),
            drain: Drain::default(),
            refresher: Refresher::default(),
            file_root: config.file_root,
            loads: Arc::default(),
            node: Mutex::new(NodeStatus::of_this_process(node.id, node.epoch)),
            lease: None,
            cluster: None,
            resources,
        })
    }

    fn start(self) -> Arc<Self> {
        self.resources.threads.spawn(maintain(self.storage.clone()));
        let engine = Arc::new(self);
        Refresher::start(&engine);
        engine
    }
}

/// Runs until the engine's threads end.
async fn maintain(storage: Storage) {
    loop {
        storage.maintain(nerite_catalog::now()).await;
        tokio::time::sleep(UPKEEP_INTERVAL).await;
    }
}
