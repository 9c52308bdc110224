//! A connection between two nodes, each of which proves that it has the cluster's secret.
//!
//! The secret never travels: each side sends an HMAC of both sides' random numbers. Under TLS that
//! also covers the session's keys, so nobody can sit between them, and no certificate need be signed
//! or name its host.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use nerite_types::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ConnectionCommon, DigitallySignedStruct, ServerConfig, SignatureScheme,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

const GREETING: &[u8; 8] = b"nerite/1";
const SECRET_BYTES_MIN: usize = 16;
const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(5);

type Block = [u8; 32];

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Duplex for T {}
pub(crate) type Socket = Pin<Box<dyn Duplex>>;

/// What a connection carries.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum Purpose {
    Control,
    Rows,
}

#[derive(Clone)]
pub struct Link {
    key: hmac::Key,
    tls: Option<(TlsAcceptor, TlsConnector)>,
}

impl Link {
    /// With `tls`, it neither makes nor takes a connection without.
    pub fn new(secret: &str, tls: Option<ServerConfig>) -> Result<Self> {
        if secret.len() < SECRET_BYTES_MIN {
            return Err(Error::invalid(format!(
                "the cluster secret needs {SECRET_BYTES_MIN} characters or more; \
                 `openssl rand -hex 16` makes one"
            )));
        }
        let both_ways = |server: ServerConfig| {
            let provider = Arc::clone(server.crypto_provider());
            let client = ClientConfig::builder_with_provider(Arc::clone(&provider))
                .with_protocol_versions(&[&rustls::version::TLS13])
                .map_err(Error::internal)?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyCertificate(provider)))
                .with_no_client_auth();
            Ok::<_, Error>((Arc::new(server).into(), Arc::new(client).into()))
        };
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        Ok(Self { key, tls: tls.map(both_ways).transpose()? })
    }

    pub(crate) async fn connect(&self, address: &str, purpose: Purpose) -> io::Result<Socket> {
        let connect = async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            self.introduce(socket, purpose).await.map_err(|cause| {
                io::Error::other(format!(
                    "the handshake failed ({cause}); both nodes need the same \
                     NERITE_CLUSTER_SECRET, and TLS on both or neither"
                ))
            })
        };
        timeout(HANDSHAKE_TIME_MAX, connect).await?
    }

    pub(crate) async fn accept(&self, socket: TcpStream) -> io::Result<(Socket, Purpose)> {
        socket.set_nodelay(true)?;
        timeout(HANDSHAKE_TIME_MAX, self.admit(socket)).await?
    }

    /// The caller proves itself first, so a stranger who connects learns nothing.
    async fn introduce(&self, socket: TcpStream, purpose: Purpose) -> io::Result<Socket> {
        let (session, mut socket): (Block, Socket) = match &self.tls {
            Some((_, connector)) => {
                let name = ServerName::from(socket.peer_addr()?.ip());
                let socket = connector.connect(name, socket).await?;
                (session_key(socket.get_ref().1)?, Box::pin(socket))
            }
            None => (Block::default(), Box::pin(socket)),
        };
        let own: Block = rand::random();
        send(&mut socket, &[&GREETING[..], &[purpose as u8], &own].concat()).await?;
        let theirs: Block = receive(&mut socket).await?;
        let transcript = [&[purpose as u8][..], &own, &theirs, &session].concat();
        self.prove(&mut socket, b"caller", &transcript).await?;
        self.verify(&mut socket, b"callee", &transcript).await?;
        Ok(socket)
    }

    async fn admit(&self, socket: TcpStream) -> io::Result<(Socket, Purpose)> {
        let (session, mut socket): (Block, Socket) = match &self.tls {
            Some((acceptor, _)) => {
                let socket = acceptor.accept(socket).await?;
                (session_key(socket.get_ref().1)?, Box::pin(socket))
            }
            None => (Block::default(), Box::pin(socket)),
        };
        let greeting: [u8; 8] = receive(&mut socket).await?;
        let code = socket.read_u8().await?;
        let purpose = [Purpose::Control, Purpose::Rows].into_iter().find(|it| *it as u8 == code);
        let purpose = purpose.filter(|_| greeting == *GREETING);
        let purpose = purpose.ok_or_else(|| io::Error::other("it is not a node of a cluster"))?;
        let (theirs, own): (Block, Block) = (receive(&mut socket).await?, rand::random());
        send(&mut socket, &own).await?;
        let transcript = [&[code][..], &theirs, &own, &session].concat();
        self.verify(&mut socket, b"caller", &transcript).await?;
        self.prove(&mut socket, b"callee", &transcript).await?;
        Ok((socket, purpose))
    }

    async fn prove(&self, socket: &mut Socket, side: &[u8], transcript: &[u8]) -> io::Result<()> {
        send(socket, hmac::sign(&self.key, &[side, transcript].concat()).as_ref()).await
    }

    async fn verify(&self, socket: &mut Socket, side: &[u8], transcript: &[u8]) -> io::Result<()> {
        let proof: Block = receive(socket).await?;
        hmac::verify(&self.key, &[side, transcript].concat(), &proof)
            .map_err(|_| io::Error::other("it has another secret"))
    }
}

async fn send(socket: &mut Socket, bytes: &[u8]) -> io::Result<()> {
    socket.write_all(bytes).await?;
    socket.flush().await
}

async fn receive<const BYTES: usize>(socket: &mut Socket) -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    socket.read_exact(&mut bytes).await.map(|_| bytes)
}

fn session_key<Side>(session: &ConnectionCommon<Side>) -> io::Result<Block> {
    let key = session.export_keying_material(Block::default(), b"EXPORTER-nerite-cluster", None);
    key.map_err(io::Error::other)
}

/// The secret says who the other side is.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.0.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
