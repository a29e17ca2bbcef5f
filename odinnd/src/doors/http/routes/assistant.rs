use odinn_core::{
    error::Result,
    json::{Bounded, Nothing},
    text::markdown,
};
use odinn_domains::models::{Reply, listing, spending::Period};
use odinn_proto::replies::{ProviderCheck, SavedProvider};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;
use crate::{
    admin::settings::{self, ProviderChange, Trial},
    doors::http::{api::Api, context::Context},
};

pub fn routes(api: Api) -> Api {
    api.route(
        "GET /usage",
        "Tokens and cost by day, model and run.",
        |http, period: Period| async move { http.services.spending(period).await },
    )
    .route(
        "POST /markdown",
        "Renders texts as sanitised HTML.",
        |_, Markdown { texts }| async move {
            let rendering = move || Rendered {
                html: texts.iter().map(|text| markdown::to_html(text)).collect(),
            };
            Ok(tokio::task::spawn_blocking(rendering).await?)
        },
    )
    .route(
        "GET /providers/catalog",
        "The providers that need only a name.",
        |_, Nothing {}| async { Ok(listing::presets()) },
    )
    .route(
        "POST /providers",
        "Adds or changes a provider, and stores its key.",
        add_provider,
    )
    .route(
        "POST /providers/{name}/models",
        "The models that a provider lists. It saves nothing.",
        served_models,
    )
    .route(
        "POST /providers/{name}/test",
        "Runs a tool loop of two rounds with a provider. It saves nothing.",
        test_provider,
    )
    .route(
        "DELETE /providers/{name}",
        "Removes a provider.",
        |http, Name { name }| async move {
            settings::remove_provider(&http.services, Context::EDITOR, name).await
        },
    )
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
#[serde(rename_all = "camelCase")]
struct NewProvider {
    #[serde(flatten)]
    change: ProviderChange,
    /// It goes in `.env`, under the provider's `apiKeyEnv`. If another provider has that variable,
    /// this one gets its own.
    api_key: Option<String>,
}

/// A provider as these fields would leave it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ProviderTrial {
    #[serde(flatten)]
    change: ProviderChange,
    /// In place of the stored one.
    api_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ProviderTest {
    #[serde(flatten)]
    trial: ProviderTrial,
    /// For each round.
    #[serde(default)]
    timeout_ms: Bounded<1000, 3_600_000, 60_000>,
}

#[derive(Serialize, JsonSchema)]
struct ServedModels {
    models: Vec<String>,
}

impl From<ProviderTrial> for Trial {
    fn from(ProviderTrial { change, api_key }: ProviderTrial) -> Self {
        Self {
            change,
            key: api_key.map(|key| key.trim().into()),
        }
    }
}

async fn served_models(http: Context, trial: ProviderTrial) -> Result<ServedModels> {
    Ok(ServedModels {
        models: Trial::from(trial)
            .served_models(&http.services, Context::EDITOR.actor)
            .await?,
    })
}

async fn test_provider(
    http: Context,
    ProviderTest { trial, timeout_ms }: ProviderTest,
) -> Result<ProviderCheck<Reply>> {
    Trial::from(trial)
        .check(
            &http.services,
            Context::EDITOR.actor,
            timeout_ms.get() as u64,
        )
        .await
}

async fn add_provider(
    http: Context,
    NewProvider { change, api_key }: NewProvider,
) -> Result<SavedProvider> {
    settings::save_provider(
        &http.services,
        Context::EDITOR,
        change,
        api_key.map(Into::into),
    )
    .await
}
