//! One answer as it comes: its text on stdout, and on stderr what the model does and asks for.

use std::io::{self, Write};

use odinn_proto::{
    Answers, RunRequest,
    replies::{
        Approval, Delta, DraftOutcome, News, Pending, Progress, Stage, TaskResult, ToolCallNews,
        outputs::ModelAnswer,
    },
};
use tokio::signal::ctrl_c;

use crate::{
    daemon::Daemon,
    failure::{Failure, Result, printable, tell},
    keyboard::{Keyboard, Typed},
    output,
    review::{self, Review, Verdict},
    terminal,
};

pub struct Turn<'a> {
    daemon: &'a Daemon,
    /// Without one, approvals are answered elsewhere.
    keyboard: Option<&'a mut Keyboard>,
    is_mid_line: bool,
    printed: terminal::Lines,
    /// The run's id, once it may have changed a file.
    pub changing_run: Option<String>,
}

impl<'a> Turn<'a> {
    pub fn new(daemon: &'a Daemon, keyboard: Option<&'a mut Keyboard>) -> Self {
        Self {
            daemon,
            keyboard,
            is_mid_line: false,
            printed: terminal::Lines::default(),
            changing_run: None,
        }
    }

    /// Ctrl-C closes the stream, which cancels the run.
    pub async fn play(&mut self, mut request: RunRequest) -> Result {
        loop {
            let played = self.follow(request.clone()).await;
            let Some(DraftOutcome {
                id,
                approval: Some(approval),
                ..
            }) = self.end_line().and(played)?
            else {
                return Ok(());
            };
            let review = Review {
                daemon: self.daemon,
                draft_id: &id,
                approval: &approval,
            };
            match review.hold(self.keyboard.as_deref_mut()).await? {
                Verdict::SentBack(comment) => {
                    request = review::revision_like(&request, &id, &comment)?
                }
                Verdict::Applied(run_id) => {
                    self.changing_run = Some(run_id);
                    return Ok(());
                }
                Verdict::Unapplied => return Ok(()),
            }
        }
    }

    async fn follow(&mut self, request: RunRequest) -> Result<Option<DraftOutcome>> {
        let mut happenings = self
            .daemon
            .assistant()
            .await?
            .watch(request)
            .await?
            .into_inner();
        while let Some(happening) = unless_interrupted(happenings.message()).await?? {
            match News::read(&happening.event, &happening.json)? {
                Some(News::Delta(Delta { delta })) => self.write(&delta)?,
                Some(News::ToolCall(call)) => self.show_call(call)?,
                Some(News::Output(piece)) => self.printed.add(&piece.output),
                Some(News::Approval(approval)) => self.decide(&approval).await?,
                Some(News::Progress(progress)) => self.show_progress(&progress)?,
                None if happening.event == News::RESULT => return self.conclude(&happening.json),
                None => {}
            }
        }
        Ok(None)
    }

    fn show_progress(&mut self, progress: &Progress) -> Result {
        match progress.stage {
            Stage::AttachmentCut | Stage::LeftOut | Stage::Fallback | Stage::TextWithdrawn => {
                self.notice(&progress.message)
            }
            Stage::Compacted => self
                .end_line()
                .map(|()| terminal::aside(&printable(&progress.message))),
            _ => self.end_line(),
        }
    }

    fn conclude(&mut self, result: &str) -> Result<Option<DraftOutcome>> {
        if serde_json::from_str::<Pending>(result).is_ok() {
            return Err(Failure::new(
                "the run waits for approval before it starts",
                "See `odinn approvals`.",
            ));
        }
        let result: TaskResult<ModelAnswer> = serde_json::from_str(result)?;
        if let Some(shortfall) = result.output.incomplete {
            self.notice(&format!(
                "{}, so this answer is incomplete",
                shortfall.cause()
            ))?;
        }
        Ok(result.output.draft)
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

    fn show_call(&mut self, call: ToolCallNews) -> Result {
        self.end_line()?;
        self.printed.finish();
        let tool = output::excerpt(&call.tool);
        if let Some(input) = &call.input {
            let input = output::excerpt(&serde_json::to_string(input)?);
            terminal::aside(&format!("> {tool} {input}"));
        } else if let Some(error) = &call.error {
            terminal::aside(&format!("! {tool}: {}", output::excerpt(error)));
        } else if call.checkpoint_id.is_some() {
            self.changing_run = Some(call.parent_run_id);
        }
        Ok(())
    }

    async fn decide(&mut self, approval: &Approval) -> Result {
        let id = &approval.id;
        terminal::show_diff(&output::question(&approval.shown));
        let Some(keyboard) = &mut self.keyboard else {
            tell(format_args!(
                "Waiting. Answer in another terminal with `odinn approve {id}` or `odinn deny {id}`."
            ));
            return Ok(());
        };
        let is_grantable = approval.grantable;
        let for_a_while = if is_grantable {
            format!(", [a]llow {} in this folder for an hour", approval.tool)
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
