//! Making a client reads the system's roots from the disk, so the latest are kept, with their
//! connections.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use reqwest::{Certificate, Client, Proxy, Url, redirect::Policy};

use super::network::CaFile;
use crate::error::{Error, Result, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CLIENTS: usize = 16;

#[derive(Default)]
pub struct Clients(Mutex<HashMap<Recipe, Client>>);

/// All that one client differs from another in.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Recipe {
    /// A host, and the checked addresses at which alone it is dialled.
    pub pin: Option<(String, Vec<SocketAddr>)>,
    pub proxy: Option<Url>,
    pub uses_tls: bool,
    pub ca_file: Option<CaFile>,
    pub decompresses: bool,
    pub read_timeout: Option<Duration>,
}

impl Clients {
    /// `roots` stand in for the system's, and must be the same each time.
    pub async fn get(&self, recipe: Recipe, roots: Option<Vec<Certificate>>) -> Result<Client> {
        if let Some(client) = self.kept().get(&recipe) {
            return Ok(client.clone());
        }
        let client = recipe.clone().make(roots).await?;
        let mut kept = self.kept();
        if kept.len() >= MAX_CLIENTS {
            kept.clear();
        }
        kept.insert(recipe, client.clone());
        Ok(client)
    }

    fn kept(&self) -> MutexGuard<'_, HashMap<Recipe, Client>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recipe {
    pub async fn make(self, roots: Option<Vec<Certificate>>) -> Result<Client> {
        tokio::task::spawn_blocking(|| self.build(roots)).await?
    }

    fn build(self, roots: Option<Vec<Certificate>>) -> Result<Client> {
        let unusable = |error: reqwest::Error| {
            Error::invalid("no connection can be set up")
                .about(root_cause(&error.without_url()))
                .hint("Check the settings under `network`, and that the system has certificates.")
        };
        let mut builder = Client::builder()
            .user_agent(format!("odinn/{}", odinn_proto::VERSION))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .gzip(self.decompresses)
            .no_proxy();
        if let Some((host, addresses)) = &self.pin {
            builder = builder.resolve_to_addrs(host, addresses);
        }
        if let Some(proxy) = self.proxy {
            builder = builder.proxy(Proxy::all(proxy).map_err(unusable)?);
        }
        if let Some(timeout) = self.read_timeout {
            builder = builder.read_timeout(timeout);
        }
        let extra = self
            .ca_file
            .map(|file| file.certificates())
            .transpose()?
            .unwrap_or_default();
        builder = match roots {
            Some(roots) => builder.tls_certs_only(roots.into_iter().chain(extra)),
            None if self.uses_tls => builder.tls_certs_merge(extra),
            // Loading the system's roots takes time and memory, which a local model has no use for.
            None => builder.tls_certs_only([]),
        };
        builder.build().map_err(unusable)
    }
}
