use axum::response::sse::Event;
use futures_util::{StreamExt, future};
use odinn_core::{
    audit::{Filter, Query, Recorded, Start},
    error::{Error, Result},
    json::Nothing,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::runs::Limit;
use crate::doors::http::{
    api::Api,
    context::Context,
    reply::{Events, Rows},
};

pub fn routes(api: Api) -> Api {
    api.route(
        "GET /events",
        "Audit events as they are committed, as server-sent events.",
        follow,
    )
    .route(
        "GET /audit",
        "Events, oldest first; with `limit`, the newest so many.",
        |http, Limit { limit }| async move {
            http.services
                .audit
                .events(Filter::default(), limit)
                .await
                .map(Rows::<Recorded<'static>>::new)
        },
    )
    .route(
        "GET /audit/query",
        "A page of matching events, with totals.",
        |http, query: Query| async move { http.services.audit.query(query).await },
    )
    .route(
        "GET /audit/verify",
        "Checks every signature, and names the first bad event.",
        |http, Nothing {}| async move { http.services.audit.verify(false).await },
    )
}

#[derive(Deserialize, JsonSchema)]
struct Following {
    /// Start after this `seq`, unless `Last-Event-ID` names one. By default, start now.
    after: Option<i64>,
    #[serde(flatten)]
    filter: Filter,
}

async fn follow(http: Context, Following { after, filter }: Following) -> Result<Events> {
    let resumed = http
        .last_event_id
        .map(|id| id.to_str().ok().and_then(|id| id.parse().ok()));
    let resumed = resumed.map(|seq| {
        seq.ok_or_else(|| Error::invalid_field("Last-Event-ID", "expected an event's seq"))
    });
    let events = http
        .services
        .audit
        .follow(filter, Start::After(resumed.transpose()?.or(after)))
        .await?;
    // On a failure the stream ends, and the client resumes.
    let events = events.scan((), |(), event| future::ready(event.ok()));
    let frames = events.map(|(seq, body)| {
        Event::default()
            .id(seq.to_string())
            .event("audit")
            .data(body)
    });
    Ok(Events(
        frames
            .take_until(http.services.stop.clone().cancelled_owned())
            .boxed(),
    ))
}
