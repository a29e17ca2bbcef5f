//! Calling a model. What is said either way reaches the record only as a digest.

use std::{sync::Arc, time::Instant};

use odinn_core::error::{Error, Result};
use odinn_domains::{
    models::{
        Chat, Client, Message, Model, Outage, Part, Progress, Reply, Role, Runtime, Usage, code,
        spending::{self, Account},
    },
    records::asides::Aside,
};
use odinn_engine::{
    gate::{Capability, Declaration, Safety},
    runs::{
        Call, Keep, ModelNeed, ModelUse, Projection,
        Rule::{Count, Digest, Each, Known},
        Tool,
    },
};
use sqlx::SqliteConnection;

/// A job's time, in milliseconds: a local model may be very slow.
pub const PATIENCE: u32 = 3_600_000;

pub const RECORD: Projection = Projection {
    input: Keep::Ids(&[
        "sessionId",
        "projectId",
        "converse",
        "draft",
        "draftId",
        "maxTurns",
        "maxTokens",
        "temperature",
        "stream",
    ]),
    output: Keep::AllBut(&[
        Known(&[
            "provider",
            "model",
            "usage",
            "memory",
            "memoryIds",
            "sessionId",
            "incomplete",
            "draft",
        ]),
        Each("draft", &[Known(&["id", "paths"])]),
        Digest("content"),
        Count("toolCalls", "toolCallCount"),
    ]),
    drops_content: true,
};

pub fn tools() -> Vec<Tool> {
    let declaration = Declaration::reading(
        "model.chat",
        "Asks a language model once.",
        &[Capability::NETWORK_ACCESS],
    );
    let declaration = Declaration {
        safety: Safety::MODEL,
        ..declaration.or_legacy("model.chat")
    };
    vec![
        Tool::acting(declaration, RECORD, &Arc::new(()), |_, call, input| {
            chat(call, input)
        })
        .patient(|_, _| Some(PATIENCE)),
    ]
}

async fn chat(call: Call, mut chat: Chat) -> Result<Reply> {
    chat.check()?;
    fetch_pictures(&call, &mut chat.messages).await?;
    chat.retries
        .get_or_insert(call.settings.get::<Runtime>().model_retries);
    // Nothing tells who gave the earlier answers.
    let last_provider = chat
        .messages
        .iter()
        .any(|message| message.role == Role::Assistant)
        .then_some("");
    let need = ModelNeed {
        model: chat.model.as_deref(),
        task_class: chat.task_class.as_deref(),
        last_provider,
    };
    let mut model = call.model(&need).await?;
    let mut fallbacks = model
        .fallbacks(&call.settings, chat.fallback_models.as_deref())?
        .into_iter();
    let mut outages = Vec::new();
    loop {
        let (outcome, bill) = ask(&call, model, &chat).await;
        let can_go_on = |error: &Error| {
            error.code == Some(code::MODEL_DOWN) || bill.is_none() && !outages.is_empty()
        };
        let next = outcome
            .as_ref()
            .err()
            .filter(|error| can_go_on(error))
            .and_then(|_| fallbacks.next());
        match (outcome, next) {
            (Err(error), Some(next)) => {
                // At once, or the caps would count what was set aside for it against the next.
                if let Some(bill) = bill {
                    call.intent
                        .declare(move |db| Box::pin(async move { bill.settle(db).await }))
                        .await?;
                }
                let cause = call.executor.secrets.redactor().describe(&error);
                call.observer.tell_fallback(&cause, &next.to_string()).await;
                outages.push(Outage {
                    model: model.to_string(),
                    cause,
                });
                model = next;
            }
            (outcome, _) => {
                if let Some(bill) = bill {
                    call.intent.write_with_outcome(move |db| {
                        let bill = bill.clone();
                        Box::pin(async move { bill.settle(db).await })
                    });
                }
                return match outcome {
                    Ok(reply) => Ok(Reply {
                        fallback_from: outages,
                        ..reply
                    }),
                    Err(error) => Err(Outage::recount(&outages, error)),
                };
            }
        }
    }
}

/// Puts each picture that is kept aside in the place of its id.
async fn fetch_pictures(call: &Call, messages: &mut [Message]) -> Result<()> {
    for message in messages.iter_mut().filter(|message| message.has_pictures()) {
        let db = &mut *call.executor.readers.acquire().await?;
        for part in &mut message.parts {
            if let Part::KeptPicture(id) = part
                && let Ok(Aside::Picture(picture)) = Aside::load(db, call.aside_keys(), id).await
            {
                *part = Part::Picture(picture);
            }
        }
        message.replace_pictures(
            |part| matches!(part, Part::KeptPicture(_)),
            "[A picture that is no longer kept.]",
        );
    }
    Ok(())
}

/// What was set aside for a call, and what it came to.
#[derive(Clone)]
struct Bill {
    account: Account,
    booked: Usage,
    used: Option<Usage>,
}

impl Bill {
    async fn settle(&self, db: &mut SqliteConnection) -> Result<()> {
        self.account.replace(db, Some(self.booked), self.used).await
    }
}

/// There is no bill if the model could not be asked, for want of a key or of money.
async fn ask(call: &Call, model: Model<'_>, chat: &Chat) -> (Result<Reply>, Option<Bill>) {
    let input_tokens = chat.estimated_tokens();
    let estimate = Usage {
        input_tokens,
        output_tokens: 0,
        cost_usd: model.cost(input_tokens, 0),
    };
    let (client, mut bill) = match prepare(call, model, estimate).await {
        Ok(prepared) => prepared,
        Err(error) => return (Err(error), None),
    };
    let began = Instant::now();
    let mut progress = Progress::default();
    let asking = client.chat(model.name, chat, &mut progress, |text| {
        call.observer.say(text)
    });
    let reply = call.cancel.run_until_cancelled(asking).await;
    // A call that was given up on may be billed all the same.
    bill.used = progress
        .used(model, input_tokens)
        .or(reply.is_none().then_some(estimate));
    if let Some(reply) = &reply {
        call.note_model_use(&ModelUse {
            model,
            task_class: chat.task_class.as_deref(),
            succeeded: reply.is_ok(),
            duration_ms: began.elapsed().as_millis() as u64,
            usage: bill.used,
        });
    }
    (reply.unwrap_or_else(|| Err(Error::cancelled())), Some(bill))
}

/// Finds the key, and books the call within the day's caps.
async fn prepare<'a>(
    call: &'a Call,
    model: Model<'a>,
    estimate: Usage,
) -> Result<(Client<'a>, Bill)> {
    let client = Client::new(
        model.provider,
        model.provider.key(&call.executor.secrets)?,
        &call.executor.outbound,
    );
    let account = Account {
        day: spending::day_of(call.executor.clock.now()),
        run_id: call.root_id(),
        model: model.to_string(),
        unattended: call.caller.is_in_background(),
    };
    let caps = *call.settings.get();
    let booking = call.intent.declare(move |db| {
        Box::pin(async move {
            Ok(Bill {
                booked: account.reserve(db, caps, estimate).await?,
                account,
                used: None,
            })
        })
    });
    Ok((client, booking.await?))
}
