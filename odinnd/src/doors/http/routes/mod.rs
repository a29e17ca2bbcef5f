//! Every route, in a file for each group.

mod assistant;
mod audit;
mod changes;
mod jobs;
mod modules;
mod records;
mod runs;
mod system;

use odinn_engine::runs::Registry;

use super::api::Api;

pub fn api(tools: &Registry) -> Api {
    let api = [
        system::routes,
        runs::routes,
        jobs::routes,
        assistant::routes,
        audit::routes,
    ]
    .into_iter()
    .fold(Api::default(), |api, routes| routes(api));
    [records::routes, changes::routes, modules::routes]
        .into_iter()
        .fold(api, |api, routes| routes(api, tools))
}
