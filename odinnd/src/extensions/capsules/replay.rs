//! Going through a capsule's run again.

use std::path::PathBuf;

use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Result},
    json::{self, Object},
};
use odinn_domains::files::workspace::{self, WorkspacePath};
use odinn_engine::runs::{Call, RunId, TaskResult};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Capsules, Verified,
    archive::{self, invalid},
};

const MAX_EVENTS: usize = 10_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CapsuleReplay")]
pub struct Replay {
    path: PathBuf,
    #[serde(default)]
    mode: Mode,
    /// For `full`: a folder other than the run's own. Over HTTP it must be an empty one in the
    /// assigned workspace.
    workspace: Option<PathBuf>,
    /// For `full`: also run tools that use the network or a credential, or that cannot be undone.
    #[serde(default)]
    approve_external: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ReplayMode")]
enum Mode {
    #[default]
    VerificationOnly,
    ToolMocked,
    Full,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replayed {
    #[serde(flatten)]
    capsule: Verified,
    mode: Mode,
    /// Tools were run.
    executed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay_run_id: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    results: Option<Vec<TaskResult>>,
}

pub async fn replay(
    capsules: &Capsules,
    call: Call,
    Replay {
        path,
        mode,
        workspace,
        approve_external,
    }: Replay,
) -> Result<Replayed> {
    let (capsule, entries) = capsules.open(&call, path).await?;
    let lines = entries[archive::EVENTS]
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.trim_ascii().is_empty());
    lines
        .clone()
        .try_for_each(json::check_shape)
        .map_err(invalid)?;
    let events: Vec<Value> = lines
        .take(MAX_EVENTS + 1)
        .map(serde_json::from_slice)
        .collect::<Result<_, _>>()
        .map_err(invalid)?;
    if events.len() > MAX_EVENTS && mode != Mode::VerificationOnly {
        return Err(invalid("it has over 10,000 events to replay"));
    }
    let mut results = None;
    match mode {
        Mode::VerificationOnly => {}
        Mode::ToolMocked => events
            .iter()
            .for_each(|event| call.intent.add_event(copy(&call, event))),
        Mode::Full => {
            let calls = calls_in(&call, &events, approve_external)?;
            let root = other_workspace(&call, workspace, &events).await?;
            call.intent.declare(|_| Box::pin(async { Ok(()) })).await?;
            for (tool, input) in calls {
                let mut attempt = call.side_call(tool, input);
                attempt.request.caller.workspace = Some(root.clone());
                results
                    .get_or_insert_with(Vec::new)
                    .push(call.executor.attempt(attempt).await?.into_result()?);
            }
        }
    }
    let replay_run_id = (mode != Mode::VerificationOnly).then_some(call.id);
    Ok(Replayed {
        capsule,
        mode,
        executed: mode == Mode::Full,
        replay_run_id,
        results,
    })
}

/// Anyone can write a capsule, so its events enter the audit under a type of their own, and without
/// their text.
fn copy(call: &Call, event: &Value) -> Event {
    let kind = json::decode_field::<EventType>("type", &event["type"]).ok();
    let tool = event["tool"]
        .as_str()
        .and_then(|name| call.executor.registry.declaration(name))
        .map(|tool| tool.name);
    let data = json!({
        "type": kind,
        "tool": tool,
        "seq": event["seq"].as_i64(),
        "digest": call.key.digest(event.to_string()),
    });
    Event::new(EventType::Copied, &call.subject, &data)
}

/// Every call that started, or else why none may run.
fn calls_in(
    call: &Call,
    events: &[Value],
    approve_external: bool,
) -> Result<Vec<(&'static str, Object)>> {
    let mut calls = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for event in events
        .iter()
        .filter(|event| event["type"] == "task.started" && seen.insert(event["runId"].as_str()))
    {
        let tool = event["tool"]
            .as_str()
            .and_then(|name| call.executor.registry.declaration(name));
        let tool = tool.ok_or_else(|| invalid("it calls a tool that this version lacks"))?;
        if event["data"]["inputComplete"] != true {
            let cause = format!(
                "the input of {} was redacted, so nothing was run",
                tool.name
            );
            return Err(Error::invalid(cause).hint("Use the mode tool-mocked."));
        }
        if tool.safety.is_external() && !approve_external {
            let cause = format!(
                "{} reaches outside or cannot be undone, so nothing was run",
                tool.name
            );
            return Err(
                Error::invalid(cause).hint("Add --approve-external if that is what you want.")
            );
        }
        calls.push((tool.name, json::to_object(&event["data"]["input"])));
    }
    if calls.is_empty() {
        Err(Error::invalid("the capsule's run started no tool"))
    } else {
        Ok(calls)
    }
}

async fn other_workspace(call: &Call, named: Option<PathBuf>, events: &[Value]) -> Result<PathBuf> {
    let unfit = |reason| Error::invalid_field("workspace", reason);
    let named = named.ok_or_else(|| unfit("a full replay needs one"))?;
    // Only the operator's own door names its workspace, and only that door may leave it.
    let may_leave = call.caller.workspace.is_some();
    let finding =
        call.site.work(
            move |here| match named.strip_prefix(here.path()).unwrap_or(&named) {
                _ if may_leave => workspace::real_folder(&here.path().join(&named)),
                inside => {
                    let path = WorkspacePath::try_from(format!("./{}", inside.display()))
                        .ok()
                        .filter(|_| inside.is_relative());
                    let path =
                        path.ok_or_else(|| unfit("it must lie in the assigned workspace"))?;
                    // Policy's patterns start at a workspace's root, so they would no longer cover
                    // what a folder holds.
                    here.refuse_protected(path.as_str())?;
                    if !workspace::children(&here.require_folder(&path)?, path.as_str())?.is_empty()
                    {
                        return Err(unfit("over HTTP it must be an empty folder"));
                    }
                    workspace::real_folder(&here.path().join(path.as_str()))
                }
            },
        );
    let root = finding.await?;
    let mut originals = events.iter().filter_map(|event| {
        workspace::real_folder(event["data"]["workspaceRoot"].as_str()?.as_ref()).ok()
    });
    if originals.any(|original| original == root) {
        Err(unfit("it must not be the run's own"))
    } else {
        Ok(root)
    }
}
