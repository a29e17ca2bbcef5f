//! What can be done with a state folder that no daemon will serve.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::wiring;
use crate::audit::Audit;
use crate::error::{Error, Result};
use crate::json;
use crate::reports::{Finding, Postmortem};
use crate::secrets::{Redactor, Secrets};
use crate::state::StateDir;
use crate::store::Database;

/// Tries each part by itself, so that one fault does not hide the next.
pub async fn postmortem(state: &StateDir) -> String {
    let faults = find_faults(state).await.unwrap_or_else(|error| vec![error]);
    let findings = faults.iter().map(|fault| Finding::of(fault, &Redactor::default())).collect();
    json::to_string(&Postmortem::of(state, findings))
}

async fn find_faults(state: &StateDir) -> Result<Vec<Error>> {
    state.prepare()?;
    let _lock = state.try_lock()?.ok_or_else(|| {
        Error::conflict("a daemon holds the state folder, but does not answer")
            .hint("End the odinnd process.")
    })?;
    // Checking the policy takes the tools, and they take a database, which need not be the damaged one.
    let scratch = Database::open(Path::new(":memory:")).await?;
    let faults = [
        Secrets::open(state).map_or_else(Some, |secrets| secrets.env_problem()),
        wiring::open_config(state, &wiring::tools(&wiring::domains(state, &scratch)).into_iter().collect())
            .err(),
        open_audit(state).await.err(),
    ];
    Ok(faults.into_iter().flatten().collect())
}

async fn open_audit(state: &StateDir) -> Result<()> {
    Audit::open(state, Database::open(&state.database()).await?, CancellationToken::new()).await.map(drop)
}
