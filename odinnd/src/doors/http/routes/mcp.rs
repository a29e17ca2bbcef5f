//! The MCP servers that have been added. No route names a program to run.

use odinn_core::json::Nothing;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Name;
use crate::{
    admin::mcp::{self, Allowance, Overview},
    doors::http::{api::Api, context::Context},
    extensions::mcp::sign_in::Terms,
};

pub fn routes(api: Api) -> Api {
    api.route("GET /mcp", "The MCP servers, in short.", |http, Nothing {}| async move { Overview::of(&http.services).await })
    .route("POST /mcp/{name}/allow", "Lets tools that only read run unasked, or ends that.", |http, allowance: Allowance| async move { mcp::allow(&http.services, Context::EDITOR, allowance).await })
    .route("GET /mcp/{name}/logs", "What a server has lately printed on stderr.", |http, Name { name }| async move { mcp::log(&http.services, &name).await })
    .route("POST /mcp/{name}/login", "Begins a sign-in, and gives the page for it.", |http, Login { name, terms }| async move { mcp::begin_login(&http.services, Context::ACTOR, name, terms).await })
    .route("POST /mcp/{name}/logout", "Forgets a server's tokens.", |http, Name { name }| async move { mcp::logout(&http.services, Context::ACTOR, name).await })
}

#[derive(Deserialize, JsonSchema)]
struct Login {
    name: String,
    #[serde(flatten)]
    terms: Terms,
}
