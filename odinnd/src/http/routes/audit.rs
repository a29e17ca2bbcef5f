use super::runs::Limit;
use crate::audit::{Filter, Query, Recorded};
use crate::http::api::Api;
use crate::http::reply::Rows;
use crate::json::Nothing;

pub fn routes(api: Api) -> Api {
    api.route(
        "GET /audit",
        "Events, oldest first; with `limit`, the newest so many.",
        |http, Limit { limit }| async move {
            http.services.audit.events(Filter::default(), limit).await.map(Rows::<Recorded<'static>>::new)
        },
    )
    .route("GET /audit/query", "A page of matching events, with totals.", |http, query: Query| async move {
        http.services.audit.query(query).await
    })
    .route(
        "GET /audit/verify",
        "Checks every signature, and names the first bad event.",
        |http, Nothing {}| async move { http.services.audit.verify(false).await },
    )
}
