//! The server's sockets: the network's, with or without TLS, and the data folder's.

use std::future::{Ready, ready};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::extract::connect_info::Connected;
use axum::middleware::AddExtension;
use axum::serve::IncomingStream;
use axum::{Extension, Router};
use axum_server::Handle;
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use kastellan_config::{ServerConfig, Tls};
use kastellan_input::file;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream, unix};
use tokio_util::sync::CancellationToken;
use tower::Layer;

use crate::connections::{Connection, Connections, IDLE, Watched};

const FIRST_REQUEST: Duration = Duration::from_secs(30);

pub(crate) type Certificate = RustlsConfig;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(
        "refusing to listen on {0} with no token, since anyone who can reach it could change the clusters; \
         add a token or [sso] to the config, or listen on 127.0.0.1"
    )]
    Unguarded(SocketAddr),
    #[error("cannot listen on {address}: {cause}")]
    Socket { address: SocketAddr, cause: io::Error },
    #[error("the TLS certificate {} and key {} cannot be used: {cause}", .tls.certificate.display(), .tls.key.display())]
    Certificate { tls: Tls, cause: io::Error },
    #[error("sso.ca cannot be used: {0}")]
    Authority(String),
    #[error("turning TLS on or off needs a restart")]
    NeedsRestart,
}

pub struct Listener {
    socket: TcpListener,
    bound: Bound,
}

/// What a reload cannot change.
#[derive(Clone)]
pub(crate) struct Bound {
    address: SocketAddr,
    certificate: Option<Certificate>,
}

impl Listener {
    pub async fn bind(config: &ServerConfig) -> Result<Self, ServeError> {
        let address = config.listen;
        let certificate = check(address, config).await?;
        let failed = |cause| ServeError::Socket { address, cause };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        if certificate.is_none() && !is_loopback(address) {
            tracing::warn!(%address, "tokens will cross the network in clear text: configure TLS");
        }
        Ok(Self { socket, bound: Bound { address, certificate } })
    }

    /// With the port that the system chose, where the config has 0.
    pub fn url(&self) -> String {
        self.bound.url()
    }

    /// With `host` for a server that listens on every address.
    pub fn url_on(&self, host: &str) -> String {
        let Bound { address, .. } = self.bound;
        let with_host = || self.url().replace(&address.to_string(), &format!("{host}:{}", address.port()));
        self.bound.named_url().unwrap_or_else(with_host)
    }

    pub(crate) fn bound(&self) -> Bound {
        self.bound.clone()
    }

    pub(crate) async fn serve(
        self,
        router: Router,
        stop: CancellationToken,
        drain: Duration,
    ) -> Result<(), ServeError> {
        let Bound { address, certificate } = self.bound;
        let handle = Handle::<SocketAddr>::new();
        let server = axum_server::Server::from_listener(self.socket).handle(handle.clone());
        let mut server = server.first_request_timeout(FIRST_REQUEST);
        server.http_builder().http1().header_read_timeout(IDLE);
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let connections = Connections::within_file_limit();
        let serving = async {
            match certificate {
                Some(tls) => {
                    server.acceptor(RustlsAcceptor::new(tls).acceptor(connections)).serve(service).await
                }
                None => server.acceptor(connections).serve(service).await,
            }
        };
        let stopping = async {
            stop.cancelled().await;
            handle.graceful_shutdown(Some(drain));
            std::future::pending().await
        };
        tokio::select! {
            served = serving => served.map_err(|cause| ServeError::Socket { address, cause }),
            never = stopping => never,
        }
    }
}

impl<S> Accept<TcpStream, S> for Connections {
    type Stream = Watched<TcpStream>;
    type Service = AddExtension<S, ConnectInfo<Connection>>;
    type Future = Ready<io::Result<(Self::Stream, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        ready(stream.set_nodelay(true).map(|()| {
            let stream = self.admit(stream);
            let service = Extension(ConnectInfo(stream.connection())).layer(service);
            (stream, service)
        }))
    }
}

/// Answers on the data folder's socket until `stop`, and then until the requests under way have their answers.
pub async fn serve_socket(socket: UnixListener, router: Router, stop: CancellationToken) -> io::Result<()> {
    let listener = Local(socket, Connections::within_file_limit());
    let serving = axum::serve(listener, router.into_make_service_with_connect_info::<Connection>());
    serving.with_graceful_shutdown(stop.cancelled_owned()).await
}

struct Local(UnixListener, Connections);

impl axum::serve::Listener for Local {
    type Io = Watched<UnixStream>;
    type Addr = unix::SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        let (stream, address) = axum::serve::Listener::accept(&mut self.0).await;
        (self.1.admit(stream), address)
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.0.local_addr()
    }
}

impl Connected<IncomingStream<'_, Local>> for Connection {
    fn connect_info(stream: IncomingStream<'_, Local>) -> Self {
        stream.io().connection()
    }
}

impl Bound {
    fn url(&self) -> String {
        format!("{}://{}", if self.certificate.is_some() { "https" } else { "http" }, self.address)
    }

    /// `None` if it listens on every address, and so has no name of its own.
    pub fn named_url(&self) -> Option<String> {
        (!self.address.ip().is_unspecified()).then(|| self.url())
    }

    pub async fn check(&self, config: &ServerConfig) -> Result<Option<Certificate>, ServeError> {
        if self.certificate.is_some() != config.tls.is_some() {
            return Err(ServeError::NeedsRestart);
        }
        check(self.address, config).await
    }

    pub fn renew(&self, certificate: &Certificate) {
        if let Some(current) = &self.certificate {
            current.reload_from_config(certificate.get_inner());
        }
    }
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// Refuses an address that others can reach, unless they must say who they are.
pub fn check_exposure(address: SocketAddr, config: &ServerConfig) -> Result<(), ServeError> {
    if config.is_guarded() || is_loopback(address) { Ok(()) } else { Err(ServeError::Unguarded(address)) }
}

async fn check(address: SocketAddr, config: &ServerConfig) -> Result<Option<Certificate>, ServeError> {
    check_exposure(address, config)?;
    if let Some(sso) = config.sso.as_ref().filter(|sso| sso.ca.is_some()) {
        crate::sso::client(&sso.issuer, sso.ca.as_deref()).map_err(ServeError::Authority)?;
    }
    let Some(tls) = &config.tls else { return Ok(None) };
    choose_cryptography();
    let read = async |path: &Path| {
        let path = path.to_owned();
        tokio::task::spawn_blocking(move || file::read(&path, file::MAX_CONFIG_BYTES)).await?
    };
    let certificate = async {
        let (chain, key) = (read(&tls.certificate).await?, read(&tls.key).await?);
        check_pair(&chain, &key).map_err(io::Error::other)?;
        RustlsConfig::from_pem(chain, key).await
    };
    certificate.await.map(Some).map_err(|cause| ServeError::Certificate { tls: tls.clone(), cause })
}

/// The process's own provider is the Kafka client's, which leaves this check to whoever loads a key.
#[allow(deprecated, reason = "ring is the provider that the admin client is built with")]
fn check_pair(chain: &[u8], key: &[u8]) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (own, key) = (CertificateDer::from_pem_slice(chain)?, PrivateKeyDer::from_pem_slice(key)?);
    CertifiedKey::from_der(vec![own], key, &rustls::crypto::ring::default_provider())?;
    Ok(())
}

/// rustls wants one provider for the process; if another part has chosen already, that one serves.
#[allow(deprecated, reason = "ring is the provider that the admin client is built with")]
pub(crate) fn choose_cryptography() {
    drop(rustls::crypto::ring::default_provider().install_default());
}

#[cfg(test)]
mod tests {
    use kastellan_config::Config;

    use super::*;

    #[tokio::test]
    async fn an_address_beyond_loopback_needs_a_token() {
        let guarded = "tokens.ci = { secret = '0123456789abcdef', role = 'viewer' }";
        let guarded = Config::parse(guarded, "/".as_ref()).unwrap().server;
        let with_sso = ServerConfig { sso: Some(crate::sso::example("")), ..ServerConfig::default() };
        for (address, beyond) in [
            ("127.0.0.1:7717", false),
            ("[::1]:7717", false),
            ("[::ffff:127.0.0.1]:7717", false),
            ("0.0.0.0:7717", true),
            ("[::]:7717", true),
            ("192.0.2.1:7717", true),
        ] {
            // What a start and a reload both ask, before any socket is opened.
            let address = address.parse().unwrap();
            let verdict = check(address, &ServerConfig::default()).await;
            assert_eq!(matches!(verdict, Err(ServeError::Unguarded(_))), beyond, "{address}");
            assert!(check(address, &guarded).await.is_ok(), "{address}");
            assert!(check(address, &with_sso).await.is_ok(), "{address}");
        }
    }
}
