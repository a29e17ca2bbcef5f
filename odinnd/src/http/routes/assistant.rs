use crate::http::api::Api;
use crate::json::Nothing;
use crate::spending::Period;

pub fn routes(api: Api) -> Api {
    api.route(
        "GET /inbox",
        "Unread answers, waiting approvals and work to review.",
        |http, Nothing {}| async move { http.services.inbox(false).await },
    )
    .route(
        "POST /inbox/read",
        "The same, and marks the answers that it lists as read.",
        |http, Nothing {}| async move { http.services.inbox(true).await },
    )
    .route("GET /usage", "Tokens and cost by day, model and run.", |http, period: Period| async move {
        http.services.spending(period).await
    })
}
