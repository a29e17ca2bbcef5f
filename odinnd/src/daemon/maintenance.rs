//! What `odinnd` does for a command without being the daemon.

use std::path::Path;

use odinn_core::{
    audit,
    audit::Audit,
    config,
    error::{Error, Result},
    json,
    net::ProxyVariables,
    secrets::{self, Redactor, Secrets},
    state::StateDir,
    store::{Database, offline},
};
use odinn_domains::outside::World;
use odinn_proto::{COMMIT, VERSION, chore::Chore};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::wiring;
use crate::admin::{
    lifecycle::{
        backup, entry, formats, migration, restore,
        status::{MINIMUM_APPLICATION_VERSION, Status},
        uninstall, update,
    },
    reports::{Finding, Postmortem},
};

/// The report, and whether its check passed.
pub async fn run(chore: Chore, state: &StateDir) -> Result<(Value, bool)> {
    let report = match chore {
        Chore::Doctor => return Ok((postmortem(state).await, false)),
        Chore::VerifyExport { file, public_key } => {
            return audit::check_export(&file, &public_key)
                .map(|check| (json::to_value(&check), check.valid));
        }
        Chore::Status => {
            return Status::of(state, check_config)
                .await
                .map(|status| (json::to_value(&status), status.ok));
        }
        Chore::Describe => json!({
            "name": "odinn", "distribution": "compiled", "version": VERSION, "commit": COMMIT,
            "stateSchemas": formats::target_versions(), "minimumApplicationVersionForTargetState": MINIMUM_APPLICATION_VERSION,
        }),
        Chore::ServiceWarnings => service_warnings(state).into(),
        Chore::PlanMigration => json::to_value(&migration::Plan::of(state).await),
        Chore::Backup { output } => json::to_value(&backup::on_request(state, output).await?),
        Chore::Restore { input } => restore::restore(state, &input, check_config).await?,
        Chore::CheckUpdate { prefix, source } => update::check(state, prefix, source).await?,
        Chore::Update {
            prefix,
            source,
            installs,
        } => json::to_value(&update::update(state, prefix, source, installs).await?),
        Chore::Rollback { prefix } => update::rollback(state, prefix).await?,
        Chore::Uninstall {
            prefix,
            remove_state,
        } => json::to_value(&uninstall::uninstall(state, prefix, remove_state).await?),
    };
    Ok((report, true))
}

fn service_warnings(state: &StateDir) -> Vec<String> {
    let document = Value::from(config::document_at(&state.config()).unwrap_or_default());
    let is_named = |name: &String| document.to_string().contains(&format!("\"{name}\""));
    let keys = secrets::only_in_environment(state)
        .into_iter()
        .filter(is_named);
    let keys = keys.map(|name| {
        format!(
            "only this shell has {name}, so the service will not. Run `printenv {name} | odinn \
             config secret set {name}`."
        )
    });
    let sandbox = &document["sandbox"];
    let lacks_engine = std::env::var_os("DOCKER_HOST").is_some()
        && sandbox["process"]["image"].is_string()
        && sandbox["backend"]["socket"].is_null();
    let engine = lacks_engine.then_some(
        "only this shell has DOCKER_HOST. Run `odinn sandbox setup` to save the engine's socket.",
    );
    let lacks_proxy =
        ProxyVariables::inherited().name_a_proxy() && document["network"]["proxy"].is_null();
    let proxy = lacks_proxy.then_some(
        "only this shell names a proxy. Run `odinn config set network.proxy URL` to save it.",
    );
    keys.chain([engine, proxy].into_iter().flatten().map(Into::into))
        .collect()
}

/// Tries each part by itself, so that one fault does not hide the next.
async fn postmortem(state: &StateDir) -> Value {
    let faults = find_faults(state).await.unwrap_or_else(|error| vec![error]);
    let findings = faults
        .iter()
        .map(|fault| Finding::of(fault, &Redactor::default()))
        .collect();
    json::to_value(&Postmortem::of(state, findings))
}

async fn find_faults(state: &StateDir) -> Result<Vec<Error>> {
    state.prepare()?;
    let _lock = state.try_lock()?.ok_or_else(|| {
        Error::conflict("a daemon holds the state folder, but does not answer")
            .hint("End the odinnd process.")
    })?;
    let _turn = entry::enter(state).await?;
    let faults = [
        Secrets::open(state).map_or_else(Some, |secrets| secrets.env_problem()),
        check_config(state).await.err(),
        open_audit(state).await.err(),
    ];
    Ok(faults.into_iter().flatten().collect())
}

async fn check_config(state: &StateDir) -> Result<()> {
    // Checking the policy takes the tools, and they take a database, which need not be the damaged
    // one.
    let scratch = Database::open(Path::new(":memory:")).await?;
    wiring::open_config(
        state,
        &wiring::tools(
            &wiring::domains(state, &scratch, World::system()),
            &Default::default(),
        )
        .into_iter()
        .collect(),
    )
    .map(drop)
}

async fn open_audit(state: &StateDir) -> Result<()> {
    // Opening an older one would migrate it without a backup.
    if (1..offline::known_format())
        .contains(&offline::stored_format(&state.database()).await.unwrap_or(0))
    {
        return Err(
            Error::conflict("the state has not been migrated").hint("`odinn logs` says why.")
        );
    }
    Audit::open(
        state,
        Database::open(&state.database()).await?,
        CancellationToken::new(),
    )
    .await
    .map(drop)
}
