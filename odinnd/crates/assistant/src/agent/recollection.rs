//! What a run takes from memory before its model is asked, and the summary that it leaves there.

use odinn_core::{json, text};
use odinn_domains::{
    memory::{Memory, MemorySection, compact, profile},
    models::{Message, Role},
};
use odinn_engine::runs::Call;
use odinn_proto::replies::{GivenMemory, Stage};
use serde_json::{Value, json};

use super::{
    optional::if_allowed,
    owner,
    task::{Recollection, Task},
};
use crate::tools::memory::PROFILE;

const PROFILE_HEADING: &str = "\n\nWhat the owner wants you always to know:";

/// The pinned memories. A group has strangers in it, and a helper gets only what its task says.
pub async fn profile(call: &Call, scope: Value) -> Vec<Memory> {
    let is_empty = async { profile::is_empty(&mut *call.executor.readers.acquire().await?).await };
    if owner::is_in_group(&call.caller)
        || call.caller.is_delegated()
        || matches!(is_empty.await, Ok(true))
    {
        return Vec::new();
    }
    memories_in(if_allowed(call, PROFILE, scope).await)
}

/// For the system prompt, which then changes only when the owner changes the profile.
pub fn profile_in_words(call: &Call, profile: &[Memory]) -> String {
    if profile.is_empty() {
        return String::new();
    }
    let line = |memory: &Memory| format!("\n- [{}] {}", memory.id, memory.with_warnings());
    let lines = String::from_iter(profile.iter().map(line));
    format!(
        "{PROFILE_HEADING}{}",
        call.executor.secrets.redactor().redact_content(&lines)
    )
}

/// Those that bear on `words`, but for the pinned ones.
pub async fn recall(call: &Call, task: &Task, mut query: Value, words: &str) -> Vec<Memory> {
    let is_wanted = task
        .memory
        .auto_recall
        .or(call.settings.get::<MemorySection>().auto_recall);
    if task.compact || is_wanted == Some(false) {
        return Vec::new();
    }
    call.observer
        .tell_progress(Stage::RecallingMemory, "Recalling memory")
        .await;
    query["query"] = words.into();
    query["limit"] = task.memory.max_recall.get().into();
    let mut memories = memories_in(if_allowed(call, "memory.recall", query).await);
    // A conversation that is there in full needs no summary.
    memories
        .retain(|memory| !memory.pinned && (!task.converse || memory.source != compact::SOURCE));

    let count = memories.len();
    let given = |memory: &Memory| GivenMemory {
        id: memory.id.clone(),
        summary: memory.summary.clone(),
    };
    let stage = Stage::MemoryRecalled {
        count,
        memories: memories.iter().map(given).collect(),
    };
    call.observer
        .tell_progress(stage, &format!("Memories recalled: {count}"))
        .await;
    memories
}

fn memories_in(reply: Option<Value>) -> Vec<Memory> {
    json::decode_field("memories", &reply.unwrap_or_default()["memories"]).unwrap_or_default()
}

pub async fn compact(
    call: &Call,
    Task {
        session_id, memory, ..
    }: &Task,
    history: &[Message],
) -> bool {
    let Recollection {
        auto_compact,
        compact_after,
        ..
    } = memory;
    let is_off = auto_compact.or(call.settings.get::<MemorySection>().auto_compact) == Some(false);
    if is_off || session_id.is_none() || history.len() < compact_after.get() {
        return false;
    }
    let turns = history
        .iter()
        .filter(|message| matches!(message.role, Role::User | Role::Assistant));
    let said = turns
        .map(|turn| (turn.role, turn.text()))
        .filter(|(_, text)| !text.is_empty());
    let latest = (said.rev().take(compact::TURNS as usize)).map(|(role, text)| {
        json!({
            "role": role,
            "content": text::first_chars(&text, compact::MAX_CHARS),
        })
    });
    let mut messages: Vec<_> = latest.collect();
    messages.reverse();
    if_allowed(
        call,
        "memory.compact",
        json!({"sessionId": session_id, "messages": messages}),
    )
    .await
    .is_some()
}
