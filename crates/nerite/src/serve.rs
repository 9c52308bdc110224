//! `nerite serve`: opens the database, or waits as a standby, and serves it until SIGTERM or SIGINT.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use nerite_cluster::Lease;
use nerite_engine::Engine;
use tokio::runtime::Runtime;

use crate::failure::Failure;
use crate::node::{self, StopSignals, listen, listen_for};
use crate::settings::{CLUSTER_SECRET_VARIABLE, Data, ROOT_PASSWORD_VARIABLE, ServerConfig};
use crate::standby::{Listeners, WaitingPorts};

/// For the last replies to reach their clients, before the connections close.
const FAREWELL: Duration = Duration::from_millis(250);

enum Ending {
    Stopped,
    Deposed,
}

pub fn run(config: ServerConfig) -> Result<(), Failure> {
    let (sockets, signals) = node::start(&config.node)?;
    let ending = match (&config.node.data, &config.node.cluster_secret) {
        (Data::Folder(folder), None) => {
            if !folder.exists() {
                check_password(&config, false)?;
            }
            let engine = Engine::open(folder, config.engine.clone()).map_err(Failure::fatal)?;
            serve(&engine, &config, Listeners::default(), sockets, signals)?
        }
        _ => serve_shared(&config, sockets, signals)?,
    };
    match ending {
        Ending::Stopped => Ok(()),
        Ending::Deposed => Err(start_again(&config)),
    }
}

fn serve_shared(
    config: &ServerConfig,
    sockets: Runtime,
    mut signals: StopSignals,
) -> Result<Ending, Failure> {
    let (node, cluster) = node::open_shared(&config.node, &sockets)?;
    let (link, cluster) = cluster.unzip();
    // A coordinator on this machine may have the port until this node takes over.
    let http = sockets.block_on(async { listen(config.http_address).ok() });
    let addresses =
        node::addresses_text(&[("cluster", cluster.as_ref()), ("http", http.as_ref())])?;
    let waiting = WaitingPorts::start(Listeners { cluster, http }, &config.node, &sockets);
    let mut engine_config = config.engine.clone();
    let announce = || {
        engine_config.keeps_root_password = true;
        drop(writeln!(io::stdout(), "standby{addresses}"));
    };
    let lease = sockets.block_on(async {
        tokio::select! {
            lease = Lease::acquire(&node, link.as_ref(), announce) => return lease.map(Some),
            () = signals.received() => {}
        }
        OptionFuture::from(link.clone().map(|link| Lease::stop_waiting(Arc::clone(&node), link)))
            .await;
        Ok(None)
    });
    let Some(lease) = lease.map_err(Failure::fatal)?.map(Arc::new) else {
        return Ok(Ending::Stopped);
    };
    let engine = Engine::take_over(node, Arc::clone(&lease), link, engine_config);
    let ending = (engine.map_err(Failure::fatal))
        .and_then(|engine| serve(&engine, config, waiting.stop(&sockets)?, sockets, signals));
    lease.release();
    ending
}

/// The engine has a runtime of its own, so it is opened and shut down outside `sockets`.
fn serve(
    engine: &Arc<Engine>,
    config: &ServerConfig,
    open: Listeners,
    sockets: Runtime,
    signals: StopSignals,
) -> Result<Ending, Failure> {
    let ending = check_password(config, engine.root_has_password())
        .and_then(|()| sockets.block_on(serve_until_end(engine, config, open, signals)));
    drop(sockets);
    engine.shut_down();
    ending
}

/// Refuses any address but loopback while root has no password.
fn check_password(config: &ServerConfig, has_one: bool) -> Result<(), Failure> {
    let address = config.node.host;
    if has_one || config.engine.root_password.is_some() || address.to_canonical().is_loopback() {
        return Ok(());
    }
    Err(Failure::Fatal(format!(
        "refusing to listen on {address} while `root` has no password; \
         set {ROOT_PASSWORD_VARIABLE}, or bind to 127.0.0.1"
    )))
}

async fn serve_until_end(
    engine: &Arc<Engine>,
    config: &ServerConfig,
    Listeners { cluster, http }: Listeners,
    mut signals: StopSignals,
) -> Result<Ending, Failure> {
    let mysql = listen_for(config.mysql_address, "--mysql-port")?;
    let http = http.map_or_else(|| listen_for(config.http_address, "--http-port"), Ok)?;
    let flight = listen_for(config.flight_address, "--flight-port")?;
    let second_http = config.second_http_address.and_then(|address| {
        listen(address)
            .inspect_err(|error| tracing::warn!("not listening on {address}: {error}"))
            .ok()
    });
    engine.announce(mysql.local_addr()?, http.local_addr()?, flight.local_addr()?);
    let addresses = node::addresses_text(&[
        ("mysql", Some(&mysql)),
        ("http", Some(&http)),
        ("flight", Some(&flight)),
        ("cluster", cluster.as_ref()),
    ])?;
    writeln!(io::stdout(), "ready{addresses}")?;
    let (tls, http) = (&config.node.tls, [http].into_iter().chain(second_http).collect());
    let nodes = engine.cluster().zip(cluster).map(|(nodes, listener)| nodes.serve(listener));
    tokio::select! {
        never = nerite_mysql::serve(mysql, Arc::clone(engine), tls.clone()) => match never {},
        () = nerite_http::serve(http, Arc::clone(engine), config.http.clone()) => Ok(Ending::Stopped),
        never = nerite_flight::serve(flight, Arc::clone(engine), tls.clone()) => match never {},
        Some(never) = OptionFuture::from(nodes) => match never {},
        () = drain_at_signal(engine, &mut signals, config.node.drain_time_max) => Ok(Ending::Stopped),
        reason = engine.deposed() => {
            tracing::warn!("starting again: {reason}");
            tokio::time::sleep(FAREWELL).await;
            Ok(Ending::Deposed)
        }
    }
}

async fn drain_at_signal(engine: &Engine, signals: &mut StopSignals, time_max: Duration) {
    let mut had_work = false;
    let drained = async {
        had_work = engine.has_work();
        engine.drain().await;
    };
    signals.then_drain(time_max, drained).await;
    engine.interrupt_all();
    if had_work {
        tokio::time::sleep(FAREWELL).await;
    }
}

/// As a new process, which trusts nothing that this one had in memory. Returns only if it cannot.
fn start_again(config: &ServerConfig) -> Failure {
    let secret = config.node.cluster_secret.iter().map(|secret| (CLUSTER_SECRET_VARIABLE, secret));
    let cause = std::env::current_exe().map_or_else(
        |cause| cause,
        |program| Command::new(program).args(std::env::args_os().skip(1)).envs(secret).exec(),
    );
    Failure::Fatal(format!(
        "this node is no longer the coordinator, and cannot start again: {cause}"
    ))
}
