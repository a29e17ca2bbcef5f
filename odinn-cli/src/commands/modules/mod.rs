//! The advanced services and the plugin modules. Most of their commands are one tool each.

mod capability;
mod capsule;
mod counterfactual;
mod experimental;
mod graph;
mod policy;
mod proof;
mod routing;

use std::path::Path;

use clap::Subcommand;
use odinn_proto::{
    Document, InputFile, Invocation, JsonText, RunRequest, replies::outputs::Judgement,
};
use serde_json::Value;
use tonic::Response;

pub use self::experimental::Experimental;
use crate::{daemon::Daemon, failure::Result, input, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Module {
    /// Run several agents in an order, as one job
    #[command(subcommand)]
    Graph(graph::Graph),
    /// Verify a run by what is so, not by what a model says
    #[command(subcommand)]
    Proof(proof::Proof),
    /// Check a policy file, and try it on a call
    #[command(subcommand)]
    Policy(policy::Policy),
    /// See which model does best at what
    #[command(subcommand)]
    Routing(routing::Routing),
    /// Turn the plugin modules on and off
    #[command(subcommand)]
    Experimental(Experimental),
    /// Issue tokens that bind a call to one run and tool (experimental)
    #[command(subcommand)]
    Capability(capability::Capability),
    /// Pack a run into a file, and replay it (experimental)
    #[command(subcommand)]
    Capsule(capsule::Capsule),
    /// Try plans in copies of the workspace, and keep one (experimental)
    #[command(subcommand)]
    Counterfactual(counterfactual::Counterfactual),
}

impl Module {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self {
            Self::Graph(command) => command.run(daemon).await,
            Self::Proof(command) => command.run(daemon).await,
            Self::Policy(command) => command.run(daemon).await,
            Self::Routing(command) => command.run(daemon).await,
            Self::Experimental(command) => command.run(daemon).await,
            Self::Capability(command) => command.run(daemon).await,
            Self::Capsule(command) => command.run(daemon).await,
            Self::Counterfactual(command) => command.run(daemon).await,
        }
    }
}

/// A call of one tool, in the current folder.
struct Call(Invocation);

impl Call {
    fn of(tool: &str, fields: Value) -> Result<Self> {
        let call = Some(RunRequest {
            workspace: input::absolute(Path::new("."))?,
            ..input::call(tool, fields)
        });
        Ok(Self(Invocation {
            call,
            files: Vec::new(),
        }))
    }

    fn within(mut self, workspace: &input::Workspace) -> Result<Self> {
        self.0.call.get_or_insert_default().workspace = workspace.path()?;
        Ok(self)
    }

    fn with(mut self, field: &str, file: Option<JsonText>) -> Self {
        self.0.files.push(InputFile {
            field: field.into(),
            in_list: false,
            file,
        });
        self
    }

    fn with_file(self, field: &str, path: &Path) -> Result<Self> {
        Ok(self.with(field, Some(input::json_file(path)?)))
    }

    async fn send(self, daemon: &Daemon) -> Result<Response<Document>> {
        Ok(daemon.modules().await?.invoke(self.0).await?)
    }

    async fn print(self, daemon: &Daemon) -> Result {
        output::document(self.send(daemon).await?)
    }

    /// Prints the reply, and fails if its verdict is no.
    async fn judge(self, daemon: &Daemon) -> Result {
        let mut reply = self.send(daemon).await?;
        let Judgement { allowed, passed } = output::read(&reply)?;
        reply.get_mut().failed = allowed.or(passed) == Some(false);
        output::document(reply)
    }
}

/// The JSON that a flag holds.
fn flag(name: &str, text: Option<String>) -> Option<JsonText> {
    text.map(|text| JsonText {
        text: text.into(),
        origin: name.into(),
    })
}
