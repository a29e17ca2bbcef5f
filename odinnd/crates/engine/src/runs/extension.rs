//! Where a module joins the one path. `daemon` lists the modules, and nothing here knows them by
//! name.

use futures_util::future::BoxFuture;
use odinn_core::error::Result;
use odinn_domains::models::{Model, Usage};

use super::{Call, Executor, Request};

/// The input field that a module may read, and that no tool sees.
pub const TOKEN_FIELD: &str = "capabilityToken";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The operator is about to be asked.
    Asking,
    /// The tool is about to run.
    Dispatch,
}

/// A call that leaves its model to Odinn.
pub struct ModelNeed<'a> {
    /// As the caller gave it.
    pub model: Option<&'a str>,
    pub task_class: Option<&'a str>,
    /// Present if the conversation has begun: the provider that answered last, or else empty.
    pub last_provider: Option<&'a str>,
}

/// How a call to a model went.
pub struct ModelUse<'a> {
    pub model: Model<'a>,
    pub task_class: Option<&'a str>,
    pub succeeded: bool,
    pub duration_ms: u64,
    pub usage: Option<Usage>,
}

pub trait Extension: Send + Sync {
    /// A further condition on a call that the gate has admitted. A refusal blocks the run.
    fn vet<'a>(&self, _: &'a Call, _: &'a Request, _: Stage) -> Option<BoxFuture<'a, Result<()>>> {
        None
    }

    /// Asked only for the model `auto`.
    fn choose_model<'a>(
        &self,
        _: &'a Call,
        _: &'a ModelNeed<'a>,
    ) -> Option<BoxFuture<'a, Result<Model<'a>>>> {
        None
    }

    /// It may add to the commit of the call's outcome.
    fn note_model_use(&self, _: &Call, _: &ModelUse<'_>) {}
}

impl Executor {
    pub(crate) async fn vet(&self, call: &Call, request: &Request, stage: Stage) -> Result<()> {
        for extension in &self.extensions {
            if let Some(vetting) = extension.vet(call, request, stage) {
                vetting.await?;
            }
        }
        Ok(())
    }
}

impl Call {
    pub async fn model<'a>(&'a self, need: &'a ModelNeed<'a>) -> Result<Model<'a>> {
        let choosers = self
            .executor
            .extensions
            .iter()
            .filter(|_| Model::is_auto(&self.settings, need.model));
        let choosing = { choosers }.find_map(|extension| extension.choose_model(self, need));
        match choosing {
            Some(choosing) => choosing.await,
            None => Model::choose(&self.settings, need.model),
        }
    }

    pub fn note_model_use(&self, used: &ModelUse<'_>) {
        self.executor
            .extensions
            .iter()
            .for_each(|extension| extension.note_model_use(self, used));
    }
}
