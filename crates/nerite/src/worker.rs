//! `nerite worker`: follows a coordinator until SIGTERM or SIGINT.

use std::io::{self, Write};

use crate::failure::Failure;
use crate::node;
use crate::settings::{CLUSTER_SECRET_VARIABLE, WorkerConfig};

pub fn run(WorkerConfig { node: config, coordinators }: WorkerConfig) -> Result<(), Failure> {
    let no_secret =
        || Failure::Fatal(format!("a worker needs the coordinator's {CLUSTER_SECRET_VARIABLE}"));
    config.cluster_secret.as_ref().ok_or_else(no_secret)?;
    let (sockets, mut signals) = node::start()?;
    let (node, cluster) = node::open_shared(&config, &sockets)?;
    let (link, listener) = cluster.ok_or_else(no_secret)?;
    let address = listener.local_addr()?;
    let worker = nerite_engine::open_worker(node, link, coordinators, config.memory_limit_bytes);
    let worker = worker.map_err(Failure::fatal)?;
    sockets.block_on(async {
        let announce = || drop(writeln!(io::stdout(), "ready cluster={address}"));
        tokio::select! {
            never = worker.run(listener, announce) => match never {},
            () = signals.received() => worker.leave().await,
        }
    });
    // Were its threads wound down, a task might seem to its reader to have given all its rows.
    std::process::exit(0)
}
