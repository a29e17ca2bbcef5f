//! The inbox, the notices, and their targets.

use odinn_core::{error::Result, json::Nothing};
use odinn_engine::inbox::Inbox;
use odinn_proto::replies::NoticePage;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Name;
use crate::{
    admin::settings::{self, NewTarget, TargetList},
    doors::{
        http::{api::Api, context::Context},
        notices,
    },
};

pub fn routes(api: Api) -> Api {
    api.route(
        "GET /inbox",
        "Unread answers, waiting approvals and work to review.",
        |http, Nothing {}| async move { http.services.inbox(false).await },
    )
    .route(
        "POST /inbox/read",
        "The same, and marks the answers that it lists as read.",
        mark_read,
    )
    .route(
        "GET /notices",
        "The notices of the last 30 days, oldest first.",
        list,
    )
    .route(
        "GET /notify",
        "The targets of notices, and how each is doing.",
        |http, Nothing {}| async move { TargetList::of(&http.services).await },
    )
    .route(
        "POST /notify",
        "Adds or replaces a target.",
        |http, new: NewTarget| async move {
            settings::add_target(&http.services, Context::EDITOR, new).await
        },
    )
    .route(
        "DELETE /notify/{name}",
        "Removes a target.",
        |http, Name { name }| async move {
            settings::remove_target(&http.services, Context::EDITOR, name).await
        },
    )
    .route(
        "POST /notify/{name}/test",
        "Sends a target one notice now.",
        |http, Name { name }| async move { notices::test(&http.services, name).await },
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Reading {
    /// Mark this session's alone, and list the rest.
    session_id: Option<String>,
    /// The same for one answer, or one job that has stopped half way.
    id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// A notice's `seq`.
    #[serde(default)]
    after: i64,
    /// Up to 100.
    limit: Option<u32>,
}

async fn mark_read(http: Context, Reading { session_id, id }: Reading) -> Result<Inbox> {
    let executor = &http.services.executor;
    match (id, session_id) {
        (Some(id), _) => Inbox::dismiss(executor, id).await?,
        (None, Some(session_id)) => Inbox::mark_session_read(executor, session_id).await?,
        (None, None) => return http.services.inbox(true).await,
    }
    http.services.inbox(false).await
}

async fn list(http: Context, Page { after, limit }: Page) -> Result<NoticePage> {
    http.services.executor.notices_after(after, limit).await
}
