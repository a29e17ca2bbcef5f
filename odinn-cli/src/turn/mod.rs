//! One answer as it comes: its text on stdout, and on stderr what the model does and asks for.

pub mod calls;
mod footer;
mod typing;
mod voice;

use std::time::{Duration, Instant};

use console::style;
use odinn_proto::{
    Happening, RunRequest, Utterance,
    replies::{
        Answered, Delta, DraftOutcome, News, Pending, Progress, Stage, TaskResult, ToolCallNews,
        outputs::{ContextUse, ModelAnswer},
    },
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use self::{calls::Calls, footer::Footer, typing::SingleKeys};
pub use self::{typing::TypedAhead, voice::Voice};
use crate::{
    daemon::Daemon,
    failure::{Failure, Result, tell},
    keyboard::{self, Keyboard},
    output,
    question::Question,
    review::{self, Review, Verdict},
    terminal,
};

pub struct Turn<'a> {
    daemon: &'a Daemon,
    /// Without one, approvals are answered elsewhere.
    keyboard: Option<&'a mut Keyboard>,
    /// In a chat at a terminal.
    typed: Option<&'a mut TypedAhead>,
    voice: Voice,
    calls: Calls,
    question: Question,
    /// The run's id, once it may have changed a file.
    pub changing_run: Option<String>,
    /// Known once it has its answer.
    pub context: Option<ContextUse>,
}

/// One run of a turn. Closing it cancels the run.
struct Connection {
    happenings: Streaming<Happening>,
    utterances: mpsc::UnboundedSender<Utterance>,
    interrupts: Signal,
    single_keys: Option<SingleKeys>,
    started: Instant,
}

impl<'a> Turn<'a> {
    pub fn new(daemon: &'a Daemon, keyboard: Option<&'a mut Keyboard>) -> Self {
        Self {
            daemon,
            keyboard,
            typed: None,
            voice: Voice::new(false),
            calls: Calls::default(),
            question: Question::default(),
            changing_run: None,
            context: None,
        }
    }

    pub fn in_chat(
        daemon: &'a Daemon,
        keyboard: &'a mut Keyboard,
        typed: &'a mut TypedAhead,
    ) -> Self {
        Self {
            typed: Some(typed).filter(|_| terminal::is_attended() && footer::is_possible()),
            voice: Voice::new(true),
            ..Self::new(daemon, Some(keyboard))
        }
    }

    /// Ctrl-C cancels the run.
    pub async fn play(&mut self, mut request: RunRequest) -> Result {
        loop {
            let played = self.follow(request.clone()).await;
            let Some(DraftOutcome {
                id,
                approval: Some(approval),
                ..
            }) = self.voice.finish().and(played)?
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

    async fn connect(&self, request: RunRequest) -> Result<Connection> {
        let single_keys = self.typed.is_some().then(SingleKeys::begin).transpose()?;
        let mut assistant = self.daemon.assistant().await?;
        let (utterances, later) = mpsc::unbounded_channel();
        let happenings = if self.typed.is_some() {
            let first = Utterance {
                start: Some(request),
                ..Utterance::default()
            };
            utterances.send(first).ok();
            assistant
                .converse(UnboundedReceiverStream::new(later))
                .await?
        } else {
            assistant.watch(request).await?
        };
        Ok(Connection {
            happenings: happenings.into_inner(),
            utterances,
            interrupts: signal(SignalKind::interrupt())?,
            single_keys,
            started: Instant::now(),
        })
    }

    async fn follow(&mut self, request: RunRequest) -> Result<Option<DraftOutcome>> {
        let mut connection = self.connect(request).await?;
        while let Some(happening) = self.next(&mut connection).await? {
            match News::read(&happening.event, &happening.json)? {
                Some(News::Delta(Delta { delta })) => self.voice.say(&delta)?,
                Some(News::ToolCall(call)) => self.show_call(call)?,
                Some(News::Output(piece)) => self.calls.print(&piece),
                Some(News::Approval(approval)) => {
                    self.calls.announce(&approval.run_id);
                    self.question.add(*approval);
                    self.let_typing_end(&mut connection).await?;
                }
                Some(News::Answered(answered)) => self.show_answer(&answered),
                Some(News::Progress(progress)) => self.show_progress(&progress)?,
                None if happening.event == News::RESULT => {
                    let draft = self.conclude(&happening.json)?;
                    if draft.as_ref().is_some_and(|it| it.approval.is_some()) {
                        self.let_typing_end(&mut connection).await?;
                    }
                    return Ok(draft);
                }
                None => {}
            }
        }
        Ok(None)
    }

    fn show_progress(&mut self, Progress { stage, message }: &Progress) -> Result {
        match stage {
            Stage::DraftingAnswer { .. } | Stage::TextWithdrawn => self.voice.move_on()?,
            _ => self.voice.end_line()?,
        }
        match stage {
            Stage::MemoryRecalled { memories, .. } => {
                for memory in memories {
                    terminal::aside(&format!(
                        "~ {} ({})",
                        output::excerpt(&memory.summary),
                        memory.id
                    ));
                }
            }
            Stage::AttachmentCut | Stage::LeftOut | Stage::Fallback | Stage::TextWithdrawn => {
                output::notices(std::slice::from_ref(message))
            }
            Stage::Compacted => terminal::aside(message),
            Stage::Heard => {
                self.typed
                    .iter_mut()
                    .for_each(|typed| typed.mark_heard(message));
                tell(format_args!("> {message}"));
            }
            _ => {}
        }
        Ok(())
    }

    fn conclude(&mut self, result: &str) -> Result<Option<DraftOutcome>> {
        let answer = answer_in(result)?;
        self.voice.finish()?;
        if let Some(shortfall) = answer.incomplete {
            output::notices(&[format!(
                "{}, so this answer is incomplete",
                shortfall.cause()
            )]);
        }
        self.context = answer.context;
        Ok(answer.draft)
    }

    fn show_call(&mut self, call: ToolCallNews) -> Result {
        self.voice.move_on()?;
        self.question.close_call(&call.run_id);
        self.calls.take(&call);
        if call.checkpoint_id.is_some() && call.error.is_none() {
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
    async fn next(&mut self, connection: &mut Connection) -> Result<Option<Happening>> {
        while self.question.is_open() {
            let Some(keyboard) = &mut self.keyboard else {
                self.question.leave();
                break;
            };
            connection.single_keys = None;
            let answers = tokio::select! {
                biased;
                // A line that is being read from a pipe cannot be left there.
                happening = connection.happenings.message(), if terminal::is_attended() => {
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
                    tell("If it still waits, `odinn approvals` lists it.");
                }
            };
            // The last is not waited for, so that its call is shown as it runs.
            if !self.question.is_open() {
                tokio::spawn(answering);
                break;
            }
            tokio::select! {
                () = answering => {}
                _ = connection.interrupts.recv() => return Err(Failure::Stopped),
            }
        }
        self.wait(connection).await
    }

    /// Meanwhile it shows what is under way, and takes what is typed.
    async fn wait(&mut self, connection: &mut Connection) -> Result<Option<Happening>> {
        if self.typed.is_some() && connection.single_keys.is_none() {
            connection.single_keys = Some(SingleKeys::begin()?);
        }
        loop {
            let footer =
                footer::is_possible().then(|| Footer::draw(&self.preview(connection.started)));
            let keys = tokio::select! {
                happening = connection.happenings.message() => return Ok(happening?),
                _ = connection.interrupts.recv() => return Err(Failure::Stopped),
                () = tokio::time::sleep(Duration::from_secs(1)), if footer.is_some() => continue,
                keys = keyboard::read_terminal(), if self.typed.is_some() => keys?,
            };
            self.take_keys(&keys, connection)?;
        }
    }

    /// Before a question, or the rest of a sentence would be taken for the answer.
    async fn let_typing_end(&mut self, connection: &mut Connection) -> Result {
        while let Some(typed) = self.typed.as_ref().filter(|typed| typed.is_mid_line()) {
            let advice = "A question waits. Enter sends your line first, and Ctrl-U drops it.";
            let rows = [vec![style(advice).dim().to_string()], typed.preview()].concat();
            let _footer = Footer::draw(&rows);
            let keys = tokio::select! {
                _ = connection.interrupts.recv() => return Err(Failure::Stopped),
                keys = keyboard::read_terminal() => keys?,
            };
            self.take_keys(&keys, connection)?;
        }
        Ok(())
    }

    fn take_keys(&mut self, keys: &[u8], connection: &Connection) -> Result {
        // The terminal has gone.
        if keys.is_empty() {
            return Err(Failure::Stopped);
        }
        if let Some(words) = self.typed.as_mut().and_then(|typed| typed.press(keys)) {
            let utterance = Utterance { start: None, words };
            connection.utterances.send(utterance).ok();
        }
        Ok(())
    }

    fn preview(&self, started: Instant) -> Vec<String> {
        let mut rows = self.voice.preview();
        if rows.is_empty() {
            let doing = self.calls.awaited().unwrap_or("Working");
            let seconds = started.elapsed().as_secs();
            rows.push(style(format!("… {doing} · {seconds} s")).dim().to_string());
        }
        rows.extend(self.typed.iter().flat_map(|typed| typed.preview()));
        rows
    }
}

/// From the event that ends a run.
pub fn answer_in(result: &str) -> Result<ModelAnswer> {
    if serde_json::from_str::<Pending>(result).is_ok() {
        return Err(Failure::new(
            "the run waits for approval before it starts",
            "See `odinn approvals`.",
        ));
    }
    Ok(serde_json::from_str::<TaskResult<ModelAnswer>>(result)?.output)
}
