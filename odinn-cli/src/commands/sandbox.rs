use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{
    Document, Empty, ImageRequest, Reconciliation, SandboxSetup, effects_client::EffectsClient,
};
use tonic::{Response, transport::Channel};

use crate::{
    daemon::Daemon,
    failure::{self, Result},
    input, output, terminal,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Sandbox {
    /// Pin an image, allow process.exec, and prove it with a trial command
    Setup(Setup),
    /// Say whether a command would run, and what is missing
    Status,
    /// Remove the containers that may have been left, and end the quarantine
    Reconcile {
        /// Also give up on those whose engine does not answer
        #[arg(long)]
        forget: bool,
    },
}

#[derive(Args)]
pub struct Setup {
    #[command(flatten)]
    image: ImageChoice,
    /// A program in the image that succeeds without arguments
    #[arg(long, value_name = "PROGRAM", default_value = "true")]
    trial: String,
    /// Do not ask
    #[arg(short, long, alias = "confirm-impact")]
    yes: bool,
}

#[derive(Args)]
pub struct ImageChoice {
    /// The image that commands run in, such as debian:13-slim
    #[arg(long, value_name = "NAME")]
    image: String,
    /// Have the engine fetch it first
    #[arg(long)]
    pull: bool,
    /// The engine's socket [default: the configured one, else $DOCKER_HOST, else a usual one]
    #[arg(long, value_name = "PATH")]
    socket: Option<String>,
}

impl Sandbox {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut effects = daemon.effects().await?;
        output::document(match self {
            Self::Setup(setup) => setup.run(effects).await?,
            Self::Status => effects.sandbox_status(Empty {}).await?,
            Self::Reconcile { forget } => {
                effects.reconcile_sandbox(Reconciliation { forget }).await?
            }
        })
    }
}

impl ImageChoice {
    /// Has the engine find it, and says what that came to.
    pub async fn pin(self, effects: &mut EffectsClient<Channel>) -> Result<SandboxSetup> {
        let socket = self
            .socket
            .map(|socket| input::absolute(&PathBuf::from(socket.trim_start_matches("unix://"))));
        let docker_host = std::env::var("DOCKER_HOST").ok();
        let request = ImageRequest {
            name: self.image,
            pull: self.pull,
            socket: socket.transpose()?,
            docker_host,
        };
        let mut reports = effects.pin_image(request).await?.into_inner();
        let bar = terminal::download_bar();
        let mut found = SandboxSetup::default();
        while let Some(progress) = reports.message().await? {
            match progress.found {
                Some(pinned) => found = pinned,
                None => {
                    bar.set_length(progress.total);
                    bar.set_position(progress.done);
                }
            }
        }
        bar.finish_and_clear();
        failure::tell(format_args!(
            "Engine: {}\nImage:  {}",
            found.socket, found.image
        ));
        Ok(found)
    }
}

impl Setup {
    async fn run(self, mut effects: EffectsClient<Channel>) -> Result<Response<Document>> {
        let found = self.image.pin(&mut effects).await?;
        if !self.yes {
            terminal::confirm(
                "Let process.exec run programs there? Each one will still wait for your approval.",
            )?;
        }
        Ok(effects
            .enable_sandbox(SandboxSetup {
                trial: self.trial,
                ..found
            })
            .await?)
    }
}
