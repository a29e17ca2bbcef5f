//! Keeping each provider's key to that provider, and out of the configuration.

use odinn_core::{error::Result, secrets::Redactor};
use odinn_domains::models::{Provider, Providers};
use odinn_proto::replies::SavedProvider;
use reqwest::Url;
use secrecy::SecretString;

use super::{
    Editor,
    providers::{ProviderChange, add_provider, set_secret},
};
use crate::services::Services;

/// Saves a provider as a form has it. Its variable is one of its own wherever the named one is
/// another server's.
pub async fn save_provider(
    services: &Services,
    editor: Editor,
    mut change: ProviderChange,
    key: Option<SecretString>,
) -> Result<SavedProvider> {
    let config = services.config.current();
    let wanted = change.provider(&config)?;
    let saved = config.settings.get::<Providers>();
    let is_shared =
        |other: &Provider| other.name != wanted.name && *other.api_key_env == *wanted.api_key_env;
    let is_taken = match &key {
        Some(_) => wanted.api_key_env.is_empty() || saved.0.iter().any(is_shared),
        None => {
            saved.named(&wanted.name).is_none() && is_for_another_origin(services, &wanted).await?
        }
    };
    if is_taken {
        change.api_key_env = Some(own_variable(&change.name, saved));
    }
    save_with_key(services, editor, change, key).await
}

/// A key in the base URL, if it is the only one, goes to `.env` too. Nothing is stored unless all
/// of it can be.
pub async fn save_with_key(
    services: &Services,
    editor: Editor,
    mut change: ProviderChange,
    key: Option<SecretString>,
) -> Result<SavedProvider> {
    let config = services.config.current();
    let wanted = change.provider(&config)?;
    let has_no_other_key = wanted.api_key_env.is_empty() || wanted.has_key_in_url();
    let key = key.or_else(|| {
        has_no_other_key.then(|| take_key_from_url(&mut change, config.settings.get()))?
    });
    let Some(key) = key else {
        return add_provider(services, editor, change).await;
    };
    let provider = change.provider(&services.config.current())?;
    let variable = String::from(&*provider.api_key_env);
    let origin = provider.origin();
    services.secrets.check(&variable, &key)?;
    let reply = add_provider(services, editor, change).await?;
    set_secret(services, editor, variable.clone(), key).await?;
    let noting = services.audit.change(move |db| {
        Box::pin(async move {
            sqlx::query(
                "REPLACE INTO key_origins (variable, origin)
             VALUES (?, ?)",
            )
            .bind(variable)
            .bind(origin)
            .execute(db)
            .await?;
            Ok(())
        })
    });
    noting.await.map(|()| reply)
}

/// `my-llm` and `my.llm` must not share one.
fn own_variable(provider: &str, saved: &Providers) -> String {
    let mut stem = format!(
        "ODINN_{}_",
        provider.to_uppercase().replace(['.', '-'], "_")
    );
    let others = saved.0.iter().filter(|other| other.name != provider);
    while others
        .clone()
        .any(|other| *other.api_key_env == format!("{stem}API_KEY"))
    {
        stem.push('_');
    }
    stem + "API_KEY"
}

async fn is_for_another_origin(services: &Services, provider: &Provider) -> Result<bool> {
    let is_foreign = sqlx::query_scalar(
        "SELECT EXISTS (SELECT 1 FROM key_origins WHERE variable = ? AND origin != ?)",
    );
    Ok(is_foreign
        .bind(&*provider.api_key_env)
        .bind(provider.origin())
        .fetch_one(&services.executor.readers)
        .await?)
}

fn take_key_from_url(change: &mut ProviderChange, saved: &Providers) -> Option<SecretString> {
    let mut url = Url::parse(change.base_url.as_deref()?.trim()).ok()?;
    let mut pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
    let is_key = |name: &str| name.eq_ignore_ascii_case("key") || Redactor::is_secret_field(name);
    let (parameter, key) = pairs.remove(pairs.iter().position(|(name, _)| is_key(name))?);
    url.set_query(None);
    if !pairs.is_empty() {
        url.query_pairs_mut().extend_pairs(pairs);
    }
    change.base_url = Some(url.into());
    change.key_parameter = Some(parameter);
    change.api_key_env = Some(own_variable(&change.name, saved));
    Some(key.into())
}
