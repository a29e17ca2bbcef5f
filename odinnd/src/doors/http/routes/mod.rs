//! Every route, in a file for each group.

mod accounts;
mod assistant;
mod audit;
mod changes;
mod jobs;
mod mcp;
mod modules;
mod notices;
mod reach;
mod records;
mod runs;
mod schedules;
mod system;
mod turns;

use odinn_engine::runs::Registry;
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::Api;

pub fn api(tools: &Registry) -> Api {
    let api = [
        system::routes,
        runs::routes,
        jobs::routes,
        schedules::routes,
        notices::routes,
        mcp::routes,
        accounts::routes,
        reach::routes,
        turns::routes,
        assistant::routes,
        audit::routes,
    ]
    .into_iter()
    .fold(Api::default(), |api, routes| routes(api));
    [records::routes, changes::routes, modules::routes]
        .into_iter()
        .fold(api, |api, routes| routes(api, tools))
}

// The input of a route that takes only the `{id}` in its path.
#[derive(Deserialize, JsonSchema)]
struct Id {
    id: String,
}

// The same for a `{name}`.
#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}
