//! Running a program in the sandbox. Neither the command nor its output goes on the record.

use std::sync::Arc;

use odinn_core::{
    config::Settings,
    error::{Error, Result},
    json::{self, Object},
};
use odinn_domains::sandbox::{Command, CommandContext, Finished, Sandbox, SandboxSection};
use odinn_engine::{
    gate::{Arguments, Capability, Declaration, Safety},
    runs::{
        Assessed, Assessment, Call, Explanation, Keep, Offer, Projection,
        Rule::{Count, Digest, Known},
        Tool,
    },
};
use serde_json::json;

use super::Domains;

/// What a job allows beyond its command's time: for copying the workspace, and for the engine.
const OVERHEAD_MILLISECONDS: u32 = 30_000;

const RECORD: Projection = Projection {
    input: Keep::AllBut(&[
        Known(&["cwd", "timeoutMs", "maxOutputBytes"]),
        Digest("command"),
        Digest("args"),
        Count("args", "argsCount"),
    ]),
    output: Keep::AllBut(&[
        Digest("command"),
        Digest("args"),
        Count("args", "argsCount"),
        Digest("stdout"),
        Digest("stderr"),
    ]),
    drops_content: true,
};

pub fn tools(Domains { sandbox, .. }: &Domains) -> Vec<Tool> {
    let description = "Runs a program, without a shell, on a read-only copy of the workspace and \
                       with no network.";
    let declaration =
        Declaration::reading("process.exec", description, &[Capability::PROCESS_EXECUTE]);
    let declaration = Declaration {
        safety: Safety::PROCESS,
        only_as_job: true,
        arguments: Arguments::paths(&["cwd"]).with_command(&["command", "args"]),
        ..declaration.or_legacy("process.exec")
    };
    vec![
        Tool::acting(declaration, RECORD, sandbox, exec)
            .explained(sandbox, explain)
            .patient(patience)
            .offered(Offer::of(&["command", "args", "cwd"]).viewed_by(super::views::process)),
    ]
}

async fn exec(sandbox: Arc<Sandbox>, call: Call, command: Command) -> Result<Assessed<Finished>> {
    let Call {
        id,
        site,
        settings,
        intent,
        cancel,
        approved,
        ..
    } = call;
    let section = settings.get::<SandboxSection>();
    let limits = command.limits(section)?;
    if approved != Some(json::to_string(&limits)) {
        return Err(Error::invalid(
            "the sandbox's limits have changed since approval was asked for",
        )
        .hint("Submit the command again."));
    }
    let finished = sandbox
        .exec(
            section,
            CommandContext {
                run_id: id.to_string(),
                site,
                intent,
                cancel,
            },
            command,
            limits,
        )
        .await?;
    Ok(Assessed {
        assessment: Assessment::of_command(finished.exit_code),
        output: finished,
    })
}

async fn explain(sandbox: Arc<Sandbox>, call: Call, command: Command) -> Result<Explanation> {
    let section = call.settings.get::<SandboxSection>();
    let limits = command.limits(section)?;
    let cwd = command.cwd.clone();
    call.site
        .work(move |workspace| workspace.require_folder(&cwd))
        .await?;
    let digest = hex::encode(&call.key.sign("digest", &[command.command.as_bytes()])[..8]);
    let effect = json!({
        "cwd": command.cwd,
        "argsCount": command.args.len(),
        "commandDigest": digest,
        "limits": limits,
    });
    let unready = sandbox.check(section).await.err();
    Ok(Explanation {
        summary: format!("run {command}"),
        binding: Some(json::to_string(&limits)),
        warning: unready
            .map(|problem| format!("This will fail: {problem}. {}", problem.next_action())),
        effect: json::to_object(&effect),
        ..Explanation::default()
    })
}

/// Input that is not valid fails when it runs, so any time will do for it.
fn patience(settings: &Settings, input: &Object) -> Option<u32> {
    Some(
        json::decode::<Command>(input)
            .ok()?
            .limits(settings.get())
            .ok()?
            .timeout_ms as u32
            + OVERHEAD_MILLISECONDS,
    )
}
