//! What a live caller is told while a run goes on. None of it is recorded.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use odinn_core::{error::Result, json};
use odinn_proto::replies::{Delta, News, Progress, Stage};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::TaskResult;

/// Past so many, the run waits for its caller to read.
const BACKLOG: usize = 256;

pub enum Happening {
    News(News),
    /// The last.
    Ended(Result<TaskResult>),
}

impl Happening {
    /// The event's name and its data, as both doors send them. Each has its own form for a failure.
    pub fn encode(self) -> Result<(&'static str, String)> {
        match self {
            Self::News(news) => Ok((news.name(), json::to_string(&news))),
            Self::Ended(Ok(result)) => Ok((News::RESULT, json::to_string(&result))),
            Self::Ended(Err(error)) => match &error.reply {
                Some(pending) => Ok((News::RESULT, pending.to_string())),
                None => Err(error),
            },
        }
    }
}

/// By default, nobody is listening.
#[derive(Clone, Default)]
pub struct Observer {
    listener: Option<(mpsc::Sender<Happening>, CancellationToken)>,
    /// If the listener only passes things on: a token for each of those whom it passes them to.
    audience: Option<TaskTracker>,
    speech: Arc<Mutex<Speech>>,
    interjections: Option<Arc<Mutex<mpsc::Receiver<String>>>>,
}

/// Keeps from the caller what a model says but does not mean as its answer.
pub trait AnswerFilter: Send {
    fn push(&mut self, piece: &str) -> Filtered;
}

/// What may be shown, now that another piece has come.
pub struct Filtered {
    pub text: String,
    /// All that was shown before has turned out to be no part of the answer.
    pub takes_back: bool,
}

#[derive(Default)]
struct Speech {
    filter: Option<Box<dyn AnswerFilter>>,
    told: String,
}

impl Observer {
    /// Once `cancel` fires, a listener that does not read holds nothing up.
    pub fn listening(cancel: CancellationToken) -> (Self, mpsc::Receiver<Happening>) {
        let (sender, happenings) = mpsc::channel(BACKLOG);
        (
            Self {
                listener: Some((sender, cancel)),
                ..Self::default()
            },
            happenings,
        )
    }

    pub fn relayed_to(self, audience: TaskTracker) -> Self {
        Self {
            audience: Some(audience),
            ..self
        }
    }

    /// For a caller who may say more while the run goes on.
    pub fn interjecting(self, words: mpsc::Receiver<String>) -> Self {
        Self {
            interjections: Some(Arc::new(Mutex::new(words))),
            ..self
        }
    }

    /// The earliest that has not been taken yet.
    pub fn take_interjection(&self) -> Option<String> {
        let words = self.interjections.as_ref()?.lock();
        words
            .unwrap_or_else(PoisonError::into_inner)
            .try_recv()
            .ok()
    }

    /// All who were following the run have left, and it has gone on without them.
    pub fn is_deserted(&self) -> bool {
        self.audience.as_ref().is_some_and(TaskTracker::is_empty)
    }

    pub async fn tell(&self, news: News) {
        self.send(Happening::News(news)).await;
    }

    /// For a teller who must not wait on a slow listener.
    pub fn tell_if_room(&self, news: News) {
        if let Some((sender, _)) = &self.listener {
            sender.try_send(Happening::News(news)).ok();
        }
    }

    pub fn is_listening(&self) -> bool {
        self.listener.is_some()
    }

    /// For the model's next turn.
    pub fn listen_through(&self, filter: impl AnswerFilter + 'static) {
        *self.speech() = Speech {
            filter: Some(Box::new(filter)),
            told: String::new(),
        };
    }

    /// A piece of a model's answer.
    pub async fn say(&self, piece: String) {
        let fresh = {
            let Speech { filter, told } = &mut *self.speech();
            let fresh = match filter {
                Some(filter) => filter.push(&piece),
                None => Filtered {
                    text: piece,
                    takes_back: false,
                },
            };
            if fresh.takes_back {
                told.clear();
            }
            *told += &fresh.text;
            fresh
        };
        if fresh.takes_back {
            self.tell_progress(
                Stage::TextWithdrawn,
                "the text so far was the model's thinking, not its answer",
            )
            .await;
        }
        self.tell_delta(&fresh.text).await;
    }

    pub async fn tell_fallback(&self, cause: &str, next_model: &str) {
        self.tell_progress(Stage::Fallback, &format!("asking {next_model}, as {cause}"))
            .await;
    }

    pub async fn tell_progress(&self, stage: Stage, message: &str) {
        let message = message.into();
        self.tell(News::Progress(Progress { stage, message })).await;
    }

    /// Tells whatever of `answer` the filter held back.
    pub async fn complete(&self, answer: &str) {
        self.tell_delta(answer.strip_prefix(&self.take_said()).unwrap_or_default())
            .await;
    }

    /// All that was told since this was last asked.
    pub fn take_said(&self) -> String {
        std::mem::take(&mut *self.speech()).told
    }

    async fn tell_delta(&self, delta: &str) {
        if !delta.is_empty() {
            let delta = delta.into();
            self.tell(News::Delta(Delta { delta })).await;
        }
    }

    fn speech(&self) -> MutexGuard<'_, Speech> {
        self.speech.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn send(&self, happening: Happening) {
        let Some((sender, cancel)) = &self.listener else {
            return;
        };
        tokio::select! {
            biased;
            _ = sender.send(happening) => {}
            () = cancel.cancelled() => {}
        }
    }
}
