use std::path::PathBuf;

use clap::Subcommand;
use odinn_proto::{InputFile, replies::outputs::CandidateGroup};
use serde_json::json;

use super::Call;
use crate::{daemon::Daemon, failure::Result, input, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Counterfactual {
    /// Copy the current folder for each plan
    Run {
        /// The run that these are alternatives to
        #[arg(long, value_name = "ID")]
        source_run: String,
        /// The step at which they part from it
        #[arg(long, value_name = "STEP")]
        from: String,
        /// One to four plans, as JSON
        #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
        plan_file: Vec<PathBuf>,
        /// Also run them
        #[arg(long)]
        execute: bool,
    },
    /// Run each plan in its copy
    Execute {
        /// The group's id
        group: String,
    },
    /// Say how each plan did
    Compare {
        /// The group's id
        group: String,
    },
    /// Show one plan's changes, or make them here
    Select {
        /// The group's id
        group: String,
        /// The candidate's run id
        #[arg(long, value_name = "ID")]
        run: String,
        /// Make them; `odinn undo` takes them back
        #[arg(long)]
        apply: bool,
    },
}

impl Counterfactual {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let call = match self {
            Self::Run {
                source_run,
                from,
                plan_file,
                execute,
            } => {
                let mut call = Call::of(
                    "counterfactual.create",
                    json!({"sourceRunId": source_run, "sourceStepId": from}),
                )?;
                for path in plan_file {
                    call.0.files.push(InputFile {
                        field: "plans".into(),
                        in_list: true,
                        file: Some(input::json_file(&path)?),
                    });
                }
                let mut reply = call.send(daemon).await?;
                if execute
                    && let Some(mut group) = output::read_unless_pending::<CandidateGroup>(&reply)?
                {
                    let executing =
                        Call::of("counterfactual.execute", json!({"groupId": group.group_id}))?;
                    group.execution = Some(output::read(&executing.send(daemon).await?)?);
                    reply.get_mut().json = serde_json::to_string(&group)?;
                }
                return output::document(reply);
            }
            Self::Execute { group } => {
                Call::of("counterfactual.execute", json!({"groupId": group}))
            }
            Self::Compare { group } => {
                Call::of("counterfactual.compare", json!({"groupId": group}))
            }
            Self::Select { group, run, apply } => Call::of(
                "counterfactual.select",
                json!({"groupId": group, "runId": run, "apply": apply}),
            ),
        };
        call?.print(daemon).await
    }
}
