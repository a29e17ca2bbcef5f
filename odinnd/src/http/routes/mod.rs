//! Every route, in a file for each group.

mod audit;
mod runs;
mod system;

use super::api::Api;

pub fn api() -> Api {
    [system::routes, runs::routes, audit::routes].into_iter().fold(Api::default(), |api, routes| routes(api))
}
