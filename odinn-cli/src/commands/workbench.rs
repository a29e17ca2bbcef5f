use clap::{Args, Subcommand};
use odinn_proto::{
    RunRequest, WorkbenchPlace, WorkbenchSetup,
    replies::{CommandOutput, News, TaskResult, outputs::CommandEnd},
};
use serde_json::json;

use super::sandbox::ImageChoice;
use crate::{
    daemon::Daemon,
    failure::{self, Result},
    input::{self, Workspace},
    output, terminal,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Workbench {
    /// Pin an image, allow workbench.run, and prove it with a trial command
    Setup(Setup),
    /// Say whether a model in a draft could run commands here, and what is missing
    Status(Workspace),
    /// Run a shell command as a model would, on a copy whose changes are not kept
    Run(Run),
    /// Empty the caches of dependencies and builds; no draft is lost
    Clean,
}

#[derive(Args)]
pub struct Setup {
    #[command(flatten)]
    image: ImageChoice,
    /// Your command that fetches dependencies, such as 'npm ci'; it runs with network
    #[arg(long, value_name = "CMD")]
    prepare: Option<String>,
    /// Use this image and command for this folder only
    #[arg(long)]
    here: bool,
    /// Do not ask
    #[arg(short, long, alias = "confirm-impact")]
    yes: bool,
}

#[derive(Args)]
pub struct Run {
    /// In quotes, such as 'make test'; its output goes to stderr as it comes
    command: String,
    /// Give it network
    #[arg(long)]
    network: bool,
    /// How long it may take [default: workbench.timeoutMs]
    #[arg(long, value_name = "N")]
    timeout_ms: Option<u64>,
    #[command(flatten)]
    workspace: Workspace,
}

impl Workbench {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self {
            Self::Setup(setup) => setup.run(daemon).await,
            Self::Status(workspace) => {
                let place = WorkbenchPlace {
                    workspace: workspace.path()?,
                };
                output::document(daemon.effects().await?.workbench_status(place).await?)
            }
            Self::Run(command) => command.run(daemon).await,
            Self::Clean => output::document(
                daemon
                    .client()
                    .await?
                    .call(input::call("workbench.clean", json!({})))
                    .await?,
            ),
        }
    }
}

impl Setup {
    async fn run(self, daemon: &Daemon) -> Result {
        let mut effects = daemon.effects().await?;
        let found = self.image.pin(&mut effects).await?;
        if let Some(script) = &self.prepare {
            failure::tell(format_args!(
                "Prepare, with network, on your own files only: {script}"
            ));
        }
        if !self.yes {
            terminal::confirm(
                "Let a model run commands on its drafts there, without network and without asking?",
            )?;
        }
        let setup = WorkbenchSetup {
            socket: found.socket,
            image: found.image,
            prepare: self.prepare,
            workspace: self
                .here
                .then(|| input::absolute(".".as_ref()))
                .transpose()?,
        };
        output::document(effects.enable_workbench(setup).await?)
    }
}

impl Run {
    async fn run(self, daemon: &Daemon) -> Result {
        let command =
            json!({"command": self.command, "network": self.network, "timeoutMs": self.timeout_ms});
        let request = RunRequest {
            workspace: self.workspace.path()?,
            ..input::call("workbench.run", command)
        };
        let mut happenings = daemon.assistant().await?.watch(request).await?.into_inner();
        let mut printed = terminal::Lines::default();
        while let Some(happening) = happenings.message().await? {
            match News::read(&happening.event, &happening.json)? {
                Some(News::Output(CommandOutput { output, .. })) => printed.add(&output),
                None if happening.event == News::RESULT => {
                    printed.finish();
                    let ended = serde_json::from_str::<TaskResult<CommandEnd>>(&happening.json);
                    let has_failed = ended.is_ok_and(|ran| {
                        ran.output.exit_code != Some(0) || ran.output.stopped_by.is_some()
                    });
                    return output::report(happening.json.as_bytes(), has_failed);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
