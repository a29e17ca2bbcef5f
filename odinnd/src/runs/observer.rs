//! What a live caller is told while a run goes on. None of it is recorded.

use std::sync::{Arc, Mutex, PoisonError};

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
    said: Arc<Mutex<String>>,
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

    /// A piece of a model's answer.
    pub async fn say(&self, text: String) {
        self.said.lock().unwrap_or_else(PoisonError::into_inner).push_str(&text);
        self.tell("delta", json!({"delta": text})).await;
    }

    /// All that was said since this was last asked.
    pub fn take_said(&self) -> String {
        std::mem::take(&mut self.said.lock().unwrap_or_else(PoisonError::into_inner))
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
