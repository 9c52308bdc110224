//! A server's ports while it waits for the lease, and while it then opens the database.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use nerite_engine::Standby;
use nerite_http::serve_probes;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::failure::Failure;
use crate::settings::NodeConfig;

/// Accepting fails at once while the process has no file descriptor to spare.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Those that are open already.
#[derive(Default)]
pub struct Listeners {
    pub cluster: Option<TcpListener>,
    pub http: Option<TcpListener>,
}

/// Answers probes, and turns other nodes away at once, so that they look elsewhere.
pub struct WaitingPorts {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Listeners>,
}

impl WaitingPorts {
    pub fn start(listeners: Listeners, config: &NodeConfig, sockets: &Runtime) -> Self {
        let ((stop, stopped), config) = (oneshot::channel(), config.probes());
        let task = sockets.spawn(async move {
            let Listeners { cluster, http } = &listeners;
            let probes = http.as_ref().map(|http| serve_probes(http, Arc::new(Standby), config));
            tokio::select! {
                Some(never) = OptionFuture::from(probes) => match never {},
                Some(()) = OptionFuture::from(cluster.as_ref().map(turn_away)) => {}
                _ = stopped => {}
            }
            listeners
        });
        Self { stop, task }
    }

    pub fn stop(self, sockets: &Runtime) -> Result<Listeners, Failure> {
        drop(self.stop);
        sockets.block_on(self.task).map_err(Failure::fatal)
    }
}

async fn turn_away(listener: &TcpListener) {
    loop {
        if listener.accept().await.is_err() {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
        }
    }
}
