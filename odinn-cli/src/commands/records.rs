//! Projects, sessions and goals. A command here serialises to the name and the input of its tool.

use clap::{Args, Subcommand, ValueEnum};
use odinn_proto::SessionExport;
use serde::Serialize;
use serde_json::json;

use crate::{
    daemon::Daemon,
    failure::Result,
    input::{self, List},
    output,
};

/// Runs the tool that `command` names, and prints its output.
pub async fn call(daemon: &Daemon, command: &impl Serialize) -> Result {
    let mut call = json!(command);
    let input = call["input"].take();
    let request = input::call(call["tool"].as_str().unwrap_or_default(), input);
    output::document(daemon.client().await?.call(request).await?)
}

// Commands that list when no subcommand is given.
#[derive(Args)]
pub struct Group<T: Subcommand> {
    #[command(flatten)]
    page: Page,

    #[command(subcommand)]
    command: Option<T>,
}

impl<T: Subcommand + Serialize> Group<T> {
    pub async fn call(self, daemon: &Daemon, listing_tool: &str) -> Result {
        match self.command {
            Some(command) => call(daemon, &command).await,
            None => call(daemon, &json!({"tool": listing_tool, "input": self.page})).await,
        }
    }
}

impl Group<Session> {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self.command {
            Some(Session::Export { session, format }) => {
                let request = SessionExport {
                    id: session,
                    markdown: format == Format::Markdown,
                };
                output::streamed(daemon.client().await?.export_session(request).await?).await
            }
            Some(Session::Tool(command)) => call(daemon, &command).await,
            None => {
                call(
                    daemon,
                    &SessionTool::List(InProject {
                        project_id: None,
                        page: self.page,
                    }),
                )
                .await
            }
        }
    }
}

#[derive(Args, Serialize)]
pub struct Page {
    /// How many to list, up to 200
    #[arg(long, value_name = "N")]
    limit: Option<u32>,

    /// The nextCursor of the page before
    #[arg(long)]
    cursor: Option<String>,
}

#[derive(Args, Serialize)]
pub struct Source {
    /// Where it comes from, for the record
    #[arg(long, default_value = "cli")]
    source: String,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InProject {
    /// Only those of this project
    #[arg(long = "project", value_name = "ID")]
    project_id: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    /// A project's id
    #[arg(long = "project", value_name = "ID")]
    project_id: Option<String>,

    /// A session's id
    #[arg(long = "session", value_name = "ID")]
    session_id: Option<String>,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OneSession {
    /// The session's id
    #[arg(long = "session", value_name = "ID")]
    session_id: String,
}

#[derive(Subcommand, Serialize)]
#[command(defer = true)]
#[serde(tag = "tool", content = "input", rename_all_fields = "camelCase")]
pub enum Project {
    /// List projects with their counts, oldest first
    #[serde(rename = "project.list")]
    List {
        /// Also list archived projects
        #[arg(long)]
        include_archived: bool,
        #[command(flatten)]
        #[serde(flatten)]
        page: Page,
    },
    /// Make a project
    #[serde(rename = "project.create")]
    Create {
        /// Its name
        #[arg(long)]
        name: String,
        /// An id of your choice
        #[arg(long)]
        id: Option<String>,
        /// What it is about
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        /// Up to 20 tags
        #[arg(long, value_name = "A,B")]
        tags: Option<List>,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
    /// Rename, describe, archive or reopen a project
    #[serde(rename = "project.update")]
    Update {
        /// The project's id
        #[arg(long = "project", value_name = "ID")]
        project_id: String,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        /// A new description
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        /// An archived project takes no new sessions or goals
        #[arg(long, value_parser = ["active", "archived"])]
        status: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Session {
    #[command(flatten)]
    Tool(SessionTool),
    /// Print a whole session as a file
    Export {
        /// The session's id
        #[arg(long, value_name = "ID")]
        session: String,
        /// The kind of file
        #[arg(long, default_value = "json")]
        format: Format,
    },
}

#[derive(Clone, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Subcommand, Serialize)]
#[command(defer = true)]
#[serde(tag = "tool", content = "input", rename_all_fields = "camelCase")]
pub enum SessionTool {
    /// List sessions, oldest first
    #[serde(rename = "session.list")]
    List(InProject),
    /// Make a session
    #[serde(rename = "session.create")]
    Create {
        /// Its title
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: Option<String>,
        /// The project to put it in
        #[arg(long = "project", value_name = "ID")]
        project_id: Option<String>,
        /// Up to 20 tags
        #[arg(long, value_name = "A,B")]
        tags: Option<List>,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
    /// Add a message to a session
    #[serde(rename = "session.message")]
    Message {
        #[command(flatten)]
        #[serde(flatten)]
        session: OneSession,
        /// What is said
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        content: String,
        /// Who says it
        #[arg(long, default_value = "user", value_parser = ["system", "user", "assistant", "tool", "note"])]
        role: String,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
    /// Print a session and its messages, oldest first
    #[serde(rename = "session.read")]
    Read {
        #[command(flatten)]
        #[serde(flatten)]
        session: OneSession,
        #[command(flatten)]
        #[serde(flatten)]
        page: Page,
    },
    /// Find the messages that hold all of some words, newest first
    #[serde(rename = "session.search")]
    Search {
        /// Plain text, with no operators
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        query: String,
        #[command(flatten)]
        #[serde(flatten)]
        scope: Scope,
        #[command(flatten)]
        #[serde(flatten)]
        page: Page,
    },
    /// Give a session a new title
    #[serde(rename = "session.rename")]
    Rename {
        #[command(flatten)]
        #[serde(flatten)]
        session: OneSession,
        /// The new title
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: String,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
    /// Move a session to another project
    #[serde(rename = "session.assign")]
    Assign {
        #[command(flatten)]
        #[serde(flatten)]
        session: OneSession,
        /// The project to move it to
        #[arg(long = "project", value_name = "ID")]
        project_id: String,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
    /// Erase a session, its messages and its summary
    #[serde(rename = "session.delete")]
    Delete {
        #[command(flatten)]
        #[serde(flatten)]
        session: OneSession,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
}

const GOAL_STATES: [&str; 5] = ["active", "completed", "blocked", "paused", "cancelled"];

#[derive(Subcommand, Serialize)]
#[command(defer = true)]
#[serde(tag = "tool", content = "input", rename_all_fields = "camelCase")]
pub enum Goal {
    /// List goals, oldest first
    #[serde(rename = "goal.list")]
    List {
        /// Only goals in this state
        #[arg(long, value_parser = GOAL_STATES)]
        status: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        scope: Scope,
        #[command(flatten)]
        #[serde(flatten)]
        page: Page,
    },
    /// Make a goal for a project or a session
    #[serde(rename = "goal.create")]
    Create {
        /// Its title
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: String,
        /// What it is about
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        /// Up to 20 tags
        #[arg(long, value_name = "A,B")]
        tags: Option<List>,
        #[command(flatten)]
        #[serde(flatten)]
        scope: Scope,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
    /// Change a goal, or add a note to it
    #[serde(rename = "goal.update")]
    Update {
        /// The goal's id
        #[arg(long = "goal", value_name = "ID")]
        goal_id: String,
        /// A new state
        #[arg(long, value_parser = GOAL_STATES)]
        status: Option<String>,
        /// A note to add
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
        /// A new title
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: Option<String>,
        /// A new description
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        source: Source,
    },
}
