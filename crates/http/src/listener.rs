//! Accepts connections, up to a limit, and serves each in a task of its own.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::call::Link;
use crate::routes;
use crate::site::Site;

const CONNECTIONS_MAX: usize = 1024;
/// For a request's headers to arrive, and so also for a connection to stay idle.
const HEADER_TIME_MAX: Duration = Duration::from_secs(60);
const LINGER_TIME_MAX: Duration = Duration::from_secs(600);
const TLS_HANDSHAKE: u8 = 0x16;
/// Accepting fails at once while the process has no file descriptor to spare.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub(crate) async fn accept_all(listener: &TcpListener, site: &Arc<Site>) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((_, peer)) if connections.len() >= CONNECTIONS_MAX => {
                    tracing::info!(%peer, "refused an HTTP client: the limit is {CONNECTIONS_MAX}");
                }
                Ok((socket, peer)) => {
                    connections.spawn(open(socket, peer, Arc::clone(site)));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an HTTP connection");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            },
            Some(ended) = connections.join_next() => match ended {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::debug!(%error, "an HTTP connection ended early"),
                Err(error) => tracing::error!(%error, "an HTTP connection failed"),
            }
        }
    }
}

async fn open(socket: TcpStream, peer: SocketAddr, site: Arc<Site>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut first = [0];
    timeout(HEADER_TIME_MAX, socket.peek(&mut first)).await??;
    let tls = site.tls.clone().filter(|_| first == [TLS_HANDSHAKE]);
    let link = Arc::new(Link { site, peer, local: socket.local_addr()?, is_tls: tls.is_some() });
    match tls {
        Some(tls) => converse(timeout(HEADER_TIME_MAX, tls.accept(socket)).await??, link).await,
        None => converse(socket, link).await,
    }
}

async fn converse(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    link: Arc<Link>,
) -> io::Result<()> {
    let service = service_fn(|request| {
        let link = Arc::clone(&link);
        async move { Ok::<_, Infallible>(routes::answer(&link, request).await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME_MAX).title_case_headers(true);
    let busy = link.site.engine().and_then(|engine| Some((engine, engine.busy()?)));
    builder.keep_alive(busy.is_some());
    let mut connection = builder.serve_connection(TokioIo::new(&mut socket), service);
    let served = tokio::select! {
        served = &mut connection => served,
        Some(()) = OptionFuture::from(busy.as_ref().map(|(engine, _)| engine.draining())) => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    drop((connection, busy));
    served.map_err(io::Error::other)?;
    // Closing a socket with unread input resets it, and the client might never see the reply.
    let lingering = async {
        let mut dropped = vec![0; 64 << 10];
        while timeout(HEADER_TIME_MAX, socket.read(&mut dropped)).await?? > 0 {}
        Ok(())
    };
    timeout(LINGER_TIME_MAX, lingering).await?
}
