//! Setting the workbench up, and proving that it works.

use odinn_assistant::tools::workbench::RUN;
use odinn_core::{
    error::{Context, Error, Result},
    json::{self, Object},
};
use odinn_domains::{files::workspace, sandbox::PinnedImage};
use odinn_engine::{
    gate::{Capability, Policy},
    runs::{Caller, Request},
};
use odinn_proto::WorkbenchSetup;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Editor, edit, key::assign};
use crate::services::Services;

#[derive(Serialize)]
pub struct WorkbenchEnabled {
    ok: bool,
    socket: String,
    image: PinnedImage,
    prepare: Option<String>,
    /// The only one that it applies to.
    #[serde(skip_serializing_if = "Option::is_none")]
    workspace: Option<String>,
    /// What a first command gave.
    trial: Value,
}

/// Saves the setup, grants `workbench.run`, and runs a command as any is run.
pub async fn enable_workbench(
    services: &Services,
    editor: Editor,
    setup: WorkbenchSetup,
) -> Result<WorkbenchEnabled> {
    let WorkbenchSetup {
        socket,
        image,
        prepare,
        workspace,
    } = setup;
    let image =
        PinnedImage::try_from(image).map_err(|reason| Error::invalid_field("image", reason))?;
    let workspace = workspace
        .map(|path| workspace::real_folder(path.as_ref()))
        .transpose()?;
    let workspace = workspace.map(|path| path.to_string_lossy().into_owned());
    let prepare = prepare.filter(|script| !script.trim().is_empty());

    let terms = json::tidy(&json::to_object(
        &json!({"path": workspace, "image": image, "prepare": prepare}),
    ));
    let engine = json!(socket);
    let saving = edit(services, editor, move |before, document| {
        super::policy::refuse_stale(before)?;
        let policy = before.settings.get::<Policy>();
        for (key, value) in policy.with_general_grants(&[Capability::WORKBENCH_RUN.id()], true)? {
            assign(document, &format!("policy.{key}"), value)?;
        }
        assign(document, "sandbox.backend.socket", engine)?;
        put_terms(document, terms.into())
    });
    saving.await?;

    let trial = try_out(services, editor.actor, workspace.as_deref()).await;
    let trial =
        trial.map_err(|error| error.within("the settings are saved, but the trial failed"))?;
    Ok(WorkbenchEnabled {
        ok: true,
        socket,
        image,
        prepare,
        workspace,
        trial,
    })
}

fn put_terms(document: &mut Object, terms: Value) -> Result<()> {
    if terms["path"].is_null() {
        return ["image", "prepare"]
            .iter()
            .try_for_each(|key| assign(document, &format!("workbench.{key}"), terms[key].clone()));
    }
    let listed = document
        .get("workbench")
        .into_iter()
        .flat_map(|section| json::items(&section["workspaces"]));
    let mut workspaces: Vec<_> = listed
        .filter(|other| other["path"] != terms["path"])
        .cloned()
        .collect();
    workspaces.push(terms);
    assign(document, "workbench.workspaces", workspaces.into())
}

/// For a setup that applies everywhere, in an empty folder, which needs no preparing.
async fn try_out(
    services: &Services,
    actor: &'static str,
    workspace: Option<&str>,
) -> Result<Value> {
    let empty = tempfile::tempdir().context("make a folder for the trial")?;
    let caller = Caller {
        workspace: Some(workspace.map_or(empty.path().into(), Into::into)),
        ..Caller::named(actor).composed()
    };
    let input = json::to_object(&json!({"command": "sleep 0 && test -w ."}));
    let output = services
        .executor
        .run(Request::new(RUN, input, caller))
        .await?
        .output;
    if let Some(failure) = output["prepared"]["failure"].as_str() {
        return Err(Error::invalid("the prepare command failed")
            .about(failure)
            .hint("Correct it, and set up again."));
    }
    if output["exitCode"] != 0 {
        let hint = "The image needs `sh` and `sleep`, and the engine must be able to write to the state folder.";
        return Err(Error::invalid("a command cannot work there")
            .about(&output["output"])
            .hint(hint));
    }
    Ok(output)
}
