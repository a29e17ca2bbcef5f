//! Running shell commands on a draft. Neither a command nor its output goes on the record.

use std::sync::Arc;

use futures_util::FutureExt;
use odinn_core::{
    audit::FinalWrite,
    config::Settings,
    error::{Error, Kind, Result},
    json::{self, Nothing, Object},
};
use odinn_domains::{
    drafts::{Cleaned, table},
    sandbox::workbench::{BenchContext, Ran, ShellCommand, Workbench, WorkbenchSection},
};
use odinn_engine::{
    gate::{Arguments, Capability, Declaration, Safety, Switch},
    runs::{
        Assessed, Assessment, Call, Explanation, Keep, Offer, Place, Projection,
        Rule::{Digest, Known},
        Tool,
    },
};
use odinn_proto::replies::{CommandOutput, DraftCommand, News};

use super::{Domains, skills};

pub const RUN: &str = "workbench.run";

const RECORD: Projection = Projection {
    input: Keep::AllBut(&[Known(&["timeoutMs", "network"]), Digest("command")]),
    output: Keep::Only(&["exitCode", "stoppedBy", "outputBytes", "durationMs"]),
    drops_content: true,
};

pub fn tools(Domains { workbench, .. }: &Domains) -> Vec<Tool> {
    let description = "Runs a shell command in the draft's folder, in a container without network.";
    let running = Declaration {
        safety: Safety::WORKBENCH,
        arguments: Arguments::NONE.with_command(&["command"]),
        switch: Switch {
            is_on: |settings| settings.get::<WorkbenchSection>().is_on(),
            hint: WorkbenchSection::HOW_TO_SET_UP,
        },
        ..Declaration::reading(RUN, description, &[Capability::WORKBENCH_RUN])
    };
    let offer = Offer::of(&["command", "timeoutMs", "network"])
        .hinting(&[("network", "Only to download something; the owner is asked")])
        .only(Place::InDraft)
        .everyday(7, "build, test or run something")
        .viewed_by(super::views::shell)
        .advised_by(advice);
    let description = "Empties the drafts' caches. No draft is lost.";
    let cleaning = Declaration {
        safety: Safety::WRITE,
        needs_operator: true,
        ..Declaration::reading(
            "workbench.clean",
            description,
            &[Capability::WORKSPACE_MUTATE],
        )
    };
    vec![
        Tool::acting(running, RECORD, workbench, run)
            .explained(workbench, |_, call, command| explain(call, command))
            .patient(patience)
            .offered(offer),
        Tool::acting(cleaning, Projection::WHOLE, workbench, |_, call, input| {
            clean(call, input)
        }),
    ]
}

async fn run(
    workbench: Arc<Workbench>,
    call: Call,
    command: ShellCommand,
) -> Result<Assessed<Ran>> {
    let executor = &call.executor;
    command.timeout_ms(call.settings.get())?;
    let draft = match &call.draft {
        Some(draft) => draft.clone(),
        None => executor.drafts.scratch(&executor.audit, &call.site).await?,
    };
    // Before it runs, so that the review lists it even if the daemon dies.
    let note = noting(&call, &command, None);
    call.intent
        .declare(|db| Box::pin(async move { note(db).await }))
        .await?;

    let tell = |output| {
        call.observer
            .tell(News::Output(CommandOutput {
                run_id: call.id.to_string(),
                output,
            }))
            .boxed()
    };
    let context = BenchContext {
        run_id: call.id.as_str(),
        draft: &draft,
        settings: &call.settings,
        audit: &executor.audit,
        cancel: &call.cancel,
        may_use_skills: call.may_use(skills::LOAD),
        tell: &tell,
    };
    let ran = workbench.run(&context, &command).await?;
    let note = noting(&call, &command, ran.exit_code);
    call.intent.write_with_outcome(move |db| note(db));
    Ok(Assessed {
        assessment: Assessment {
            quotes_untrusted: command.network,
            ..Assessment::of_command(ran.exit_code)
        },
        output: ran,
    })
}

/// Lists the command for its draft's review.
fn noting(call: &Call, command: &ShellCommand, exit_code: Option<i64>) -> FinalWrite {
    let entry = DraftCommand {
        command: command.command.to_string(),
        exit_code,
        network: command.network,
    };
    let parts = (
        call.key.clone(),
        call.caller.draft.clone(),
        call.id.to_string(),
        entry,
    );
    Arc::new(move |db| {
        let (key, draft_id, run_id, entry) = parts.clone();
        Box::pin(async move {
            match draft_id {
                Some(id) => table::note_command(db, &key, &id, &run_id, entry).await,
                None => Ok(()),
            }
        })
    })
}

async fn explain(call: Call, command: ShellCommand) -> Result<Explanation> {
    command.timeout_ms(call.settings.get())?;
    let danger = "With network, anything in the draft could leave this machine, and the command \
                  could reach other machines on your own network.";
    Ok(Explanation {
        summary: if command.network {
            "run a command with network"
        } else {
            "run a command on the workbench"
        }
        .into(),
        warning: command.network.then(|| danger.into()),
        is_harmless: !command.network,
        ..Explanation::default()
    })
}

/// No other command would fare better, unless the fault is in the input.
fn advice(error: &Error) -> Option<&'static str> {
    let is_out_of_order =
        matches!(error.kind, Kind::Invalid | Kind::Remote) && error.field.is_none();
    is_out_of_order
        .then_some("If the call was whole, go on without commands, and say what is untested.")
}

/// Dependencies may have to be fetched first, and a minute is for the copy and the engine.
fn patience(settings: &Settings, input: &Object) -> Option<u32> {
    let section = settings.get::<WorkbenchSection>();
    let own = json::decode::<ShellCommand>(input)
        .ok()?
        .timeout_ms(section)
        .ok()?;
    Some((own + section.timeout_ms.get()) as u32 + 60_000)
}

async fn clean(call: Call, _: Nothing) -> Result<Cleaned> {
    call.executor
        .drafts
        .clean(&call.executor.audit, &call.site)
        .await
}
