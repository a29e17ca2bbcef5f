//! Finding the daemon, starting it when there is none, and waiting for it to end.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use odinn_proto::assistant_client::AssistantClient;
use odinn_proto::effects_client::EffectsClient;
use odinn_proto::work_client::WorkClient;
use odinn_proto::{Client, Connection, EXIT_STATE_IN_USE, StatePaths, StopRequest, Stopping};
use tonic::transport::Channel;

use crate::failure::{Failure, Result};
use crate::output;

/// For a daemon that holds the state folder to begin answering, or to let go of it.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(10);

pub struct Daemon {
    pub state: StatePaths,
}

impl Daemon {
    pub fn at(state: StatePaths) -> Self {
        Self { state }
    }

    /// `None` if no daemon is running.
    async fn find(&self) -> Result<Option<Connection>> {
        odinn_proto::connect(&self.state).await.map_err(|error| {
            let cause = format_args!("cannot use the state folder {}: {error}", self.state.root().display());
            Failure::new(cause, "Name a folder of your own with --state.")
        })
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(self.connect().await?.control())
    }

    pub async fn work(&self) -> Result<WorkClient<Channel>> {
        Ok(self.connect().await?.work())
    }

    pub async fn assistant(&self) -> Result<AssistantClient<Channel>> {
        Ok(self.connect().await?.assistant())
    }

    pub async fn effects(&self) -> Result<EffectsClient<Channel>> {
        Ok(self.connect().await?.effects())
    }

    /// Starts a daemon if need be. Of several that race to start, the state lock lets one live.
    async fn connect(&self) -> Result<Connection> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(client) = self.find().await? {
                return Ok(client);
            }
            if self.is_locked() {
                self.wait_a_moment(deadline, "does not answer").await?;
            } else if Instant::now() < deadline {
                self.start()?;
            } else {
                return Err(Failure::new("the daemon ends as soon as it starts", "See `odinn logs`."));
            }
        }
    }

    /// Returns once the daemon has ended. `None` if none was running.
    pub async fn stop(&self, request: StopRequest) -> Result<Option<Stopping>> {
        let Some(mut client) = self.find().await?.map(Connection::control) else { return Ok(None) };
        let stopping = client.stop(request).await?.into_inner();
        drop(client);
        let deadline = Instant::now() + PATIENCE;
        // A socket that answers again belongs to a successor.
        while self.is_locked() {
            self.wait_a_moment(deadline, "has not stopped").await?;
            if self.find().await?.is_some() {
                break;
            }
        }
        Ok(Some(stopping))
    }

    /// The `odinnd` beside this program, for this state folder.
    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?.canonicalize()?.with_file_name("odinnd"));
        command.arg("--state").arg(self.state.root());
        Ok(command)
    }

    /// Runs `odinnd` for a check that needs no daemon, and prints its report.
    pub fn check_alone(&self, flags: &[&OsStr]) -> Result {
        let mut command = self.command()?;
        let ran = command.args(flags).output().map_err(|error| cannot_run(&command, &error))?;
        if ran.stdout.is_empty() {
            return Err(relay("", &String::from_utf8_lossy(&ran.stderr)));
        }
        output::report(ran.stdout.trim_ascii_end(), !ran.status.success())
    }

    fn start(&self) -> Result {
        let mut command = self.command()?;
        command.arg("--on-demand").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| cannot_run(&command, &error))?;
        // The daemon closes its stderr once it serves, so anything there is why it did not.
        let mut complaint = String::new();
        child.stderr.take().map(|mut stderr| stderr.read_to_string(&mut complaint)).transpose()?;
        if complaint.is_empty() || child.wait()?.code() == Some(EXIT_STATE_IN_USE.into()) {
            return Ok(());
        }
        Err(relay("the daemon cannot start: ", &complaint))
    }

    fn is_locked(&self) -> bool {
        File::open(self.state.lock()).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    async fn wait_a_moment(&self, deadline: Instant, otherwise: &str) -> Result {
        if Instant::now() > deadline {
            let cause = format_args!("the daemon that holds {} {otherwise}", self.state.root().display());
            return Err(Failure::new(cause, "See `odinn logs`, and end the odinnd process if it is stuck."));
        }
        tokio::time::sleep(RETRY).await;
        Ok(())
    }
}

pub fn cannot_run(command: &Command, error: &io::Error) -> Failure {
    let cause = format_args!("cannot run {}: {error}", command.get_program().display());
    Failure::new(cause, "Keep odinn and odinnd in the same folder.")
}

/// What `odinnd` said, with its cause and its next step.
fn relay(preamble: &str, complaint: &str) -> Failure {
    Failure::Error {
        cause: format!("{preamble}{}", complaint.trim_end().trim_start_matches("odinnd: ")),
        next_action: None,
    }
}
