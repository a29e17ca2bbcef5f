//! What the doors serve from.

use std::sync::{Arc, OnceLock, atomic::AtomicBool};

use odinn_core::{
    audit::Audit,
    config::{Config, Section, Settings},
    error::{Error, Result},
    log::Log,
    secrets::Secrets,
    state::StateDir,
    store::Scrubber,
};
use odinn_domains::{
    channels::{board::ChannelBoard, config::ChannelConfigs},
    files::{changes::Changes, workspace::WorkspaceRoot},
    memory::Library,
    models::spending::{Period, Report},
    notices::progress,
    outside::{Integrations, RemoteContext, Responder, World},
    sandbox::{Sandbox, workbench::Workbench},
};
use odinn_engine::{cron::Cron, inbox::Inbox, jobs::Jobs, runs::Executor};
use odinn_proto::preferences::Preferences;
use serde::Deserialize;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::extensions::mcp;

pub struct Services {
    pub state: StateDir,
    pub config: Arc<Config>,
    pub secrets: Arc<Secrets>,
    pub audit: Arc<Audit>,
    pub executor: Arc<Executor>,
    pub library: Arc<Library>,
    pub scrubber: Arc<Scrubber>,
    pub changes: Arc<Changes>,
    pub sandbox: Arc<Sandbox>,
    pub workbench: Arc<Workbench>,
    pub world: Arc<World>,
    pub mcp: Arc<mcp::Servers>,
    /// The settings that the node responder started with, and why it did not start, if so.
    pub responder: OnceLock<Option<Responder>>,
    pub responder_problem: OnceLock<Error>,
    pub jobs: Arc<Jobs>,
    pub cron: Arc<Cron>,
    pub channels: ChannelBoard,
    /// A token for each caller who follows the notices.
    pub followers: TaskTracker,
    /// Cancelling it stops the daemon.
    pub stop: CancellationToken,
    /// Set with `stop`, for the state to be opened again.
    pub reopens: AtomicBool,
    pub log: Log,
    /// The settings in force when the gateway opened.
    pub opened_with: OnceLock<Arc<Settings>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GatewaySection {
    pub port: Option<u16>,
    pub console_login: ConsoleLogin,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConsoleLogin {
    /// Any browser of the daemon's own OS user is signed in.
    #[default]
    Auto,
    /// Only a browser that opens the link from `odinn start` is.
    Link,
}

impl Section for GatewaySection {
    const KEY: &str = "gateway";
}

/// The daemon only checks it.
#[derive(Default, Deserialize)]
pub struct CliSection(#[expect(dead_code, reason = "the command reads it")] Preferences);

impl Section for CliSection {
    const KEY: &str = Preferences::KEY;
}

impl Services {
    /// Nothing is running, waiting or scheduled.
    pub async fn is_idle(&self) -> bool {
        self.executor.is_idle()
            && self.responder.get().is_none_or(Option::is_none)
            && !self
                .config
                .settings()
                .get::<ChannelConfigs>()
                .0
                .iter()
                .any(|channel| channel.enabled)
            && !self.library.meaning.is_busy()
            && self.followers.is_empty()
            && matches!(self.has_stored_work().await, Ok(false))
    }

    async fn has_stored_work(&self) -> Result<bool> {
        let targets = progress::all(&self.executor.readers).await?;
        Ok(targets.iter().any(|target| target.waiting > 0)
            || self.jobs.has_work().await?
            || self.cron.has_work().await?)
    }

    pub fn remote_context(&self) -> RemoteContext {
        RemoteContext {
            world: self.world.clone(),
            settings: self.config.settings(),
            secrets: self.secrets.clone(),
            is_scheduled: false,
        }
    }

    pub async fn inbox(&self, mark_read: bool) -> Result<Inbox> {
        let inbox = Inbox::of(&self.executor, &self.jobs).await?;
        if mark_read {
            inbox.mark_read(&self.executor).await
        } else {
            Ok(inbox)
        }
    }

    pub async fn spending(&self, period: Period) -> Result<Report> {
        Report::of(
            &self.executor.readers,
            *self.config.settings().get(),
            self.executor.clock.now(),
            period,
        )
        .await
    }

    /// Whether the port, the workspace or the node responder has changed since it was read.
    pub fn needs_restart(&self, now: &Settings) -> bool {
        let read_once = |settings: &Settings| {
            (
                settings.get::<GatewaySection>().port,
                settings.get::<WorkspaceRoot>().clone(),
            )
        };
        self.opened_with
            .get()
            .is_some_and(|then| read_once(then) != read_once(now))
            || self
                .responder
                .get()
                .is_some_and(|then| then.as_ref() != now.get::<Integrations>().responder())
    }
}
