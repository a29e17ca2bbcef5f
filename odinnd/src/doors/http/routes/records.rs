//! Routes that are tools: each is admitted and audited, and its reply is the tool's bare output.

use odinn_core::json::Object;
use odinn_engine::runs::{Caller, Registry};
use serde_json::Value;

use crate::doors::http::{api::Api, context::Context, openapi::Operation};

const ROUTES: [(&str, &str); 34] = [
    ("GET /projects", "project.list"),
    ("POST /projects", "project.create"),
    ("PATCH /projects/{projectId}", "project.update"),
    ("GET /sessions", "session.list"),
    ("POST /sessions", "session.create"),
    ("GET /sessions/search", "session.search"),
    ("GET /sessions/{sessionId}", "session.read"),
    (
        "GET /sessions/{sessionId}/conversation",
        "session.conversation",
    ),
    ("PATCH /sessions/{sessionId}", "session.update"),
    ("DELETE /sessions/{sessionId}", "session.delete"),
    ("POST /sessions/{sessionId}/messages", "session.message"),
    ("GET /goals", "goal.list"),
    ("POST /goals", "goal.create"),
    ("POST /goals/{goalId}/updates", "goal.update"),
    ("GET /memory", "memory.search"),
    ("POST /memory", "memory.remember"),
    ("GET /memory/recall", "memory.recall"),
    ("GET /memory/browse", "memory.browse"),
    ("GET /memory/curated", "memory.curate"),
    ("GET /memory/{id}", "memory.open"),
    ("POST /memory/corrections", "memory.correct"),
    ("POST /memory/{targetId}/forget", "memory.forget"),
    ("POST /memory/compact", "memory.compact"),
    ("GET /memory/profile", "memory.profile"),
    ("POST /memory/{targetId}/pin", "memory.pin"),
    ("POST /memory/{targetId}/unpin", "memory.unpin"),
    ("POST /memory/learn", "memory.learn"),
    ("GET /suggestions", "memory.suggestions"),
    ("POST /suggestions/{id}/accept", "memory.accept"),
    ("DELETE /suggestions/{id}", "memory.dismiss"),
    ("GET /drafts", "draft.list"),
    ("GET /drafts/{draftId}", "draft.show"),
    ("POST /drafts/{draftId}/apply", "draft.apply"),
    ("DELETE /drafts/{draftId}", "draft.discard"),
];

/// These tools keep their pages short for a model's sake; a route gives this many.
const LONGER_PAGES: [&str; 2] = ["session.list", "goal.list"];
const LONGER_PAGE: u64 = 100;

pub fn routes(api: Api, tools: &Registry) -> Api {
    ROUTES.into_iter().fold(api, |api, (route, name)| {
        let tool = tools.get(name).expect("each of these routes names a tool");
        api.add(Operation::of_tool(route, tool), move |http, input| {
            call(http, name, input)
        })
    })
}

async fn call(http: Context, tool: &str, mut input: Object) -> odinn_core::error::Result<Value> {
    if LONGER_PAGES.contains(&tool)
        && input
            .get("limit")
            .and_then(Value::as_u64)
            .is_none_or(|limit| limit == 0)
    {
        input.insert("limit".into(), LONGER_PAGE.into());
    }
    http.services
        .executor
        .invoke(tool, input, Caller::named(Context::ACTOR))
        .await
}
