//! Finding out whether one assertion holds.

use std::{path::PathBuf, process::Stdio, time::Duration};

use odinn_core::{
    error::{Error, Kind, Result},
    json::Object,
    net::{self, FetchRules, Private},
};
use odinn_domains::files::workspace::WorkspacePath;
use odinn_engine::{
    gate::{Capability, Policy},
    runs::Call,
};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{
    ProofSection,
    contract::{Check, Command, File, Git, Http, MAX_CONTENT_BYTES, Matcher, Method, Timeout},
};

/// All that a command is given of the daemon's environment.
const VARIABLES: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];

/// What was found, and the first way in which it is not what was expected.
#[derive(Default)]
pub struct Finding {
    pub actual: Object,
    pub fault: Option<String>,
}

impl Finding {
    fn compare(&mut self, name: &str, expected: impl Into<Value>, found: impl Into<Value>) {
        let expected = expected.into();
        let found = found.into();
        if expected != found {
            self.fault
                .get_or_insert(format!("{name} is {found}, not {expected}"));
        }
        self.actual.insert(name.into(), found);
    }

    /// Content past the cap matches nothing, since what was cut might have changed the answer.
    fn read(&mut self, call: &Call, name: &str, matcher: Option<&Matcher>, content: &[u8]) {
        let text = String::from_utf8_lossy(content);
        let fault = matcher.and_then(|matcher| match content.len() > MAX_CONTENT_BYTES {
            true => Some(format!("{name} is over {MAX_CONTENT_BYTES} bytes")),
            false => (!matcher.accepts(&text)).then(|| format!("{name} does not match")),
        });
        self.fault = self.fault.take().or(fault);
        let shown = match call.settings.get::<ProofSection>().include_raw_evidence {
            true => call.executor.secrets.redactor().redact(&text).into(),
            false => json!({"retained": false, "bytes": content.len().min(MAX_CONTENT_BYTES)}),
        };
        self.actual.insert(name.into(), shown);
    }
}

pub async fn run(call: &Call, check: Check) -> Result<Finding> {
    match check {
        Check::Command(command) => within(command.timeout_ms, execute(call, command)).await,
        Check::Http(http) => within(http.timeout_ms, request(call, http)).await,
        Check::File(file) => read(call, file).await,
        Check::Git(git) => status(call, git).await,
    }
}

async fn within(
    timeout: Timeout,
    checking: impl Future<Output = Result<Finding>>,
) -> Result<Finding> {
    let late = |_| {
        Error::new(
            Kind::Timeout,
            format!("it took more than {} ms", timeout.get()),
        )
    };
    tokio::time::timeout(Duration::from_millis(timeout.get() as u64), checking)
        .await
        .map_err(late)?
}

async fn folder(call: &Call, path: WorkspacePath) -> Result<PathBuf> {
    call.site
        .work(move |workspace| {
            workspace
                .require_folder(&path)
                .map(|_| workspace.path().join(path.as_str()))
        })
        .await
}

/// Dropping it kills all that is left of a command.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0
            .map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

async fn execute(
    call: &Call,
    Command {
        command,
        cwd,
        expect,
        ..
    }: Command,
) -> Result<Finding> {
    if !call
        .settings
        .get::<ProofSection>()
        .allowed_commands
        .contains(&command)
    {
        return Err(Error::invalid(
            "the command is not in proof.allowedCommands, so it was not run",
        ));
    }
    let failed = |error| Error::invalid("the command cannot be run").about(error);
    let mut process = tokio::process::Command::new(&command[0]);
    process
        .args(&command[1..])
        .current_dir(folder(call, cwd).await?)
        .process_group(0)
        .env_clear();
    process.envs(
        VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    let mut child = process
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(failed)?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let ending = async {
        // What it leaves running would hold its pipes open.
        let _group = group;
        child.wait().await
    };
    let (exit, stdout, stderr) =
        tokio::try_join!(ending, capture(stdout), capture(stderr)).map_err(failed)?;
    let mut finding = Finding::default();
    finding.compare("exitCode", expect.exit_code, exit.code());
    finding.read(call, "stdout", expect.stdout.as_ref(), &stdout);
    finding.read(call, "stderr", expect.stderr.as_ref(), &stderr);
    Ok(finding)
}

/// Keeps one byte more than the cap, and lets the rest run off.
async fn capture(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe)
            .take(MAX_CONTENT_BYTES as u64 + 1)
            .read_to_end(&mut kept)
            .await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(kept)
}

async fn request(
    call: &Call,
    Http {
        url,
        method,
        expect,
        ..
    }: Http,
) -> Result<Finding> {
    if !call
        .settings
        .get::<Policy>()
        .general_capabilities()
        .contains(Capability::NETWORK_ACCESS)
    {
        return Err(Error::invalid("policy does not grant network.access"));
    }
    let rules = FetchRules {
        method: if matches!(method, Method::Head) {
            reqwest::Method::HEAD
        } else {
            reqwest::Method::GET
        },
        private: Private::Any,
        admits: Some(&|_| Ok(())),
        max_bytes: MAX_CONTENT_BYTES as u64,
        ..FetchRules::default()
    };
    let reply = net::Outbound::system().fetch(url.0, &rules).await?;
    let mut finding = Finding::default();
    finding.compare("status", expect.status.get(), reply.status.as_u16());
    finding.read(call, "body", expect.body.as_ref(), &reply.body);
    Ok(finding)
}

async fn read(call: &Call, File { path, expect }: File) -> Result<Finding> {
    let found = call
        .site
        .work(move |workspace| workspace.start_of(&path, MAX_CONTENT_BYTES + 1))
        .await?;
    let mut finding = Finding::default();
    finding.compare("exists", expect.exists, found.is_some());
    if let Some((matcher, content)) = expect.content.zip(found) {
        finding.read(call, "content", Some(&matcher), &content);
    }
    Ok(finding)
}

async fn status(call: &Call, Git { cwd, expect }: Git) -> Result<Finding> {
    let place = folder(call, cwd.clone()).await?;
    let mut attempt = call.side_call("git.status", Object::new());
    if place.join(".git").exists() {
        attempt.request.caller.workspace = Some(place);
    } else {
        attempt
            .request
            .input
            .insert("path".into(), cwd.as_str().into());
    }
    let status = call.executor.attempt(attempt).await?.into_result()?.output;
    let mut finding = Finding::default();
    finding.compare("clean", expect.clean, status["entryCount"] == 0);
    Ok(finding)
}
