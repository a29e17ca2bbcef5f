use std::sync::Arc;

use odinn_core::{
    audit::{Intent, Subject},
    config::Settings,
    json::Object,
    secrets::PrivateKey,
};
use odinn_domains::{drafts::OpenDraft, files::workspace::Site, records::asides};
use tokio_util::sync::CancellationToken;

use super::{Attempt, Caller, Executor, Observer, Request, Resumed, RunId, Stopwatch};
use crate::gate::Policy;

/// The actor of every call that a run makes.
pub const CHILD_ACTOR: &str = "agent";

/// What a running tool may use.
#[derive(Clone)]
pub struct Call {
    pub id: RunId,
    /// For further events of this run.
    pub subject: Arc<Subject>,
    pub site: Site,
    /// With one, `site` is its copy.
    pub draft: Option<Arc<OpenDraft>>,
    pub key: PrivateKey,
    /// Those under which the call was admitted.
    pub settings: Arc<Settings>,
    pub intent: Intent,
    pub cancel: CancellationToken,
    /// The [`binding`](super::Explanation::binding) of what the operator approved.
    pub approved: Option<String>,
    pub caller: Caller,
    pub executor: Arc<Executor>,
    pub observer: Observer,
    /// Present when a run goes on after a pause.
    pub resumed: Option<Resumed>,
    /// What its job's timeout goes by.
    pub stopwatch: Stopwatch,
}

impl Call {
    /// From here on, it works in `draft`, and so do the calls that it makes.
    pub fn move_into(&mut self, draft: Arc<OpenDraft>) {
        self.site = draft.place(&self.site);
        self.caller.draft = draft.id.clone();
        self.draft = Some(draft);
    }

    pub fn aside_keys(&self) -> asides::Keys<'_> {
        asides::Keys {
            lasting: &self.key,
            fleeting: &self.executor.fleeting_key,
        }
    }

    /// Whether policy lets the tool `name` be called at all.
    pub fn may_use(&self, name: &str) -> bool {
        let tool = self.executor.registry.declaration(name);
        tool.is_some_and(|tool| self.settings.get::<Policy>().permits(tool).is_ok())
    }

    /// The outermost plan or run that this call is part of, or else its own.
    pub fn root_id(&self) -> String {
        self.caller
            .ancestors
            .first()
            .cloned()
            .unwrap_or_else(|| self.id.to_string())
    }

    /// A [`child`](Self::child) under its caller's own name, of a run that cannot pause for it.
    pub fn side_call(&self, tool: &str, input: Object) -> Attempt {
        let mut attempt = Attempt {
            observer: Observer::default(),
            ..self.child(tool, input)
        };
        let caller = &mut attempt.request.caller;
        caller.actor = self.caller.actor.clone();
        caller.bounds.cannot_wait = true;
        attempt
    }

    /// A call that this one makes, in the same workspace. It is cancelled, and observed, along with
    /// this one.
    pub fn child(&self, tool: &str, input: Object) -> Attempt {
        let workspace = Some(self.site.root.clone());
        let caller = Caller {
            actor: CHILD_ACTOR.into(),
            workspace,
            model: None,
            is_detached: self.caller.is_detached || self.caller.is_in_background(),
            ..self.caller.clone().under(&self.id).composed()
        };
        let request = Request::new(tool, input, caller);
        Attempt {
            observer: self.observer.clone(),
            ..Attempt::first(self.id.fresh_child(), request, self.cancel.clone())
        }
    }
}
