//! The cluster port.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::Link;
use crate::control::{Callee, answer_all};
use crate::link::Purpose;
use crate::stages::Tasks;

const CONNECTIONS_MAX: usize = 4096;
/// Accepting fails at once while the process has no file descriptor to spare.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Control calls are answered on the caller's runtime, so busy queries do not delay a heartbeat.
pub(crate) async fn serve(
    listener: TcpListener,
    link: Link,
    callee: Arc<dyn Callee>,
    tasks: Tasks,
) -> Infallible {
    let slots = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    let _sweeper = tasks.start_sweeper();
    loop {
        match (listener.accept().await, Arc::clone(&slots).try_acquire_owned()) {
            (Ok((socket, peer)), Ok(slot)) => {
                let (link, callee, tasks) = (link.clone(), Arc::clone(&callee), tasks.clone());
                tokio::spawn(async move {
                    if let Err(cause) = converse(socket, peer, &link, callee.as_ref(), &tasks).await
                    {
                        tracing::debug!(%peer, "a node's connection ended: {cause}");
                    }
                    drop(slot);
                });
            }
            (Ok((_, peer)), Err(_)) => {
                tracing::warn!(%peer, "refused a node: the limit is {CONNECTIONS_MAX} connections");
            }
            (Err(error), _) => {
                tracing::warn!(%error, "cannot accept a node's connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

async fn converse(
    socket: TcpStream,
    peer: SocketAddr,
    link: &Link,
    callee: &dyn Callee,
    tasks: &Tasks,
) -> io::Result<()> {
    let admitted = link.accept(socket).await;
    match admitted.inspect_err(|cause| tracing::info!(%peer, "refused a stranger: {cause}"))? {
        (socket, Purpose::Control) => answer_all(socket, peer.ip().to_canonical(), callee).await,
        (socket, Purpose::Rows) => tasks.serve(socket).await,
    }
}
