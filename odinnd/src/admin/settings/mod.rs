//! Reading and changing the configuration on somebody's behalf. Each change is audited.

pub mod accounts;
mod channels;
mod experimental;
mod folders;
mod graph_login;
mod integrations;
mod key;
mod policy;
mod provider_keys;
mod providers;
mod sandbox;
mod targets;
mod workbench;

use std::sync::Arc;

use odinn_core::{
    audit::{Event, EventType},
    config::{Edit, LoadedConfig},
    digest,
    error::{Error, Result},
    json::Object,
};
use odinn_domains::{
    files::workspace::Folders, outside::accounts::config::Accounts,
    sandbox::workbench::WorkbenchSection,
};
use odinn_engine::gate::Policy;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;

pub use self::{
    channels::change_channel,
    experimental::switch_feature,
    folders::{FolderList, add_folder, remove_folder},
    graph_login::sign_in_to_graph,
    integrations::{change_integration, describe_integrations},
    key::{get, set},
    policy::{Surface, allow_skills, enable_mcp, set_capability, set_security},
    provider_keys::{save_provider, save_with_key},
    providers::{
        ProviderChange, Trial, remove_provider, set_default_model, set_model_settings, set_secret,
    },
    sandbox::{enable_sandbox, pin_image},
    targets::{NewTarget, TargetList, add_target, remove_target},
    workbench::enable_workbench,
};
use crate::services::Services;

const MAX_RECORDED_KEYS: usize = 100;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SavedConfig {
    ok: bool,
    config: Object,
    /// 64 hex digits, which change only with the saved document.
    fingerprint: String,
    /// Some of the saved document is not in force.
    restart_required: bool,
    /// Why the file cannot be used, so that the last good settings are in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Replacement {
    config: Object,
    /// That of the document being replaced.
    fingerprint: String,
}

/// Who asks for a change.
#[derive(Clone, Copy)]
pub struct Editor {
    pub actor: &'static str,
    /// They have accepted that the change may widen what tools can reach.
    pub impact_confirmed: bool,
}

impl SavedConfig {
    pub fn of(services: &Services, config: &LoadedConfig) -> Self {
        Self {
            ok: true,
            config: config.saved.document.clone(),
            fingerprint: config.saved.fingerprint.clone(),
            problem: (config.problem.as_ref()).map(|it| services.secrets.redactor().describe(it)),
            restart_required: config.problem.is_some() || services.needs_restart(&config.settings),
        }
    }
}

pub async fn replace(services: &Services, editor: Editor, new: Replacement) -> Result<SavedConfig> {
    if !digest::is_bare(&new.fingerprint) {
        return Err(Error::invalid_field(
            "fingerprint",
            "expected the 64 hex digits that GET /config gives",
        ));
    }
    let saved = edit(services, editor, move |before, document| {
        if before.saved.fingerprint != new.fingerprint {
            return Err(
                Error::conflict("the configuration has changed since it was read")
                    .hint("Read it again, and apply the change to that."),
            );
        }
        *document = new.config;
        Ok(())
    });
    Ok(SavedConfig::of(services, &*saved.await?))
}

/// The event is committed before the file is written, so no change is ever in force unrecorded.
async fn edit(
    services: &Services,
    editor: Editor,
    change: impl FnOnce(&LoadedConfig, &mut Object) -> Result<()> + Send + 'static,
) -> Result<Arc<LoadedConfig>> {
    let config = services.config.clone();
    let audit = services.audit.clone();
    let redactor = services.secrets.redactor();
    let approve = move |edit: &Edit<'_>| {
        if !editor.impact_confirmed {
            refuse_widening(edit)?;
        }
        let keys = changed_keys("", &edit.before.saved.document, edit.document);
        let keys: Vec<_> = keys
            .iter()
            .take(MAX_RECORDED_KEYS)
            .map(|key| redactor.redact(key))
            .collect();
        let previous = &edit.before.saved.fingerprint;
        let data =
            json!({"keys": keys, "fingerprint": edit.fingerprint, "previousFingerprint": previous});
        Handle::current().block_on(audit.record(vec![Event::standalone(
            EventType::ConfigChanged,
            editor.actor,
            &data,
        )]))
    };
    let editing = async {
        let _unsettled = config.begin_change().await;
        tokio::task::spawn_blocking(move || config.edit(change, approve)).await?
    };
    // More jobs may be allowed to run now.
    services
        .executor
        .detach(editing)
        .await
        .inspect(|_| services.jobs.wake())
}

fn refuse_widening(edit: &Edit<'_>) -> Result<()> {
    let mut impacts = edit
        .settings
        .get::<Policy>()
        .security()
        .widenings(edit.before.settings.get::<Policy>().security());
    impacts.extend(integrations::widenings(
        &edit.before.saved.document,
        edit.document,
    ));
    let folders = edit
        .settings
        .get::<Folders>()
        .widenings(edit.before.settings.get());
    let scripts = edit
        .settings
        .get::<WorkbenchSection>()
        .widenings(edit.before.settings.get());
    let accounts = edit
        .settings
        .get::<Accounts>()
        .widenings(edit.before.settings.get());
    let impacts: Vec<_> = impacts
        .into_iter()
        .map(String::from)
        .chain(folders)
        .chain(scripts)
        .chain(accounts)
        .collect();
    if impacts.is_empty() {
        Ok(())
    } else {
        Err(unconfirmed(&impacts.join("; ")))
    }
}

pub(super) fn unconfirmed(impact: &str) -> Error {
    Error::invalid("nothing was saved, because after this change")
        .about(impact)
        .hint("Add --confirm-impact if that is what you want.")
}

/// The dotted names of the values that differ.
fn changed_keys(prefix: &str, old: &Object, new: &Object) -> Vec<String> {
    let keys = new
        .keys()
        .chain(old.keys().filter(|key| !new.contains_key(*key)));
    keys.flat_map(|key| match (old.get(key), new.get(key)) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            changed_keys(&format!("{prefix}{key}."), old, new)
        }
        (old, new) => Vec::from_iter((old != new).then(|| format!("{prefix}{key}"))),
    })
    .collect()
}
