//! The models that a provider says it serves.

use std::{cmp::Reverse, time::Duration};

use odinn_core::{
    error::{Error, Kind, Result},
    json::items,
};
use reqwest::Method;
use serde_json::Value;

use super::{Client, Model, code, quirk::Quirk};

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 20;
/// An error has no room for the hundreds that a router offers.
const MAX_NAMED: usize = 15;

impl Client<'_> {
    pub async fn served_models(&self) -> Result<Vec<String>> {
        if self.provider.has(Quirk::Deployments) {
            return Err(Error::invalid("Azure does not list your deployments")
                .hint("Give a deployment's name, as the portal shows it, as the model."));
        }
        let late = |_| {
            self.late(
                format_args!("did not list its models in {PATIENCE:?}"),
                "Try again.",
            )
        };
        tokio::time::timeout(PATIENCE, self.list_pages())
            .await
            .map_err(late)?
    }

    async fn list_pages(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut url = self.provider.url(&["models"]);
        for _ in 0..MAX_PAGES {
            let page = self
                .document(Method::GET, url, self.provider.transport().0)
                .await?;
            names.extend(names_in(&page).map(|name| self.masked(name)));
            let Some(last) = page["last_id"]
                .as_str()
                .filter(|_| page["has_more"] == true)
            else {
                break;
            };
            url = self.provider.url(&["models"]);
            url.query_pairs_mut().append_pair("after_id", last);
        }
        Ok(names)
    }

    /// The error for a model that the provider does not list, if that is so. `words` are the
    /// provider's own.
    pub(super) async fn missing(&self, model: Model<'_>, words: &str) -> Option<Error> {
        let mut served = self.served_models().await.ok()?;
        // A withdrawn model can stay on the list for a while, so this cannot rule it out.
        served.retain(|name| name != model.name);
        if served.is_empty() {
            return None;
        }
        served.sort_by_key(|name| Reverse(likeness(name, model.name)));
        let provider = &self.provider.name;
        let unnamed = served.len().saturating_sub(MAX_NAMED);
        served.truncate(MAX_NAMED);
        let more = if unnamed > 0 {
            format!(" and {unnamed} more")
        } else {
            String::new()
        };
        let error = Error::new(
            Kind::Remote,
            format!("the provider {provider} does not serve {}", model.name),
        )
        .explained(format_args!(
            "it offers {}{more}. It says: {words}",
            served.join(", ")
        ))
        .hint(format!(
            "`odinn config provider models {provider}` lists them all. Choose with `odinn config \
             provider add {provider} --model NAME`."
        ));
        Some(error.coded(code::MODEL_DOWN))
    }
}

/// Together sends a bare list, and Gemini puts `models/` before names that it takes without.
fn names_in(page: &Value) -> impl Iterator<Item = &str> {
    let ids = items(page.get("data").unwrap_or(page)).filter_map(|model| model["id"].as_str());
    ids.map(|id| id.strip_prefix("models/").unwrap_or(id))
}

/// How many of their words two names share.
fn likeness(one: &str, other: &str) -> usize {
    let words =
        |name| str::split(name, |c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words(one)
        .filter(|word| words(other).any(|shared| shared == *word))
        .count()
}
