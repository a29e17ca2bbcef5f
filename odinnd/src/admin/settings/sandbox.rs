//! Setting the sandbox up, and proving that it works.

use odinn_core::{
    error::{Context, Error, Result},
    json,
};
use odinn_domains::sandbox::{Engine, PinnedImage};
use odinn_engine::{
    gate::{Capability, Policy},
    jobs::JobStatus,
    runs::{Caller, Request},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Editor, edit, key::assign};
use crate::services::Services;

#[derive(Serialize)]
pub struct SandboxEnabled {
    ok: bool,
    socket: String,
    image: PinnedImage,
    /// What the trial command gave.
    trial: Value,
}

/// Pins `name`, after pulling it if `pull` is given, which is told of the progress.
pub async fn pin_image(
    engine: &Engine,
    name: &str,
    pull: Option<impl Fn(u64, u64)>,
) -> Result<PinnedImage> {
    let mut image = engine.image(name).await?;
    if let Some(progress) = pull {
        engine.pull(name, progress).await?;
        image = engine.image(name).await?;
    }
    let absent = || {
        Error::invalid(format!("the engine does not have the image {name}"))
            .hint("Add --pull to fetch it.")
    };
    Ok(image.ok_or_else(absent)?.pinned)
}

/// Saves the socket and the image, grants `process.execute`, and runs `trial` as any command is
/// run.
pub async fn enable_sandbox(
    services: &Services,
    editor: Editor,
    socket: String,
    image: PinnedImage,
    trial: String,
) -> Result<SandboxEnabled> {
    let values = [
        ("backend.socket", json!(socket)),
        ("process.image", json!(image)),
        ("process.enabled", json!(true)),
    ];
    let saving = edit(services, editor, move |before, document| {
        super::policy::refuse_stale(before)?;
        let grants = before
            .settings
            .get::<Policy>()
            .with_general_grants(&[Capability::PROCESS_EXECUTE.id()], true)?;
        let grants = grants
            .into_iter()
            .map(|(key, value)| (format!("policy.{key}"), value));
        let mut changes =
            grants.chain(values.map(|(key, value)| (format!("sandbox.{key}"), value)));
        changes.try_for_each(|(key, value)| assign(document, &key, value))
    });
    saving.await?;
    let trial = try_out(services, editor.actor, trial).await;
    let trial =
        trial.map_err(|error| error.within("the settings are saved, but the trial failed"))?;
    Ok(SandboxEnabled {
        ok: true,
        socket,
        image,
        trial,
    })
}

/// The operator has confirmed the set-up, and so this command.
async fn try_out(services: &Services, actor: &'static str, command: String) -> Result<Value> {
    let jobs = &services.jobs;
    let empty = tempfile::tempdir().context("make a folder for the trial")?;
    let request = Request {
        id: None,
        tool: "process.exec".into(),
        input: json::to_object(&json!({"command": command})),
        caller: Caller {
            workspace: Some(empty.path().into()),
            ..Caller::named(actor).composed()
        },
        reason: Some("sandbox trial".into()),
    };
    let id = jobs.submit(request, None).await?.job.id;
    let job = jobs
        .wait_until(&id, |status| status == JobStatus::AwaitingApproval)
        .await?;
    let waiting = services
        .executor
        .pending_approvals()
        .await?
        .into_iter()
        .find(|approval| approval.run_id == id);
    let waiting = waiting.ok_or_else(|| Error::invalid(job.error.unwrap_or_default()))?;
    let output = jobs.approve(waiting.id, actor).await?.output;
    if output["exitCode"] != 0 {
        let hint = "Name a program that succeeds without arguments with --trial.";
        return Err(Error::invalid(format!(
            "{command} gave the exit code {}",
            output["exitCode"]
        ))
        .about(&output["stderr"])
        .hint(hint));
    }
    Ok(output)
}
