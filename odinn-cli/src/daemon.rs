//! Finding the daemon, starting it when there is none, and waiting for it to end.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Once,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use odinn_proto::{
    Client, Connection, EXIT_STATE_IN_USE, Empty, RunRequest, StatePaths, StopRequest, Stopping,
    Tenant, VERSION, assistant_client::AssistantClient, chore::Chore,
    ecosystem_client::EcosystemClient, effects_client::EffectsClient,
    modules_client::ModulesClient, replies::GatewayStatus, work_client::WorkClient,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tonic::transport::Channel;

use crate::{
    failure::{Failure, Result, tell},
    input, output,
    service::{Order, Service},
};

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
    pub async fn find(&self) -> Result<Option<Connection>> {
        odinn_proto::connect(&self.state).await.map_err(|error| {
            let cause = format_args!(
                "cannot use the state folder {}: {error}",
                self.state.root().display()
            );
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

    pub async fn modules(&self) -> Result<ModulesClient<Channel>> {
        Ok(self.connect().await?.modules())
    }

    pub async fn ecosystem(&self) -> Result<EcosystemClient<Channel>> {
        Ok(self.connect().await?.ecosystem())
    }

    pub async fn effects(&self) -> Result<EffectsClient<Channel>> {
        Ok(self.connect().await?.effects())
    }

    /// A tool's output, for a command that cannot go on without it.
    pub async fn call<T: DeserializeOwned>(
        &self,
        tool: &str,
        input: Value,
        workspace: String,
    ) -> Result<T> {
        let request = RunRequest {
            workspace,
            ..input::call(tool, input)
        };
        let reply = self.client().await?.call(request).await?;
        output::read_unless_pending(&reply)?.ok_or_else(|| {
            Failure::new(
                format_args!("{tool} waits for approval"),
                "See `odinn approvals`.",
            )
        })
    }

    /// Starts a daemon if need be. Of several that race to start, the state lock lets one live.
    async fn connect(&self) -> Result<Connection> {
        let deadline = Instant::now() + PATIENCE;
        let mut service = Service::installed(&self.state);
        loop {
            if let Some(client) = self.find().await? {
                self.compare_versions();
                return Ok(client);
            }
            if self.is_locked() {
                self.wait_a_moment(deadline, "does not answer").await?;
            } else if let Some(service) = service.take() {
                // If it fails, a daemon without a gateway still lets the cause be mended.
                if let Err(failure) = self.start_service(&service).await {
                    failure.report();
                }
            } else if Instant::now() < deadline {
                self.start()?;
            } else {
                return Err(Failure::new(
                    "the daemon ends as soon as it starts",
                    "See `odinn logs`.",
                ));
            }
        }
    }

    /// Returns once the daemon has ended. `None` if none was running.
    pub async fn stop(&self, request: StopRequest) -> Result<Option<Stopping>> {
        let Some(mut client) = self.find().await?.map(Connection::control) else {
            return Ok(None);
        };
        let stopping = client.stop(request).await?.into_inner();
        drop(client);
        let deadline = Instant::now() + PATIENCE;
        // A socket that answers again belongs to a successor.
        while self.is_locked() {
            self.wait_a_moment(deadline, "has not stopped").await?;
            if self.find().await?.is_some() {
                return Ok(Some(stopping));
            }
        }
        // Its manager may not have seen it end yet, and would then take a start for done.
        if let Some(service) = Service::installed(&self.state) {
            service.order(Order::Stop).ok();
        }
        Ok(Some(stopping))
    }

    /// The `odinnd` beside this program, for this state folder.
    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(
            std::env::current_exe()?
                .canonicalize()?
                .with_file_name("odinnd"),
        );
        command.arg("--state").arg(self.state.root());
        Ok(command)
    }

    /// The prefix that this program was installed in, if it was.
    pub fn prefix(&self) -> Result<Option<PathBuf>> {
        let own = std::env::current_exe()?.canonicalize()?;
        Ok(own
            .ancestors()
            .nth(3)
            .filter(|folder| folder.ends_with("versions"))
            .and_then(Path::parent)
            .map(Into::into))
    }

    /// A path to the daemon's program that stays right after an update.
    pub fn lasting_program(&self) -> Result<PathBuf> {
        Ok(self
            .prefix()?
            .map_or(self.command()?.get_program().into(), |prefix| {
                prefix.join("bin/odinnd")
            }))
    }

    /// Runs `odinnd` for something that needs no daemon, and gives its report.
    pub fn chore<T: DeserializeOwned>(&self, chore: &Chore) -> Result<T> {
        Ok(serde_json::from_slice(&self.run_chore(chore)?.stdout)?)
    }

    fn run_chore(&self, chore: &Chore) -> Result<Output> {
        let mut command = self.command()?;
        command
            .arg("--chore")
            .arg(serde_json::to_string(chore)?)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|error| cannot_run(&command, &error))?;
        let progress = child.stderr.take().map(|stderr| {
            std::thread::spawn(|| {
                BufReader::new(stderr)
                    .lines()
                    .map_while(io::Result::ok)
                    .for_each(|line| tell(line.replacen("odinnd: ", "odinn: ", 1)))
            })
        });
        let ran = child.wait_with_output()?;
        progress.map(JoinHandle::join);
        // Without a report, it has said why.
        if ran.stdout.is_empty() {
            Err(Failure::CheckFailed)
        } else {
            Ok(ran)
        }
    }

    pub fn print_chore(&self, chore: &Chore) -> Result {
        let ran = self.run_chore(chore)?;
        output::report(ran.stdout.trim_ascii_end(), !ran.status.success())
    }

    /// Returns once the service's daemon serves, which may be after one that was started on demand
    /// has left.
    pub async fn start_service(&self, service: &Service) -> Result {
        let logged = || std::fs::read_to_string(self.state.log()).unwrap_or_default();
        let before = logged().len();
        let deadline = Instant::now() + PATIENCE;
        let refusal = || {
            let said = |line: &str| {
                Some(
                    serde_json::from_str::<Value>(line).ok()?["message"]
                        .as_str()?
                        .strip_prefix("odinnd cannot start: ")?
                        .to_owned(),
                )
            };
            let cause = logged().get(before..)?.lines().find_map(said)?;
            Some(Failure::new(
                format_args!("the service cannot start: {cause}"),
                "Mend that and try again. `odinn service install` takes --port and --workspace.",
            ))
        };
        service
            .order(Order::Start)
            .map_err(|failure| refusal().unwrap_or(failure))?;
        while !self.is_serving_gateway().await? {
            refusal().map_or(Ok(()), Err)?;
            self.wait_a_moment(deadline, "has not started").await?;
        }
        Ok(())
    }

    pub async fn is_serving_gateway(&self) -> Result<bool> {
        let Some(daemon) = self.find().await? else {
            return Ok(false);
        };
        let Ok(status) = daemon.control().status(Empty {}).await else {
            return Ok(false);
        };
        Ok(output::read::<GatewayStatus>(&status)?.gateway.is_some())
    }

    fn compare_versions(&self) {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            let tenant = self.state.tenant();
            let Some(Tenant { version, program }) = tenant.filter(|it| it.version != VERSION) else {
                return;
            };
            let cure = match Service::installed(&self.state) {
                Some(_) => "service install",
                None => "restart",
            };
            let other = format!("{version} ({})", program.display());
            output::notices(&[format!(
                "this is version {VERSION}, but the daemon is {other}. `odinn {cure}` runs this one's."
            )]);
        });
    }

    fn start(&self) -> Result {
        let mut command = self.command()?;
        command
            .arg("--on-demand")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|error| cannot_run(&command, &error))?;
        // The daemon closes its stderr once it serves. Before that comes its progress, or why it
        // cannot.
        let lines = child
            .stderr
            .take()
            .into_iter()
            .flat_map(|stderr| BufReader::new(stderr).lines().map_while(io::Result::ok));
        let mut complaint = Vec::new();
        for line in lines {
            if complaint.is_empty() && !line.starts_with("odinnd: ") {
                tell(line)
            } else {
                complaint.push(line)
            }
        }
        if complaint.is_empty() || child.wait()?.code() == Some(EXIT_STATE_IN_USE.into()) {
            return Ok(());
        }
        let cause = format!(
            "the daemon cannot start: {}",
            complaint.join("\n").trim_start_matches("odinnd: ")
        );
        Err(Failure::Error {
            cause,
            next_action: None,
        })
    }

    fn is_locked(&self) -> bool {
        File::open(self.state.lock()).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    async fn wait_a_moment(&self, deadline: Instant, otherwise: &str) -> Result {
        if Instant::now() > deadline {
            let cause = format_args!(
                "the daemon that holds {} {otherwise}",
                self.state.root().display()
            );
            return Err(Failure::new(
                cause,
                "See `odinn logs`, and end the odinnd process if it is stuck.",
            ));
        }
        tokio::time::sleep(RETRY).await;
        Ok(())
    }
}

pub fn cannot_run(command: &Command, error: &io::Error) -> Failure {
    let cause = format_args!("cannot run {}: {error}", command.get_program().display());
    Failure::new(cause, "Keep odinn and odinnd in the same folder.")
}
