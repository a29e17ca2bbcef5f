//! What a session keeps, encrypted, beside one of its messages.

use odinn_core::secrets::PrivateKey;
use odinn_domains::models::Message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{context::Fit, note::Note};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    /// Beside a user's message, what the model was told with it.
    pub note: Option<Note>,
    /// That message as the model was shown it, if it had more than the session's own copy.
    pub question: Option<Message>,
    /// The calls and results that followed.
    pub steps: Vec<Message>,
    pub fit: Option<Fit>,
    /// The provider refused it, and would refuse any request that holds it.
    pub was_refused: bool,
    /// It was a command to Odinn, so no model is shown it or its answer.
    pub is_command: bool,
    pub ending: Option<TurnEnding>,
    /// Beside an answer, that answer with its provider's state.
    pub answer: Option<Message>,
}

/// How a turn has ended, if not with a whole answer.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnding {
    pub kind: EndingKind,
    pub cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_action: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EndingKind {
    Stopped,
    Failed,
    /// The model's answer ends before it is done.
    Cut,
    /// A scheduled run had nothing to tell.
    Silent,
}

impl TurnEnding {
    pub fn new(kind: EndingKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            cause: cause.into(),
            next_action: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    /// As format 11 has it.
    Steps(Vec<Message>),
    Whole(Box<Exchange>),
}

impl Exchange {
    pub fn seal(&self, key: &PrivateKey, message_seq: i64) -> String {
        key.seal_value(&purpose(message_seq), self)
    }

    /// A conversation can go on without one that cannot be read.
    pub fn unseal(key: &PrivateKey, message_seq: i64, sealed: Option<&str>) -> Option<Self> {
        match key.unseal_value(&purpose(message_seq), sealed?).ok()? {
            Stored::Whole(exchange) => Some(*exchange),
            Stored::Steps(mut steps) => {
                steps.iter_mut().for_each(Message::drop_unowned);
                Some(Self {
                    steps,
                    ..Self::default()
                })
            }
        }
    }
}

fn purpose(message_seq: i64) -> String {
    format!("exchange:{message_seq}")
}
