use std::{path::PathBuf, sync::Arc, time::Duration};

use odinn_core::{
    audit::Audit,
    clock::Clock,
    config::Config,
    error::{Error, Result},
    json::Object,
    net::Outbound,
    secrets::{PrivateKey, Secrets},
    state::StateDir,
};
use odinn_documents::Opener;
use odinn_domains::{
    drafts::Drafts,
    files::workspace::{Assigned, Site},
};
use serde_json::Value;
use sqlx::SqlitePool;
use tokio::sync::{Notify, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Attempt, Caller, Ending, Extension, Prior, Registry, Request, RunId, TaskResult, claims::Claims,
};
use crate::{
    approvals::{Outcomes, Watchers},
    gate::Policy,
};

const MAX_LABEL_CHARS: usize = 256;

/// Runs tools for every door and every driver.
pub struct Executor {
    pub registry: Registry,
    pub extensions: Vec<Box<dyn Extension>>,
    pub config: Arc<Config>,
    pub audit: Arc<Audit>,
    pub readers: SqlitePool,
    pub secrets: Arc<Secrets>,
    pub outbound: Outbound,
    pub opener: Opener,
    pub state: StateDir,
    pub clock: Clock,
    pub assigned: Assigned,
    pub drafts: Arc<Drafts>,
    pub off_limits: Arc<[PathBuf]>,
    pub approval_asked: Notify,
    /// It is stored nowhere, so what it seals is gone with the process.
    pub fleeting_key: PrivateKey,
    pub underway: Underway,
}

/// The runs that have begun and are not on the record yet.
#[derive(Default)]
pub struct Underway {
    pub(super) claims: Claims,
    pub(crate) watchers: Watchers,
    pub(crate) outcomes: Outcomes,
    tasks: TaskTracker,
    removals: watch::Sender<()>,
    pub(super) cancel_all: CancellationToken,
}

impl Executor {
    /// The run goes on to its end, and is recorded, even if the caller stops waiting.
    pub async fn run(self: &Arc<Self>, request: Request) -> Result<TaskResult> {
        let executor = self.clone();
        let id = request.id.clone().unwrap_or_else(RunId::generate);
        let attempt = Attempt::first(id, request, self.underway.cancel_all.clone());
        self.detach(async move { executor.begin(attempt).await?.into_result() })
            .await
    }

    /// For a route or a command that is one tool. It gives the bare output, and is not there while
    /// the tool is off.
    pub async fn invoke(
        self: &Arc<Self>,
        tool: &str,
        input: Object,
        caller: Caller,
    ) -> Result<Value> {
        self.registry
            .get(tool)?
            .declaration
            .switch
            .require(tool, &self.config.settings())?;
        let request = Request::new(tool, input, caller.composed());
        Ok(self.run(request).await?.output)
    }

    /// Shutdown cancels it too.
    pub fn new_cancel_token(&self) -> CancellationToken {
        self.underway.cancel_all.child_token()
    }

    /// Does `work` in a task that outlives the caller, and that shutdown waits for.
    pub async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        if self.underway.cancel_all.is_cancelled() {
            return Err(Error::shutting_down());
        }
        self.underway.tasks.spawn(work).await?
    }

    /// The same, for work whose end nobody else waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.underway.tasks.spawn(work);
    }

    /// Says that a session or a tool is gone, so that whatever depended on it ends.
    pub fn note_removal(&self) {
        self.underway.removals.send_replace(());
        self.approval_asked.notify_one();
    }

    /// Returns once `is_gone` holds. It is asked now, and after each removal.
    pub async fn until_removed<F: Future<Output = bool>>(&self, is_gone: impl Fn() -> F) {
        let mut removals = self.underway.removals.subscribe();
        while !is_gone().await {
            removals.changed().await.ok();
        }
    }

    pub fn is_idle(&self) -> bool {
        self.underway.tasks.is_empty()
    }

    /// Gives what is running `grace` to end, cancels the rest, and waits until all is recorded.
    pub async fn drain(&self, grace: Duration) {
        let Underway {
            tasks, cancel_all, ..
        } = &self.underway;
        tasks.close();
        tokio::time::timeout(grace, tasks.wait()).await.ok();
        cancel_all.cancel();
        tasks.wait().await;
    }

    /// The workspace at `root`, or else the assigned one.
    pub fn site(&self, policy: &Policy, root: Option<PathBuf>) -> Site {
        let root = root.unwrap_or_else(|| self.assigned.get());
        Site {
            root,
            rules: policy.workspace_rules.clone(),
            off_limits: self.off_limits.clone(),
            stand_in: None,
        }
    }

    /// A first attempt. If the request names its own id, that may turn out to have completed
    /// before.
    pub async fn begin(self: &Arc<Self>, attempt: Attempt) -> Result<Ending> {
        attempt.request.check()?;
        let _claim = match &attempt.request.id {
            None => None,
            Some(id) => match self.claim(id, &self.digest_of(&attempt.request)).await? {
                Prior::None(claim) => Some(claim),
                Prior::Completed(run) => {
                    let recorded = Box::new(self.recorded_result(id, &run)?);
                    return Ok(Ending::Completed {
                        live: recorded.clone(),
                        recorded,
                    });
                }
            },
        };
        self.attempt(attempt).await
    }
}

impl Request {
    pub fn check(&self) -> Result<()> {
        check_label("tool", &self.tool).and(check_label("actor", &self.caller.actor))
    }
}

/// For the short texts by which events are grouped.
pub fn check_label(field: &str, label: &str) -> Result<()> {
    if label.trim().is_empty()
        || label.chars().count() > MAX_LABEL_CHARS
        || label.contains(char::is_control)
    {
        return Err(Error::invalid_field(
            field,
            format_args!("expected 1 to {MAX_LABEL_CHARS} printable characters"),
        ));
    }
    Ok(())
}
