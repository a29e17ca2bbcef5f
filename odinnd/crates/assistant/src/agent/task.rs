//! What an agent is asked, and what it gives back.

use odinn_core::{
    error::{Error, Result},
    json::{Bounded, Text},
};
use odinn_domains::{
    models::{Effort, MaxTokens, Message, Reply, Role},
    records::Label,
};
use odinn_proto::replies::{DraftOutcome, outputs::ContextUse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub prompt: Option<Text<500_000>>,
    /// A conversation to go on from. A `prompt` is added to its end.
    #[serde(default)]
    pub messages: Vec<Message>,
    /// Text to work on, such as piped input. It counts as untrusted. If it is long, the model
    /// gets its start and its end, and can search the rest.
    pub attachment: Option<String>,
    /// The same for up to 20 texts, documents and pictures, of 11 MiB together.
    #[serde(default)]
    pub files: Vec<AttachedFile>,
    /// With `converse`: have the session's messages summarised now, and answer with that summary.
    #[serde(default)]
    pub compact: bool,
    /// `provider:model` or `auto`; `defaultModel` by default.
    pub model: Option<String>,
    /// The models to try if it stays down; the setting of this name by default.
    pub fallback_models: Option<Vec<String>>,
    /// What `auto` chooses for; `general` by default.
    pub task_class: Option<Label>,
    /// For each answer of the model's, thinking included. This and `reasoningEffort` default to the
    /// model's settings.
    #[schemars(extend("default" = null))]
    pub max_tokens: Option<MaxTokens>,
    pub reasoning_effort: Option<Effort>,
    /// After so many, the model is asked what is done and what is left, and the run fails.
    #[serde(default)]
    pub max_turns: Bounded<1, 200, 25>,
    /// Offer these tools alone.
    pub tools: Option<Vec<String>>,
    /// With `projectId`, the scope of the memories that are recalled.
    pub session_id: Option<Label>,
    pub project_id: Option<Label>,
    /// Go on from the session's messages, and add this exchange to it.
    #[serde(default)]
    pub converse: bool,
    /// With `converse`, the most of its latest messages.
    #[serde(default)]
    pub history_limit: Bounded<1, 400, 400>,
    #[serde(default)]
    pub memory: Recollection,
    /// Work in a private copy of the workspace, with no question about any edit, and ask once at
    /// the end whether to apply it. With `converse`, the session's open draft goes on.
    #[serde(default)]
    pub draft: bool,
    /// Go on with this draft, in its workspace and its session.
    pub draft_id: Option<Label>,
}

#[derive(Deserialize, JsonSchema)]
pub struct AttachedFile {
    /// For the model. The format is told from the bytes.
    pub name: Option<String>,
    /// In base64.
    pub data: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Recollection {
    /// This and `autoCompact` default to the settings under `memory`.
    pub auto_recall: Option<bool>,
    pub max_recall: Bounded<1, 50, 8>,
    pub auto_compact: Option<bool>,
    pub compact_after: Bounded<1, 10_000, 12>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentResult {
    /// The last one, with `usage` summed over all turns.
    #[serde(flatten)]
    pub reply: Reply,
    pub memory: MemoryCounts,
    /// The memories that the model was given: the pinned ones, and then those recalled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memory_ids: Vec<String>,
    /// Where the exchange was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// What the model was not shown, or a draft could not keep, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// If the turn has left changes in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft: Option<DraftOutcome>,
    pub context: ContextUse,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct MemoryCounts {
    pub recalled: usize,
    /// Memories that the model proposed, and those of them that were stored.
    pub suggested: usize,
    pub learned: usize,
    pub compacted: usize,
}

impl Task {
    /// The last that the user has said.
    pub fn request(&self) -> String {
        let last = || {
            self.messages
                .iter()
                .rfind(|message| message.role == Role::User)
                .map(Message::text)
        };
        self.prompt
            .as_deref()
            .map(String::from)
            .or_else(last)
            .unwrap_or_default()
    }

    /// The messages and the prompt as one conversation, in which the user has said something.
    pub fn take_messages(&mut self) -> Result<Vec<Message>> {
        if self.compact {
            if !self.converse {
                return Err(Error::invalid_field("compact", "it needs `converse`"));
            }
            self.messages = vec![Message::new(Role::User, "/compact")];
            self.prompt = None;
        }
        let mut messages = std::mem::take(&mut self.messages);
        messages.extend(
            self.prompt
                .as_deref()
                .filter(|prompt| !prompt.trim().is_empty())
                .map(|prompt| Message::new(Role::User, prompt)),
        );
        if !messages.iter().any(|message| message.role == Role::User) {
            return Err(Error::invalid("there is nothing to answer")
                .hint("Give `prompt`, or `messages` with one from the user."));
        }
        if self.converse && self.session_id.is_none() {
            return Err(Error::invalid_field("sessionId", "`converse` needs it"));
        }
        messages.iter_mut().for_each(Message::drop_unowned);
        Message::check_all(&messages).map(|()| messages)
    }
}
