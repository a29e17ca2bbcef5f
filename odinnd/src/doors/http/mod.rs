//! The gateway: HTTP on loopback. It authenticates, decodes, calls one service and encodes.

mod api;
mod console;
mod context;
mod guard;
mod input;
mod login;
mod metrics;
mod openapi;
mod peer;
mod reply;
mod responder;
mod routes;
mod server;

use std::{io::ErrorKind, net::Ipv4Addr, path::PathBuf, sync::Arc};

use odinn_core::error::{Context, Error, Result};
use odinn_domains::files::workspace::{self, WorkspaceRoot};
use tokio::{net::TcpListener, sync::OnceCell};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::responder::respond_to_nodes;
use self::{guard::Guard, login::Login};
use crate::services::{GatewaySection, Services};

const DEFAULT_PORT: u16 = 18790;

/// How to open the gateway. What is left out comes from the configuration.
#[derive(Clone, Default)]
pub struct Options {
    pub port: Option<u16>,
    pub workspace: Option<PathBuf>,
    /// For when the configuration names no workspace either.
    pub fallback_workspace: Option<PathBuf>,
}

/// It opens at most once, and then serves until the daemon stops.
pub struct Gateway {
    services: Arc<Services>,
    open: OnceCell<Open>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

pub struct Open {
    options: Options,
    pub port: u16,
    login: Arc<Login>,
}

impl Gateway {
    pub fn new(services: Arc<Services>, tasks: TaskTracker, stop: CancellationToken) -> Self {
        Self {
            services,
            open: OnceCell::new(),
            tasks,
            stop,
        }
    }

    pub fn get(&self) -> Option<&Open> {
        self.open.get()
    }

    /// Does nothing if it is open already.
    pub async fn open(&self, options: Options) -> Result<&Open> {
        self.open.get_or_try_init(|| self.listen(options)).await
    }

    async fn listen(&self, options: Options) -> Result<Open> {
        let settings = self.services.config.settings();
        let named = [
            &options.workspace,
            &settings.get::<WorkspaceRoot>().0,
            &options.fallback_workspace,
        ];
        let root = named
            .into_iter()
            .flatten()
            .next()
            .cloned()
            .map_or_else(workspace::make_default, Ok)?;
        let root = workspace::real_folder(&root)?;
        let listener = bind(
            options
                .port
                .or(settings.get::<GatewaySection>().port)
                .unwrap_or(DEFAULT_PORT),
        )
        .await?;
        let port = listener
            .local_addr()
            .context("read the gateway's port")?
            .port();

        let open = Open {
            options,
            port,
            login: Arc::default(),
        };
        tracing::info!(
            "the gateway is open at {}, in {}",
            open.address(),
            root.display()
        );
        self.services.executor.assigned.set(root);
        self.services.opened_with.get_or_init(|| settings);
        let guard = Guard::new(
            self.services.clone(),
            open.login.clone(),
            routes::api(&self.services.executor.registry).into_router(),
        );
        self.tasks.spawn(server::serve(
            listener,
            Arc::new(guard),
            self.tasks.clone(),
            self.stop.clone(),
        ));
        Ok(open)
    }
}

impl Open {
    /// Those that open it as it is now: on the same port, even if any would have done.
    pub fn options_again(&self) -> Options {
        Options {
            port: self.options.port.map(|_| self.port),
            ..self.options.clone()
        }
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    /// A link that signs one browser in. It replaces the one before.
    pub fn login_link(&self) -> String {
        format!("{}?{}", self.address(), self.login.new_link_query())
    }
}

async fn bind(port: u16) -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(|error| {
            let refusal = match error.kind() {
                ErrorKind::AddrInUse => {
                    Error::conflict(format!("port {port} is in use by another program"))
                }
                _ => Error::invalid(format!("cannot listen on port {port}")).about(error),
            };
            refusal.hint("Choose another with --port; 0 picks a free one.")
        })
}
