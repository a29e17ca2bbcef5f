use odinn_core::json::Nothing;
use odinn_engine::gate::PreviewRequest;

use crate::{
    admin::{
        reports::{ChannelList, Diagnostics, Status},
        settings::{self, Replacement, SavedConfig},
    },
    doors::http::{api::Api, context::Context, metrics::Metrics},
};

pub fn routes(api: Api) -> Api {
    api.route(
        "GET /status",
        "The version, the tools and what policy allows.",
        |http, Nothing {}| async move { Status::of(&http.services).await },
    )
    .route(
        "GET /diagnostics",
        "A health report, each finding with its fix.",
        |http, Nothing {}| async move { Diagnostics::of(&http.services, "diagnostics").await },
    )
    .route(
        "GET /channels",
        "How each channel is doing.",
        |http, Nothing {}| async move { Ok(ChannelList::of(&http.services)) },
    )
    .route(
        "GET /metrics",
        "Figures in Prometheus's text format.",
        |http, Nothing {}| async move { Metrics::of(&http.services).await },
    )
    .route(
        "GET /config",
        "The saved configuration and its fingerprint.",
        |http, Nothing {}| async move {
            Ok(SavedConfig::of(
                &http.services,
                &http.services.config.current(),
            ))
        },
    )
    .route(
        "PUT /config",
        "Replaces the configuration, unless it has changed.",
        |http, new: Replacement| async move {
            settings::replace(&http.services, Context::EDITOR, new).await
        },
    )
    .route(
        "POST /gatewatch/preview",
        "Says whether a call would be admitted.",
        |http, call: PreviewRequest| async move { Ok(http.services.executor.forecast(call).await) },
    )
}
