//! What a live caller is told while a run goes on. None of it is recorded.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::TaskResult;
use crate::error::Result;

/// Past so many, the run waits for its caller to read.
const BACKLOG: usize = 256;

pub enum Happening {
    /// An event's name and its data.
    News(&'static str, Value),
    /// The last.
    Ended(Result<TaskResult>),
}

/// By default, nobody is listening.
#[derive(Clone, Default)]
pub struct Observer {
    listener: Option<(mpsc::Sender<Happening>, CancellationToken)>,
    speech: Arc<Mutex<Speech>>,
    /// Gives the part of what was said that is meant for the caller.
    veil: Option<fn(&str) -> &str>,
}

#[derive(Default)]
struct Speech {
    said: String,
    told: String,
}

impl Observer {
    /// Once `cancel` fires, a listener that does not read holds nothing up.
    pub fn listening(cancel: CancellationToken) -> (Self, mpsc::Receiver<Happening>) {
        let (sender, happenings) = mpsc::channel(BACKLOG);
        (Self { listener: Some((sender, cancel)), ..Self::default() }, happenings)
    }

    pub async fn tell(&self, event: &'static str, data: Value) {
        self.send(Happening::News(event, data)).await;
    }

    pub fn is_listening(&self) -> bool {
        self.listener.is_some()
    }

    pub fn veil_with(&mut self, veil: fn(&str) -> &str) {
        self.veil = Some(veil);
    }

    /// A piece of a model's answer.
    pub async fn say(&self, piece: String) {
        let fresh = {
            let Speech { said, told } = &mut *self.speech();
            *said += &piece;
            let fresh = self.veil.map_or(&**said, |veil| veil(said)).get(told.len()..).unwrap_or_default();
            *told += fresh;
            fresh.to_owned()
        };
        self.tell_delta(&fresh).await;
    }

    /// Tells whatever of `answer` the veil held back.
    pub async fn complete(&self, answer: &str) {
        self.tell_delta(answer.strip_prefix(&self.take_said()).unwrap_or_default()).await;
    }

    /// All that was told since this was last asked.
    pub fn take_said(&self) -> String {
        std::mem::take(&mut *self.speech()).told
    }

    async fn tell_delta(&self, delta: &str) {
        if !delta.is_empty() {
            self.tell("delta", json!({"delta": delta})).await;
        }
    }

    fn speech(&self) -> MutexGuard<'_, Speech> {
        self.speech.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn send(&self, happening: Happening) {
        let Some((sender, cancel)) = &self.listener else { return };
        tokio::select! {
            biased;
            _ = sender.send(happening) => {}
            () = cancel.cancelled() => {}
        }
    }
}
