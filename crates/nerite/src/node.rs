//! What a server and a worker both do as they start: threads, ports, signals and shared storage.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nerite_catalog::{LocalStore, Store};
use nerite_cluster::{Link, Node};
use nerite_storage::BucketStore;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;
use crate::settings::{Data, NodeConfig};
use crate::{PARSER_STACK_BYTES, allocator, log};

const BACKLOG_CONNECTIONS: u32 = 1024;
const OPEN_FILES_WANTED: libc::rlim_t = 10_240;

/// The link to the other nodes, and the port for them.
pub type ClusterPort = (Link, TcpListener);

/// SIGTERM and SIGINT.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub async fn received(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }

    /// Waits for a signal, and then for `drained`, until `time_max` or a second signal.
    pub async fn then_drain(&mut self, time_max: Duration, drained: impl Future<Output = ()>) {
        self.received().await;
        let seconds = time_max.as_secs();
        tracing::info!(
            "shutting down once running work ends, in {seconds} s, or at a second signal"
        );
        tokio::select! {
            biased;
            () = drained => return,
            () = tokio::time::sleep(time_max) => {}
            () = self.received() => {}
        }
        tracing::warn!("cancelling the work that is still running");
    }
}

/// Starts the log, and gives the threads that serve sockets.
pub fn start(config: &NodeConfig) -> Result<(Runtime, StopSignals), Failure> {
    log::start(config.log_format, log::NODE_FILTER);
    allocator::fit_to(config.memory_limit_bytes);
    if cfg!(debug_assertions) {
        tracing::warn!("this debug build is many times slower; real work needs --release");
    }
    if let Err(error) = raise_open_files_limit() {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let sockets = tokio::runtime::Builder::new_multi_thread()
        .thread_name("nerite-socket")
        .thread_stack_size(PARSER_STACK_BYTES)
        .enable_all()
        .build()?;
    let _inside = sockets.enter();
    let signals = StopSignals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
    Ok((sockets, signals))
}

/// The port is opened only with a cluster secret.
pub fn open_shared(
    config: &NodeConfig,
    sockets: &Runtime,
) -> Result<(Arc<Node>, Option<ClusterPort>), Failure> {
    let open_port = |secret: &String| {
        let link = Link::new(secret, config.tls.clone()).map_err(Failure::fatal)?;
        let _inside = sockets.enter();
        let address = SocketAddr::new(config.host, config.cluster_port);
        Ok::<_, Failure>((link, listen_for(address, "--cluster-port")?))
    };
    let cluster = config.cluster_secret.as_ref().map(open_port).transpose()?;
    let store: Arc<dyn Store> = match &config.data {
        Data::Folder(folder) => Arc::new(LocalStore::open_shared(folder).map_err(Failure::fatal)?),
        Data::Bucket(location) => Arc::new(BucketStore::open(location).map_err(Failure::fatal)?),
    };
    let address = cluster.as_ref().map(|(_, listener)| listener.local_addr()).transpose()?;
    let node =
        Node::open(store, config.scratch.as_deref(), address, config.advertised_host.clone());
    Ok((Arc::new(node.map_err(Failure::fatal)?), cluster))
}

/// As in the line that says that a node is ready: ` name=address`, for each port that is open.
pub fn addresses_text(listeners: &[(&str, Option<&TcpListener>)]) -> io::Result<String> {
    let open = listeners.iter().filter_map(|(name, listener)| Some((name, (*listener)?)));
    open.map(|(name, listener)| Ok(format!(" {name}={}", listener.local_addr()?))).collect()
}

/// `flag` is the one that sets the port.
pub fn listen_for(address: SocketAddr, flag: &str) -> Result<TcpListener, Failure> {
    listen(address).map_err(|error| {
        Failure::Fatal(format!(
            "cannot listen on {address}: {error}; choose another {flag} or --bind"
        ))
    })
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit this, so one whose client lost power is closed in the end.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG_CONNECTIONS)
}

/// The usual soft limit, 1,024, would be spent on connections alone.
fn raise_open_files_limit() -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`.
    if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } != 0 {
        return Err(io::Error::last_os_error());
    }
    limit.rlim_cur = limit.rlim_cur.max(OPEN_FILES_WANTED.min(limit.rlim_max));
    // SAFETY: the pointer is to a live `rlimit`.
    if unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
