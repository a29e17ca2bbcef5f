//! Every route, in a file for each group.

mod assistant;
mod audit;
mod changes;
mod jobs;
mod records;
mod runs;
mod system;

use super::api::Api;
use crate::runs::Registry;

pub fn api(tools: &Registry) -> Api {
    let api = [system::routes, runs::routes, jobs::routes, assistant::routes, audit::routes]
        .into_iter()
        .fold(Api::default(), |api, routes| routes(api));
    changes::routes(records::routes(api, tools), tools)
}
