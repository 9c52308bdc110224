//! `nerite worker`: follows a coordinator until SIGTERM or SIGINT.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use futures::future::OptionFuture;
use nerite_engine::WorkerNode;
use nerite_http::serve_probes;

use crate::failure::Failure;
use crate::node;
use crate::settings::{CLUSTER_SECRET_VARIABLE, WorkerConfig};

pub fn run(WorkerConfig { node: config, coordinators }: WorkerConfig) -> Result<(), Failure> {
    let no_secret =
        || Failure::Fatal(format!("a worker needs the coordinator's {CLUSTER_SECRET_VARIABLE}"));
    config.cluster_secret.as_ref().ok_or_else(no_secret)?;
    let (sockets, mut signals) = node::start(&config)?;
    let (node, cluster) = node::open_shared(&config, &sockets)?;
    let (link, listener) = cluster.ok_or_else(no_secret)?;
    let http = config.http_port.map(|port| {
        let _inside = sockets.enter();
        node::listen_for(SocketAddr::new(config.host, port), "--http-port")
    });
    let http = http.transpose()?;
    let addresses = node::addresses_text(&[("cluster", Some(&listener)), ("http", http.as_ref())])?;
    let node = WorkerNode::open(node, link, coordinators, config.memory_limit_bytes);
    let node = node.map_err(Failure::fatal)?;
    let probes =
        http.as_ref().map(|http| serve_probes(http, Arc::clone(&node) as _, config.probes()));
    sockets.block_on(async {
        let announce = || drop(writeln!(io::stdout(), "ready{addresses}"));
        tokio::select! {
            never = node.worker.run(listener, announce) => match never {},
            Some(never) = OptionFuture::from(probes) => match never {},
            () = signals.then_drain(config.drain_time_max, node.worker.drain()) => {}
        }
        node.worker.leave().await;
    });
    // Were its threads wound down, a task might seem to its reader to have given all its rows.
    std::process::exit(0)
}
