//! What a node offers on its HTTP ports.

use std::convert::Infallible;
use std::sync::Arc;

use futures::future::join_all;
use nerite_engine::{Engine, Monitored, Session, Tokens};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::listener::accept_all;

#[derive(Clone)]
pub struct HttpConfig {
    /// With it, each client chooses whether to use it.
    pub tls: Option<ServerConfig>,
    /// Answers a load with a redirect to itself first, for clients that expect Doris's.
    pub redirects_loads: bool,
    /// The names that are known to mean this server, besides `localhost`.
    pub host_names: Vec<String>,
}

pub(crate) struct Site {
    pub tls: Option<TlsAcceptor>,
    pub redirects_loads: bool,
    pub host_names: Vec<String>,
    pub node: Arc<dyn Monitored>,
    /// The console's sessions. A worker and a standby have no database.
    pub database: Option<Tokens<Session>>,
}

impl Site {
    fn new(config: HttpConfig, node: Arc<dyn Monitored>, engine: Option<Arc<Engine>>) -> Arc<Self> {
        let HttpConfig { tls, redirects_loads, host_names } = config;
        let (tls, database) = (tls.map(|tls| Arc::new(tls).into()), engine.map(Tokens::new));
        Arc::new(Self { tls, redirects_loads, host_names, node, database })
    }

    pub fn engine(&self) -> Option<&Arc<Engine>> {
        self.database.as_ref().map(Tokens::engine)
    }
}

/// Serves clients until the future is dropped, which closes every connection.
pub async fn serve(listeners: Vec<TcpListener>, engine: Arc<Engine>, config: HttpConfig) {
    let site = Site::new(config, Arc::clone(&engine) as _, Some(engine));
    let ports = join_all(listeners.iter().map(|listener| accept_all(listener, &site)));
    tokio::join!(ports, join_all(site.database.as_ref().map(Tokens::sweep)));
}

/// The same, with only the routes for health and metrics.
pub async fn serve_probes(
    listener: &TcpListener,
    node: Arc<dyn Monitored>,
    config: HttpConfig,
) -> Infallible {
    accept_all(listener, &Site::new(config, node, None)).await
}
