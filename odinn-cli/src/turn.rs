//! One answer as it comes: its text on stdout, and on stderr what the model does and asks for.

use std::io::{self, Write};

use odinn_proto::{Answers, RunRequest};
use serde_json::Value;
use tokio::signal::ctrl_c;

use crate::daemon::Daemon;
use crate::failure::{Failure, Result, printable, tell};
use crate::keyboard::{Keyboard, Typed};
use crate::output::{self, text};
use crate::terminal;

/// Those of a run's progress that the user must know of.
const NOTICED_STAGES: [&str; 3] = ["attachment-cut", "fallback", "text-withdrawn"];

pub struct Turn<'a> {
    daemon: &'a Daemon,
    /// Without one, approvals are answered elsewhere.
    keyboard: Option<&'a mut Keyboard>,
    is_mid_line: bool,
    /// The run's id, once it may have changed a file.
    pub changing_run: Option<String>,
}

impl<'a> Turn<'a> {
    pub fn new(daemon: &'a Daemon, keyboard: Option<&'a mut Keyboard>) -> Self {
        Self {
            daemon,
            keyboard,
            is_mid_line: false,
            changing_run: None,
        }
    }

    /// Ctrl-C closes the stream, which cancels the run.
    pub async fn play(&mut self, request: RunRequest) -> Result {
        let played = self.follow(request).await;
        self.end_line().and(played)
    }

    async fn follow(&mut self, request: RunRequest) -> Result {
        let mut happenings = self
            .daemon
            .assistant()
            .await?
            .watch(request)
            .await?
            .into_inner();
        while let Some(happening) = unless_interrupted(happenings.message()).await?? {
            let data: Value = serde_json::from_str(&happening.json).unwrap_or_default();
            match happening.event.as_str() {
                "delta" => self.write(text(&data["delta"]))?,
                "tool" => self.show_call(&data)?,
                "approval" => self.decide(&data).await?,
                "progress" if NOTICED_STAGES.contains(&text(&data["stage"])) => {
                    self.notice(text(&data["message"]))?
                }
                "progress" => self.end_line()?,
                "result" if data["pendingApproval"].is_object() => {
                    return Err(Failure::new(
                        "the run waits for approval before it starts",
                        "See `odinn approvals`.",
                    ));
                }
                "result" => match text(&data["output"]["incomplete"]) {
                    "length" => {
                        self.notice("the model ran out of tokens, so this answer is incomplete")?
                    }
                    "refused" => {
                        self.notice("the provider refused to answer, so this answer is incomplete")?
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(())
    }

    fn notice(&mut self, notice: &str) -> Result {
        self.end_line().map(|()| output::notices(&[notice.into()]))
    }

    fn write(&mut self, piece: &str) -> Result {
        let piece = printable(&piece.replace('\r', ""));
        self.is_mid_line = piece
            .chars()
            .last()
            .map_or(self.is_mid_line, |last| last != '\n');
        let mut stdout = io::stdout();
        Ok(stdout
            .write_all(piece.as_bytes())
            .and_then(|()| stdout.flush())?)
    }

    fn end_line(&mut self) -> Result {
        if self.is_mid_line {
            self.write("\n")
        } else {
            Ok(())
        }
    }

    fn show_call(&mut self, call: &Value) -> Result {
        self.end_line()?;
        let tool = text(&call["tool"]);
        match (text(&call["status"]), call["error"].as_str()) {
            ("started", _) => terminal::aside(&format!(
                "> {tool} {}",
                output::excerpt(&call["input"].to_string())
            )),
            (_, Some(error)) => terminal::aside(&format!(
                "! {}: {}",
                output::excerpt(tool),
                output::excerpt(error)
            )),
            _ if call["checkpointId"].is_string() => {
                self.changing_run = call["parentRunId"].as_str().map(Into::into)
            }
            _ => {}
        }
        Ok(())
    }

    async fn decide(&mut self, approval: &Value) -> Result {
        let id = text(&approval["id"]);
        terminal::show_diff(&output::question(approval));
        let Some(keyboard) = &mut self.keyboard else {
            tell(format_args!(
                "Waiting. Answer in another terminal with `odinn approve {id}` or `odinn deny {id}`."
            ));
            return Ok(());
        };
        let is_grantable = approval["grantable"] == true;
        let for_a_while = if is_grantable {
            format!(
                ", [a]llow {} in this folder for an hour",
                text(&approval["tool"])
            )
        } else {
            String::new()
        };
        keyboard.discard_pending();
        let (approved, grant_for) = loop {
            match keyboard
                .read(&format!("[y]es, [N]o{for_a_while}? "))
                .await?
            {
                Typed::Line(line) => match line.to_lowercase().as_str() {
                    "y" | "yes" => break (true, None),
                    "a" | "allow" if is_grantable => break (true, Some("1h".into())),
                    "n" | "no" | "" => break (false, None),
                    _ if !terminal::is_attended() => break (false, None),
                    _ => {}
                },
                Typed::End => break (false, None),
                Typed::Interrupt => return Err(Failure::Stopped),
            }
        };
        let mut work = self.daemon.work().await?;
        // It may have expired or been answered elsewhere. The stream says what came of that.
        if let Err(status) = unless_interrupted(work.answer_approvals(Answers {
            ids: vec![id.into()],
            approved,
            grant_for,
        }))
        .await?
        {
            tell(status.message());
        }
        Ok(())
    }
}

async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        output = work => Ok(output),
        _ = ctrl_c() => Err(Failure::Stopped),
    }
}
