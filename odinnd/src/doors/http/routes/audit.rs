use std::{sync::Arc, time::Duration};

use axum::response::sse::Event;
use futures_util::{Stream, StreamExt, future, stream};
use odinn_core::{
    audit::{Filter, Query, Recorded, Start},
    error::{Error, Result},
    json::Nothing,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{sync::watch, time::MissedTickBehavior};
use tokio_stream::wrappers::IntervalStream;

use super::runs::Limit;
use crate::doors::http::{
    api::Api,
    context::Context,
    reply::{Events, Rows},
};
use crate::services::Services;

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
    /// Also send `changed` events, for what is no audit event: `state` at most once a second after
    /// any commit, and `config` after an edit by hand too.
    #[serde(default)]
    changes: bool,
    #[serde(flatten)]
    filter: Filter,
}

async fn follow(
    http: Context,
    Following {
        after,
        changes,
        filter,
    }: Following,
) -> Result<Events> {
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
    let others = stream::iter(changes.then(|| changed(http.services.clone()))).flatten();
    let frames = stream::select(
        frames.map(Some).chain(stream::iter([None])),
        others.map(Some),
    );
    Ok(Events(
        frames
            .scan((), |(), frame| future::ready(frame))
            .take_until(http.services.stop.clone().cancelled_owned())
            .boxed(),
    ))
}

fn changed(services: Arc<Services>) -> impl Stream<Item = Event> {
    let mut commits = services.audit.commits();
    let mut edits = services.config.changes();
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    IntervalStream::new(seconds).flat_map(move |_| {
        // An edit by hand is noticed only when somebody reads the settings.
        services.config.current();
        let news = [
            ("state", take_change(&mut commits)),
            ("config", take_change(&mut edits)),
        ];
        let news = news.into_iter().filter(|(_, has_changed)| *has_changed);
        stream::iter(news.map(|(what, _)| Event::default().event("changed").data(what)))
    })
}

fn take_change<T>(receiver: &mut watch::Receiver<T>) -> bool {
    receiver.borrow_and_update().has_changed()
}
