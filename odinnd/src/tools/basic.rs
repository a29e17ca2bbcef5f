//! Tools that touch nothing, for trying out the path that every tool takes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::gate::{Capability, Content, Declaration, Safety};
use crate::runs::{Call, Projection, Tool};

const fn declare(name: &'static str, description: &'static str) -> Declaration {
    Declaration {
        name,
        description,
        capabilities: &[Capability::WORKSPACE_INSPECT],
        legacy_grant: Some(name),
        safety: Safety::READ,
        content: Content::Plain,
    }
}

pub struct Echo;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Text {
    text: String,
}

impl Tool for Echo {
    const DECLARATION: Declaration = declare("text.echo", "Returns the text that it is given.");
    const RECORD: Projection = Projection::WHOLE;
    type Input = Text;
    type Output = Text;

    async fn run(&self, _: &Call, input: Text) -> Result<Text> {
        Ok(input)
    }
}

pub struct Healthcheck;

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    ok: bool,
    platform: &'static str,
    /// The kernel's release.
    release: String,
    hostname: String,
    workspace_root: String,
}

impl Tool for Healthcheck {
    const DECLARATION: Declaration = declare("job.healthcheck", "Names the machine and the workspace.");
    const RECORD: Projection = Projection::WHOLE;
    type Input = Nothing;
    type Output = Host;

    async fn run(&self, call: &Call, _: Nothing) -> Result<Host> {
        let system = rustix::system::uname();
        Ok(Host {
            ok: true,
            platform: std::env::consts::OS,
            release: system.release().to_string_lossy().into(),
            hostname: system.nodename().to_string_lossy().into(),
            workspace_root: call.workspace_root.to_string_lossy().into(),
        })
    }
}
