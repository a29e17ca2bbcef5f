use std::{
    io::{self, IsTerminal},
    path::Path,
};

use clap::Args;
use odinn_proto::{Folder, ModelSettings, RunRequest};
use serde_json::json;

use super::providers::ModelTerms;
use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input::{self, List, Workspace},
    keyboard::Keyboard,
    output, terminal,
    turn::Turn,
};

const MAX_PIPED_BYTES: usize = 2 << 20;

#[derive(Args)]
pub struct Ask {
    /// The question; piped input is attached to it
    #[arg(value_name = "WORDS")]
    words: Vec<String>,
    /// Print the run's result as JSON, without waiting for an approval
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    setting: Setting,
}

/// What `ask` and `chat` have in common.
#[derive(Args)]
pub struct Setting {
    /// The model [default: defaultModel in the configuration]
    #[arg(long, value_name = "PROVIDER:MODEL")]
    pub model: Option<String>,
    /// Go on with this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Go on with the session that was last used in this folder
    #[arg(short, long, conflicts_with = "session")]
    r#continue: bool,
    /// Offer the model these tools alone
    #[arg(long, value_name = "A,B")]
    tools: Option<List>,
    /// The most calls of the model for one answer [default: 25]
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    #[command(flatten)]
    terms: ModelTerms,
    #[command(flatten)]
    pub workspace: Workspace,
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

    pub fn request(&self, prompt: &str, attachment: Option<&str>) -> Result<RunRequest> {
        let Self {
            model,
            session,
            tools,
            max_turns,
            terms,
            workspace,
            ..
        } = self;
        let ModelSettings {
            reasoning_effort,
            max_tokens,
        } = terms.settings();
        let task = json!({
            "prompt": prompt, "attachment": attachment, "model": model, "tools": tools, "maxTurns": max_turns,
            "sessionId": session, "converse": session.is_some(),
            "reasoningEffort": reasoning_effort, "maxTokens": max_tokens,
        });
        Ok(RunRequest {
            workspace: workspace.path()?,
            ..input::call("agent.run", task)
        })
    }
}

impl Ask {
    pub async fn run(mut self, daemon: &Daemon) -> Result {
        let piped = if io::stdin().is_terminal() {
            Vec::new()
        } else {
            input::read(Path::new("-"), MAX_PIPED_BYTES)?
        };
        let typed = self.words.join(" ");
        let piped = String::from_utf8_lossy(&piped);
        let (prompt, attachment) = match (
            typed.trim(),
            piped.trim_start_matches('\u{feff}').trim_end(),
        ) {
            ("", "") => {
                return Err(Failure::new(
                    "there is no question",
                    "Try `odinn ask \"What is in this folder?\"`.",
                ));
            }
            (typed, "") => (typed, None),
            // A pipe may carry anyone's words, so they never count as the user's own.
            ("", piped) => ("Respond to the attachment.", Some(piped)),
            (typed, piped) => (typed, Some(piped)),
        };
        self.setting.find_session(daemon).await?;
        let request = self.setting.request(prompt, attachment)?;
        if self.json {
            return output::document(daemon.client().await?.run(request).await?);
        }
        let mut keyboard = terminal::is_attended()
            .then(|| Keyboard::new(None))
            .transpose()?;
        Turn::new(daemon, keyboard.as_mut()).play(request).await
    }
}
