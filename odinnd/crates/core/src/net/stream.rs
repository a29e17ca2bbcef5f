//! Connections that are not HTTP, to a server that the operator has configured. They take no proxy.

use std::{io, net::SocketAddr, sync::Arc};

use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, ServerName},
    },
};

use super::{Outbound, Private};
use crate::error::{Context, Result};

impl Outbound {
    pub async fn addresses_of_configured(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>> {
        self.addresses(host, port, Private::Any).await
    }

    /// Those of `network.caFile`.
    pub async fn extra_authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        let file = self.network().ca_file();
        tokio::task::spawn_blocking(move || file.map_or(Ok(Vec::new()), |file| file.read())).await?
    }

    /// The inner error is that of the handshake.
    pub async fn secure(
        &self,
        stream: TcpStream,
        host: &str,
    ) -> Result<io::Result<TlsStream<TcpStream>>> {
        let extra = self.extra_authorities().await?;
        // It reads the system's roots from the disk.
        let configuring = tokio::task::spawn_blocking(|| {
            let provider = Arc::new(aws_lc_rs::default_provider());
            let verifier = Arc::new(Verifier::new_with_extra_roots(extra, provider.clone())?);
            let builder =
                ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
            builder.map(|builder| {
                builder
                    .dangerous()
                    .with_custom_certificate_verifier(verifier)
                    .with_no_client_auth()
            })
        });
        let config = configuring.await?.context("set TLS up")?;
        let name =
            ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).context("set TLS up")?;
        Ok(TlsConnector::from(Arc::new(config))
            .connect(name, stream)
            .await)
    }
}
