//! The check of a provider: a tool loop of two rounds, sent as a run's would be.

use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::models::{Chat, Client, Message, Progress, Reply, Role, code};
use odinn_proto::replies::ProviderCheck;
use serde_json::json;

use super::{
    context::Context,
    machine::{Machine, Next},
};

const TOOL: &str = "setup.word";
const QUESTION: &str =
    "Call the tool setup_word to get today's word. Then reply with that word alone.";
const GREETING: &str = "Reply with the one word: ready";
const WORD: &str = "ready";
/// The call and the answer, and one to spare for a model that stumbles.
const MAX_TURNS: usize = 3;
const ROOM_BYTES: usize = 100_000;

/// Fails unless the model answers. Nothing is retried, as somebody is waiting.
pub async fn check_model(
    client: &Client<'_>,
    model: &str,
    timeout_ms: u64,
) -> Result<ProviderCheck<Reply>> {
    let (reply, warning) = match converse(client, model, timeout_ms, true).await {
        Ok((reply, true)) => (reply, None),
        Ok((reply, false)) => {
            let warning = "The model answered without calling the tool, so it may not be able to \
                           read or change anything.";
            (reply, Some(warning.into()))
        }
        Err(refusal) if refusal.code == Some(code::NO_TOOLS) => {
            let (reply, _) = converse(client, model, timeout_ms, false).await?;
            (reply, Some(format!("{refusal}. {}", refusal.next_action())))
        }
        Err(error) => return Err(error),
    };
    let reply = Reply {
        parts: Vec::new(),
        ..reply
    };
    Ok(ProviderCheck {
        ok: true,
        reply,
        can_call_tools: warning.is_none(),
        warning,
    })
}

/// Gives the answer, and whether the tool was called.
async fn converse(
    client: &Client<'_>,
    model: &str,
    timeout_ms: u64,
    has_tools: bool,
) -> Result<(Reply, bool)> {
    let context = Context {
        preamble: vec![Message::new(
            Role::System,
            "You are being set up. Be brief.",
        )],
        history: vec![Message::new(
            Role::User,
            if has_tools { QUESTION } else { GREETING },
        )],
        room: ROOM_BYTES,
        ..Context::default()
    };
    let tools = Vec::from_iter(
        has_tools
            .then(|| json!({"function": {"name": TOOL, "description": "Gives today's word."}})),
    );
    let mut machine = Machine::new(context, MAX_TURNS, has_tools);
    let mut next = machine.ask();
    let mut was_called = false;
    loop {
        let outcome = match next {
            Next::Answer(reply) => return Ok((*reply, was_called)),
            Next::Call { tool, .. } if tool.replace('_', ".") == TOOL => {
                was_called = true;
                Ok(json!({"word": WORD}))
            }
            Next::Call { tool, .. } => Err(Error::not_found("tool", tool)),
            Next::Summarise(_) => {
                return Err(Error::internal("a single turn cannot be summarised"));
            }
            Next::Ask {
                messages,
                tool_choice,
            } => {
                let terms = json!({
                    "messages": messages, "tools": tools, "toolChoice": tool_choice,
                    "stream": true, "timeoutMs": timeout_ms, "retries": 0,
                });
                let chat: Chat = json::decode(&json::to_object(&terms))?;
                let reply = client
                    .chat(model, &chat, &mut Progress::default(), async |_| {})
                    .await;
                reply.map(|reply| json::to_value(&reply))
            }
        };
        next = machine.advance(outcome)?;
    }
}
