//! The server's socket, with or without TLS.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use kastellan_config::{ServerConfig, Tls};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// How long a connection may stay silent. Above the 90 s for which clients commonly keep an idle one.
const IDLE: Duration = Duration::from_secs(120);
const FIRST_REQUEST: Duration = Duration::from_secs(30);

pub(crate) type Certificate = RustlsConfig;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(
        "refusing to listen on {0} with no token, since anyone who can reach it could change the clusters; \
         add a token to the config, or listen on 127.0.0.1"
    )]
    Unguarded(SocketAddr),
    #[error("cannot listen on {address}: {cause}")]
    Socket { address: SocketAddr, cause: std::io::Error },
    #[error("the TLS certificate {} and key {} cannot be used: {cause}", .tls.certificate.display(), .tls.key.display())]
    Certificate { tls: Tls, cause: std::io::Error },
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
        let scheme = if self.bound.certificate.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.bound.address)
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
        let serving = async {
            match certificate {
                Some(tls) => {
                    server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service).await
                }
                None => server.acceptor(NoDelayAcceptor).serve(service).await,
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

impl Bound {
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

async fn check(address: SocketAddr, config: &ServerConfig) -> Result<Option<Certificate>, ServeError> {
    if config.tokens.is_empty() && !is_loopback(address) {
        return Err(ServeError::Unguarded(address));
    }
    let Some(tls) = &config.tls else { return Ok(None) };
    choose_cryptography();
    let certificate = RustlsConfig::from_pem_file(&tls.certificate, &tls.key).await;
    certificate.map(Some).map_err(|cause| ServeError::Certificate { tls: tls.clone(), cause })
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
        }
    }
}
