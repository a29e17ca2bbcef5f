//! Tools that touch nothing, for trying out the path that every tool takes.

use odinn_core::{error::Result, json::Nothing};
use odinn_engine::{
    gate::{Capability, Content, Declaration},
    runs::{Call, Offer, Projection, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn tools() -> Vec<Tool> {
    let declare = |name, description| Declaration {
        content: Content::Plain,
        ..Declaration::reading(name, description, &[Capability::WORKSPACE_INSPECT]).or_legacy(name)
    };
    vec![
        Tool::reading(
            declare("text.echo", "Returns the text that it is given."),
            Projection::WHOLE,
            echo,
        )
        .offered(Offer::of(&["text"]).on_request()),
        Tool::reading(
            declare("job.healthcheck", "Names the machine and the workspace."),
            Projection::WHOLE,
            host,
        )
        .offered(Offer::of(&[]).on_request()),
    ]
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Text {
    text: String,
}

async fn echo(_: Call, input: Text) -> Result<Text> {
    Ok(input)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Host {
    ok: bool,
    platform: &'static str,
    /// The kernel's release.
    release: String,
    hostname: String,
    workspace_root: String,
}

async fn host(call: Call, _: Nothing) -> Result<Host> {
    let system = rustix::system::uname();
    Ok(Host {
        ok: true,
        platform: std::env::consts::OS,
        release: system.release().to_string_lossy().into(),
        hostname: system.nodename().to_string_lossy().into(),
        workspace_root: call.site.root.to_string_lossy().into(),
    })
}
