//! The calls that a run makes for itself. It does without what policy withholds, or would ask about.

use std::path::Path;

use odinn_core::json;
use odinn_engine::runs::{Call, Child};
use serde_json::Value;

pub async fn if_allowed(call: &Call, tool: &str, input: Value) -> Option<Value> {
    if_allowed_in(call, &call.site.root, tool, input).await
}

pub async fn if_allowed_in(call: &Call, folder: &Path, tool: &str, input: Value) -> Option<Value> {
    let mut attempt = call.child(tool, json::to_object(&input));
    attempt.request.caller.workspace = Some(folder.into());
    // Standing instructions are the owner's, whatever a model has made of them in a draft.
    attempt.request.caller.draft = None;
    match call.executor.attempt_child(attempt).await {
        Child::Ended(result) => result.ok().map(|result| result.output),
        Child::Held(_) => None,
    }
}
