use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use odinn_proto::{Chunk, Empty, Id, JsonText, McpAcceptance, McpAddition, McpAllowance, McpLogin};
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;

use super::lifecycle::open_browser;
use crate::{
    daemon::Daemon,
    failure::{Failure, Result, tell},
    input::{self, Workspace},
    output, terminal,
};

const ON_THE_HOST: &str = "a stdio server is a program that runs on this machine as you, outside the sandbox and outside policy. \
    It is started now, to read its tools, and later on first use.";

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Mcp {
    /// Offer Odinn's tools to an editor or a coding agent, over stdio
    Serve(Workspace),
    /// Add a server, and accept the tools that it has now
    Add(Add),
    /// Add the servers in a file with the usual "mcpServers"; those on stdio also get PATH and HOME
    Import {
        /// The JSON file, or - for stdin
        file: PathBuf,
    },
    /// List the servers and their tools
    List,
    /// Start a server, and show which of its tools have changed; fails if any has
    Test {
        /// The server's name
        name: String,
    },
    /// Accept the definitions that `test` shows as held
    Accept {
        /// The server's name
        name: String,
        /// Only this one of its tools
        #[arg(long)]
        tool: Option<String>,
    },
    /// Let tools that only read run unasked, even after a stranger's words
    Allow(Allow),
    /// Show what a server has lately printed on stderr
    Logs {
        /// The server's name
        name: String,
    },
    /// List the servers' prompts, which are commands in a chat
    Prompts,
    /// Sign in to a remote server, in a browser
    Login(Login),
    /// Forget a server's tokens
    Logout {
        /// The server's name
        name: String,
    },
    /// Remove a server, its sign-in and the grants of its tools
    Remove {
        /// The server's name
        name: String,
    },
}

#[derive(Args)]
pub struct Add {
    /// Its tools will be called mcp.<name>.<tool>
    name: String,
    /// The address of a streamable HTTP server
    #[arg(long, required_unless_present = "command", conflicts_with_all = ["command", "env"])]
    url: Option<String>,
    /// A header to send there; ${NAME} stands for a variable in the state folder's .env
    #[arg(long, value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// A variable for a stdio server, which gets no others; without a value, the one that it has
    /// here
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// How long it may take to start, and to answer a call [default: 60000]
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u32>,
    /// The program of a stdio server and its arguments, after --
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Args)]
pub struct Allow {
    /// The server's name
    name: String,
    /// All tools that the server marks as read-only, and not as reaching the outside world
    #[arg(long, required_unless_present_any = ["tool", "revoke"])]
    reads: bool,
    /// This tool, whatever the server says of it; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Have them ask again; alone, all of the server's
    #[arg(long)]
    revoke: bool,
    /// Accept that the server sees whatever a model puts in their arguments
    #[arg(long)]
    confirm_impact: bool,
}

#[derive(Args)]
pub struct Login {
    /// The server's name
    name: String,
    /// For a service that registers no client by itself: the id that it gave you
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The variable in the state folder's .env that holds that client's secret
    #[arg(long, value_name = "NAME", requires = "client_id")]
    client_secret_env: Option<String>,
    /// The browser comes back to http://127.0.0.1:PORT/callback [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// A scope to ask for, besides those that the server names; may be repeated
    #[arg(long, value_name = "NAME")]
    scope: Vec<String>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
}

impl Login {
    async fn run(self, daemon: &Daemon) -> Result {
        let terms = json!({
            "clientId": self.client_id,
            "clientSecretEnv": self.client_secret_env.unwrap_or_default(),
            "port": self.port,
            "scopes": self.scope,
        });
        let login = McpLogin {
            server: self.name.clone(),
            terms: input::call("", terms).input,
        };
        let mut ecosystem = daemon.ecosystem().await?;
        let page: Value = output::read(&ecosystem.begin_mcp_login(login).await?)?;
        let url = page["url"].as_str().unwrap_or_default();
        tell(format_args!(
            "Sign in at this address, in a browser on this machine:\n{url}"
        ));
        if !self.no_open && terminal::is_attended() {
            open_browser(url);
        }
        output::document(ecosystem.await_mcp_login(Id { id: self.name }).await?)
    }
}

impl Add {
    fn into_file(self) -> Result<JsonText> {
        let variable = |given: &String| match given.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => std::env::var(given)
                .map(|value| (given.clone(), value.into()))
                .map_err(|_| {
                    Failure::new(
                        format_args!("the variable {given} is not set here"),
                        "Write it as --env NAME=VALUE.",
                    )
                }),
        };
        let header = |given: &String| {
            let (name, value) = given.split_once(':').ok_or_else(|| {
                Failure::new("a header has no colon", "Write it as 'Name: value'.")
            })?;
            Ok((name.trim().into(), value.trim().into()))
        };
        let server = json!({
            "command": self.command.first(), "args": self.command.get(1..).unwrap_or_default(), "url": self.url, "timeoutMs": self.timeout_ms,
            "env": self.env.iter().map(variable).collect::<Result<Map<_, Value>>>()?,
            "headers": self.header.iter().map(header).collect::<Result<Map<_, Value>>>()?,
        });
        Ok(JsonText {
            text: json!({"mcpServers": {self.name: server}})
                .to_string()
                .into(),
            origin: String::new(),
        })
    }
}

fn addition(file: JsonText, inherited: &[&str]) -> Result<McpAddition> {
    let variables = inherited
        .iter()
        .filter_map(|&name| Some((name.into(), std::env::var(name).ok()?)))
        .collect();
    let folder = input::absolute(Path::new("."))?;
    let search_path = std::env::var("PATH").unwrap_or_default();
    Ok(McpAddition {
        file: Some(file),
        folder,
        search_path,
        variables,
    })
}

impl Mcp {
    pub async fn run(self, daemon: &Daemon) -> Result {
        if matches!(self, Self::Add(Add { url: None, .. }) | Self::Import { .. }) {
            output::notices(&[ON_THE_HOST.into()]);
        }
        let mut ecosystem = daemon.ecosystem().await?;
        output::document(match self {
            Self::Serve(workspace) => return serve(daemon, &workspace).await,
            Self::Add(add) => {
                ecosystem
                    .add_mcp_servers(addition(add.into_file()?, &[])?)
                    .await?
            }
            Self::Import { file } => {
                ecosystem
                    .add_mcp_servers(addition(input::json_file(&file)?, &["PATH", "HOME"])?)
                    .await?
            }
            Self::List => ecosystem.list_mcp_servers(Empty {}).await?,
            Self::Test { name } => ecosystem.test_mcp_server(Id { id: name }).await?,
            Self::Accept { name, tool } => {
                ecosystem
                    .accept_mcp_tools(McpAcceptance { server: name, tool })
                    .await?
            }
            Self::Allow(Allow {
                name,
                reads,
                tool,
                revoke,
                confirm_impact,
            }) => {
                let allowance = McpAllowance {
                    server: name,
                    reads,
                    tools: tool,
                    revoke,
                    confirm_impact,
                };
                ecosystem.allow_mcp_tools(allowance).await?
            }
            Self::Logs { name } => ecosystem.read_mcp_log(Id { id: name }).await?,
            Self::Prompts => ecosystem.list_mcp_prompts(Empty {}).await?,
            Self::Login(login) => return login.run(daemon).await,
            Self::Logout { name } => ecosystem.end_mcp_login(Id { id: name }).await?,
            Self::Remove { name } => ecosystem.remove_mcp_server(Id { id: name }).await?,
        })
    }
}

/// Only carries bytes. The protocol is the daemon's.
async fn serve(daemon: &Daemon, workspace: &Workspace) -> Result {
    let (sender, chunks) = mpsc::channel(4);
    let (at_end, mut ended) = oneshot::channel();
    let first = Chunk {
        data: workspace.path()?.into(),
    };
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        let read = || {
            io::stdin()
                .read(&mut buffer)
                .ok()
                .filter(|&bytes| bytes > 0)
                .map(|bytes| Chunk {
                    data: buffer[..bytes].into(),
                })
        };
        [first]
            .into_iter()
            .chain(std::iter::from_fn(read))
            .try_for_each(|chunk| sender.blocking_send(chunk))
            .ok();
        at_end.send(()).ok();
    });
    let mut replies = daemon
        .ecosystem()
        .await?
        .serve_mcp(ReceiverStream::new(chunks))
        .await?
        .into_inner();
    while let Some(chunk) = replies.message().await? {
        let mut stdout = io::stdout().lock();
        stdout
            .write_all(&chunk.data)
            .and_then(|()| stdout.flush())?;
    }
    ended.try_recv().map_err(|_| {
        Failure::new(
            "the daemon has ended the MCP session",
            "Start this server again.",
        )
    })
}
