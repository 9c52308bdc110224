//! Accepts connections, up to a limit, and hands them to gRPC.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::{StreamExt, stream};
use nerite_engine::{Engine, Tokens};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tonic::transport::Server;
use tonic::transport::server::Connected;

use crate::service::Service;

const CONNECTIONS_MAX: usize = 1024;
const CALLS_PER_CONNECTION_MAX: u32 = 64;
pub(crate) const MESSAGE_BYTES_MAX: usize = 64 << 20;
const TLS_TIME_MAX: Duration = Duration::from_secs(10);
/// A connection that does not answer a ping is closed.
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// Accepting fails at once while the process has no file descriptor to spare.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Where a call comes from.
#[derive(Clone)]
pub(crate) struct Peer(pub IpAddr);

trait Socket: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Socket for T {}

struct Connection {
    socket: Pin<Box<dyn Socket>>,
    peer: Peer,
    _slot: OwnedSemaphorePermit,
}

/// Serves clients until the future is dropped. With `tls`, it serves only those that use it.
pub async fn serve(
    listener: TcpListener,
    engine: Arc<Engine>,
    tls: Option<ServerConfig>,
) -> Infallible {
    let tls = tls.map(|mut config| {
        config.alpn_protocols = vec![b"h2".to_vec()];
        TlsAcceptor::from(Arc::new(config))
    });
    let slots = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    let accepted = stream::unfold((listener, slots), |(listener, slots)| async move {
        Some((accept(&listener, &slots).await, (listener, slots)))
    });
    let connections = (accepted.map(|(socket, peer, slot)| open(socket, peer, slot, tls.clone())))
        .buffer_unordered(CONNECTIONS_MAX)
        .filter(|opened| std::future::ready(opened.is_ok()));

    let sessions = Arc::new(Tokens::new(engine));
    let service = FlightServiceServer::new(Service(Arc::clone(&sessions)));
    let serving = Server::builder()
        .max_concurrent_streams(CALLS_PER_CONNECTION_MAX)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .add_service(service.max_decoding_message_size(MESSAGE_BYTES_MAX))
        .serve_with_incoming(connections);
    tokio::select! {
        ended = serving => tracing::error!(?ended, "the Flight SQL port has stopped"),
        never = sessions.sweep() => match never {},
    }
    std::future::pending().await
}

/// Past the limit, a connection is closed at once.
async fn accept(
    listener: &TcpListener,
    slots: &Arc<Semaphore>,
) -> (TcpStream, SocketAddr, OwnedSemaphorePermit) {
    loop {
        match (listener.accept().await, Arc::clone(slots).try_acquire_owned()) {
            (Ok((socket, peer)), Ok(slot)) => return (socket, peer, slot),
            (Ok((_, peer)), Err(_)) => {
                tracing::info!(%peer, "refused a Flight SQL client: the limit is {CONNECTIONS_MAX}");
            }
            (Err(error), _) => {
                tracing::warn!(%error, "cannot accept a Flight SQL connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

async fn open(
    socket: TcpStream,
    peer: SocketAddr,
    slot: OwnedSemaphorePermit,
    tls: Option<TlsAcceptor>,
) -> io::Result<Connection> {
    socket.set_nodelay(true)?;
    let socket: Pin<Box<dyn Socket>> = match tls {
        Some(tls) => Box::pin(tokio::time::timeout(TLS_TIME_MAX, tls.accept(socket)).await??),
        None => Box::pin(socket),
    };
    Ok(Connection { socket, peer: Peer(peer.ip()), _slot: slot })
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.socket.as_mut().poll_read(task, into)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.socket.as_mut().poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        self.socket.as_mut().poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        self.socket.as_mut().poll_shutdown(task)
    }
}
