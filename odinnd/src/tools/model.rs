//! Calling a model. What is said either way reaches the record only as a digest.

use std::sync::Arc;
use std::time::Instant;

use crate::error::{Error, Result};
use crate::gate::{Capability, Declaration, Safety};
use crate::providers::{Chat, Line, Reply, Role, Usage};
use crate::runs::Rule::{Count, Digest, Known};
use crate::runs::{Call, Keep, ModelNeed, ModelUse, Projection, Tool};
use crate::spending::{self, Account};

/// A job's time, in milliseconds: a local model may be very slow.
pub const PATIENCE: u32 = 3_600_000;

pub const RECORD: Projection = Projection {
    input: Keep::Ids(&[
        "sessionId",
        "projectId",
        "converse",
        "maxTurns",
        "maxTokens",
        "temperature",
        "stream",
    ]),
    output: Keep::AllBut(&[
        Known(&["provider", "model", "usage", "memory", "sessionId"]),
        Digest("content"),
        Count("toolCalls", "toolCallCount"),
    ]),
    drops_content: true,
};

pub fn tools() -> Vec<Tool> {
    let declaration =
        Declaration::reading("model.chat", "Asks a language model once.", &[Capability::NETWORK_ACCESS]);
    let declaration = Declaration { safety: Safety::MODEL, ..declaration.or_legacy("model.chat") };
    vec![
        Tool::acting(declaration, RECORD, &Arc::new(()), |_, call, input| chat(call, input))
            .patient(|_, _| Some(PATIENCE)),
    ]
}

async fn chat(call: Call, chat: Chat) -> Result<Reply> {
    chat.check()?;
    // Nothing tells who gave the earlier answers.
    let last_provider = chat.messages.iter().any(|message| message.role == Role::Assistant).then_some("");
    let need =
        ModelNeed { model: chat.model.as_deref(), task_class: chat.task_class.as_deref(), last_provider };
    let model = call.model(&need).await?;
    let mut line = Line::to(model.provider, model.provider.key(&call.executor.secrets)?);
    let account = Account {
        day: spending::day_of(call.executor.clock.now()),
        run_id: call.root_id(),
        model: model.to_string(),
        unattended: call.caller.is_in_background(),
    };
    let input_tokens = chat.estimated_tokens();
    let estimate = Usage { input_tokens, output_tokens: 0, cost_usd: model.cost(input_tokens, 0) };
    let (caps, paying) = (*call.settings.get(), account.clone());
    let booked = call
        .intent
        .declare(move |db| Box::pin(async move { paying.reserve(db, caps, estimate).await }))
        .await?;

    let began = Instant::now();
    let asking = line.chat(&call.settings, model.name, &chat, |text| call.observer.say(text));
    let reply = call.cancel.run_until_cancelled(asking).await;
    // A call that was given up on may be billed all the same.
    let used = line.used(model, input_tokens).or(reply.is_none().then_some(estimate));
    if let Some(reply) = &reply {
        let (succeeded, duration_ms) = (reply.is_ok(), began.elapsed().as_millis() as u64);
        call.note_model_use(&ModelUse {
            model,
            task_class: need.task_class,
            succeeded,
            duration_ms,
            usage: used,
        });
    }
    call.intent.close_with(move |db| {
        let account = account.clone();
        Box::pin(async move { account.replace(db, Some(booked), used).await })
    });
    reply.ok_or_else(Error::cancelled)?
}
