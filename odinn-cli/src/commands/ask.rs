use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use clap::Args;
use odinn_proto::{Folder, ModelSettings, RunRequest};
use serde_json::json;

use super::providers::ModelTerms;
use crate::{
    attachments::Attachments,
    daemon::Daemon,
    failure::{Failure, Result},
    input::{self, List, Workspace},
    keyboard::Keyboard,
    output, terminal,
    turn::Turn,
};

#[derive(Args)]
pub struct Ask {
    /// The question; piped input is attached to it
    #[arg(value_name = "WORDS")]
    words: Vec<String>,
    /// Attach a text, PDF, DOCX, XLSX or picture; may be repeated
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// The run's result, without waiting for an approval.
    #[arg(from_global)]
    json: bool,
    #[command(flatten)]
    setting: Setting,
}

// What `ask` and `chat` have in common.
#[derive(Args)]
pub struct Setting {
    /// Go on with this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Go on with the last chat of this folder
    #[arg(short, long, conflicts_with = "session")]
    r#continue: bool,
    #[command(flatten)]
    pub terms: Terms,
    #[command(flatten)]
    pub workspace: Workspace,
}

// How a model is to work.
#[derive(Args)]
pub struct Terms {
    /// The model [default: defaultModel in the configuration]
    #[arg(long, value_name = "PROVIDER:MODEL")]
    pub model: Option<String>,
    /// Let the model work freely in a private copy, and review its changes once
    #[arg(long)]
    pub draft: bool,
    /// Offer the model these tools alone
    #[arg(long, value_name = "A,B")]
    tools: Option<List>,
    /// The most calls of the model for one answer [default: 25]
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    #[command(flatten)]
    of_model: ModelTerms,
}

pub enum Wish<'a> {
    Answer(&'a str, Attachments),
    /// Of the session so far.
    Summary,
}

impl Setting {
    pub async fn find_session(&mut self, daemon: &Daemon) -> Result {
        if self.r#continue {
            let latest = daemon
                .assistant()
                .await?
                .latest_session(Folder {
                    path: self.workspace.path()?,
                })
                .await?;
            let none = || {
                Failure::new(
                    "no session has been used in this folder",
                    "Start one with `odinn chat`.",
                )
            };
            self.session = Some(output::read::<Option<String>>(&latest)?.ok_or_else(none)?);
        }
        Ok(())
    }

    pub fn request(&self, wish: Wish<'_>) -> Result<RunRequest> {
        let workspace = self.workspace.path()?;
        Ok(self.terms.request(wish, self.session.as_deref(), workspace))
    }
}

impl Terms {
    pub fn request(&self, wish: Wish<'_>, session: Option<&str>, workspace: String) -> RunRequest {
        let ModelSettings {
            reasoning_effort,
            max_tokens,
        } = self.of_model.settings();
        let mut task = json!({
            "model": self.model,
            "tools": self.tools,
            "maxTurns": self.max_turns,
            "draft": self.draft.then_some(true),
            "sessionId": session,
            "converse": session.is_some(),
            "reasoningEffort": reasoning_effort,
            "maxTokens": max_tokens,
        });
        match wish {
            Wish::Answer(prompt, attachments) => {
                task["prompt"] = prompt.into();
                task["files"] = json!((!attachments.is_empty()).then_some(attachments));
            }
            Wish::Summary => task["compact"] = true.into(),
        }
        RunRequest {
            workspace,
            ..input::call("agent.run", task)
        }
    }
}

impl Ask {
    pub async fn run(mut self, daemon: &Daemon) -> Result {
        let mut attachments = Attachments::default();
        for path in &self.file {
            attachments.add_file(path)?;
        }
        if !io::stdin().is_terminal() {
            attachments.add_stdin()?;
        }
        let typed = self.words.join(" ");
        let prompt = match typed.trim() {
            "" if attachments.is_empty() => {
                return Err(Failure::new(
                    "there is no question",
                    "Try `odinn ask \"What is in this folder?\"`.",
                ));
            }
            // A pipe may carry anyone's words, so they never count as the user's own.
            "" => "Respond to the attachment.",
            typed => typed,
        };
        self.setting.find_session(daemon).await?;
        let request = self.setting.request(Wish::Answer(prompt, attachments))?;
        if self.json {
            return output::document(daemon.client().await?.run(request).await?);
        }
        let mut keyboard = terminal::is_attended()
            .then(|| Keyboard::new(None))
            .transpose()?;
        Turn::new(daemon, keyboard.as_mut()).play(request).await
    }
}
