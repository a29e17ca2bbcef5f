use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::http::api::Api;
use crate::http::context::Context;
use crate::json::Nothing;
use crate::providers::Catalog;
use crate::settings::{self, ProviderChange};
use crate::spending::Period;
use crate::text::markdown;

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
    .route("POST /markdown", "Renders texts as sanitised HTML.", |_, Markdown { texts }| async move {
        let rendering = move || Rendered { html: texts.iter().map(|text| markdown::to_html(text)).collect() };
        Ok(tokio::task::spawn_blocking(rendering).await?)
    })
    .route("GET /providers/catalog", "The providers that need only a name.", |_, Nothing {}| async {
        Ok(Catalog::of_presets())
    })
    .route("POST /providers", "Adds or changes a provider, and stores its key.", add_provider)
    .route("DELETE /providers/{name}", "Removes a provider.", |http, Name { name }| async move {
        settings::remove_provider(&http.services, Context::EDITOR, name).await
    })
}

#[derive(Deserialize, JsonSchema)]
struct Markdown {
    texts: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Rendered {
    html: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NewProvider {
    #[serde(flatten)]
    change: ProviderChange,
    /// It goes in `.env`, under the provider's `apiKeyEnv`.
    api_key: Option<String>,
}

async fn add_provider(http: Context, NewProvider { change, api_key }: NewProvider) -> Result<Value> {
    if let Some(key) = api_key {
        let name = change.key_name(&http.services.config.current())?;
        settings::set_secret(&http.services, Context::EDITOR, name, key.into()).await?;
    }
    settings::add_provider(&http.services, Context::EDITOR, change).await
}
