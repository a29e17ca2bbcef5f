//! One answer as it comes: its text on stdout, and on stderr what the model does and asks for.

use std::io::{self, Write};

use odinn_proto::{
    Happening, RunRequest,
    replies::{
        Answered, Delta, DraftOutcome, News, Pending, Progress, Stage, TaskResult, ToolCallNews,
        outputs::ModelAnswer,
    },
};
use tokio::signal::ctrl_c;
use tonic::Streaming;

use crate::{
    daemon::Daemon,
    failure::{Failure, Result, printable, tell},
    keyboard::Keyboard,
    output,
    question::Question,
    review::{self, Review, Verdict},
    terminal,
};

pub struct Turn<'a> {
    daemon: &'a Daemon,
    /// Without one, approvals are answered elsewhere.
    keyboard: Option<&'a mut Keyboard>,
    is_mid_line: bool,
    printed: terminal::Lines,
    question: Question,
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
            question: Question::default(),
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
        while let Some(happening) = self.next(&mut happenings).await? {
            match News::read(&happening.event, &happening.json)? {
                Some(News::Delta(Delta { delta })) => self.write(&delta)?,
                Some(News::ToolCall(call)) => self.show_call(call)?,
                Some(News::Output(piece)) => self.printed.add(&piece.output),
                Some(News::Approval(approval)) => self.question.add(*approval),
                Some(News::Answered(answered)) => self.show_answer(&answered),
                Some(News::Progress(progress)) => self.show_progress(&progress)?,
                None if happening.event == News::RESULT => return self.conclude(&happening.json),
                None => {}
            }
        }
        Ok(None)
    }

    fn show_progress(&mut self, progress: &Progress) -> Result {
        match &progress.stage {
            Stage::MemoryRecalled { memories, .. } => {
                for memory in memories {
                    terminal::aside(&format!(
                        "~ {} ({})",
                        output::excerpt(&memory.summary),
                        memory.id
                    ));
                }
                Ok(())
            }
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
        self.question.close_call(&call.run_id);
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

    fn show_answer(&mut self, answered: &Answered) {
        if self.question.close(&answered.approval_id) {
            let answer = if answered.approved {
                "Approved"
            } else {
                "Denied"
            };
            tell(format_args!("{answer} elsewhere."));
        }
    }

    /// Meanwhile it puts the open question, which an answer elsewhere ends as well.
    async fn next(&mut self, happenings: &mut Streaming<Happening>) -> Result<Option<Happening>> {
        while self.question.is_open() {
            let Some(keyboard) = &mut self.keyboard else {
                self.question.leave();
                break;
            };
            let answers = tokio::select! {
                biased;
                // A line that is being read from a pipe cannot be left there.
                happening = happenings.message(), if terminal::is_attended() => {
                    tell("");
                    return Ok(happening?);
                }
                answers = self.question.ask(keyboard) => answers?,
            };
            for id in &answers.ids {
                self.question.close(id);
            }
            let mut work = self.daemon.work().await?;
            let answering = async move {
                // It may have expired. The stream says what came of that.
                if let Err(status) = work.answer_approvals(answers).await {
                    tell(status.message());
                }
            };
            // The last is not waited for, so that its call is shown as it runs.
            if self.question.is_open() {
                unless_interrupted(answering).await?;
            } else {
                tokio::spawn(answering);
            }
        }
        Ok(unless_interrupted(happenings.message()).await??)
    }
}

async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        output = work => Ok(output),
        _ = ctrl_c() => Err(Failure::Stopped),
    }
}
