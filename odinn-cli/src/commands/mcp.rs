use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use odinn_proto::{Chunk, Empty, Id, JsonText, McpAcceptance, McpAddition};
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input::{self, Workspace},
    output,
};

const ON_THE_HOST: &str = "a stdio server is a program that runs on this machine as you, outside the sandbox and outside policy. \
    It is started now, to read its tools, and later on first use.";

#[derive(Subcommand)]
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
    /// Remove a server, and the grants of its tools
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
