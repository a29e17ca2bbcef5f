//! `memory.learn`: finding lasting facts in what the owner has said.
//!
//! The model that writes the facts sees the owner's messages and nothing else. It is then asked how
//! each stands to what is known, and of that answer only a word and a number are used.

use std::sync::Arc;

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json,
    secrets::Redactor,
    store::Scrubber,
    text::{self, words},
};
use odinn_domains::{
    memory::{
        self, Learning, Library, Memory, MemorySection, Via, compact,
        lessons::{self, Lesson},
        suggestions::Suggestion,
    },
    models::{Message, Role},
    records::Label,
};
use odinn_engine::runs::{Call, Caller, Executor, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::SqliteConnection;

use super::{optional::if_allowed, owner};
use crate::tools::{Domains, model::PATIENCE, records};

const LEARN: &str = "memory.learn";

/// What is longer has been pasted, and is seldom about the owner.
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_FACTS: usize = 8;
const MAX_FACT_CHARS: usize = 300;
const MAX_COMPARED: usize = 5;
const RETRY_MILLISECONDS: i64 = 3_600_000;

const FINDING: &str = "These are messages that a person wrote to their assistant. List the lasting facts and \
    preferences that they state about themselves and the people close to them: what will still be true \
    and useful in a month. Leave out questions, tasks, passing states, guesses, quoted text and secrets. \
    Write each as one short sentence in the first person, the present tense and the person's own \
    language, on a line that starts with \"- \". Most chats have none; then write NONE.";

const COMPARING: &str = "Compare a person's new statement with their numbered earlier ones. Answer SAME and \
    a number if that one says it already, REPLACES and a number if that one is no longer true because of \
    it, and otherwise NEW. Write nothing else.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Learn {
    /// By default, each chat with messages that no pass has read.
    session_id: Option<Label>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Learned {
    stored: usize,
    suggested: usize,
}

/// What came of one chat, and what is to become of it.
struct Pass {
    lesson: Lesson,
    run_id: String,
    mode: Learning,
    facts: Vec<Fact>,
}

struct Fact {
    text: String,
    replaces: Option<Memory>,
}

pub fn tool(domains: &Domains) -> Tool {
    let declaration = records::writes(
        LEARN,
        "Looks for lasting facts in the owner's new messages.",
    );
    Tool::preparing(declaration, records::RECORD, study_all, settle)
        .patient(|_, _| Some(PATIENCE))
        .then(&domains.scrubber, Scrubber::scrub)
        .then(
            &domains.library,
            |library| async move { library.meaning.wake() },
        )
        .tidying()
}

/// The background task: a pass over each chat once it has gone quiet.
pub async fn keep_learning(executor: Arc<Executor>, library: Arc<Library>) {
    executor
        .clock
        .keep_deadlines(&library.has_lessons, || learn_next(&executor))
        .await;
}

async fn learn_next(executor: &Arc<Executor>) -> Result<Option<Time>> {
    let Some((session_id, due_at)) = lessons::waiting(&executor.readers)
        .await?
        .into_iter()
        .next()
    else {
        return Ok(None);
    };
    if due_at > executor.clock.now() {
        return Ok(Some(due_at));
    }
    // As a job's would, its spending counts as unattended.
    let mut caller = Caller {
        submitted: true,
        ..Caller::named("learning")
    };
    caller.bounds.cannot_wait = true;
    let input = json::to_object(&json!({"sessionId": session_id}));
    if let Err(error) = executor.invoke(LEARN, input, caller).await {
        tracing::warn!(
            "nothing was learned from {session_id}, which is tried again in an hour: {error}"
        );
        let until = Time(executor.clock.now().0 + RETRY_MILLISECONDS);
        executor
            .audit
            .change(move |db| {
                Box::pin(async move { lessons::postpone(db, &session_id, until).await })
            })
            .await?;
    }
    Ok(Some(due_at))
}

async fn study_all(call: Call, Learn { session_id: wanted }: Learn) -> Result<Vec<Pass>> {
    let mode = call.settings.get::<MemorySection>().learn;
    let mut passes = Vec::new();
    for (session_id, _) in lessons::waiting(&call.executor.readers).await? {
        if wanted.as_deref().is_none_or(|wanted| wanted == session_id) {
            let lesson = Lesson::of(&call.executor.readers, session_id).await?;
            let facts = if mode == Learning::Off {
                Vec::new()
            } else {
                study(&call, &lesson).await?
            };
            passes.push(Pass {
                lesson,
                run_id: call.id.to_string(),
                mode,
                facts,
            });
        }
    }
    Ok(passes)
}

async fn study(call: &Call, lesson: &Lesson) -> Result<Vec<Fact>> {
    let framed = |(_, message): &(i64, String)| {
        // A key that is cut in two would not be known.
        let typed = call
            .executor
            .secrets
            .redactor()
            .redact_content(owner::typed(message));
        format!(
            "<message>{}</message>\n",
            text::first_chars(&typed, MAX_MESSAGE_CHARS)
        )
    };
    let answer = ask(
        call,
        lesson,
        FINDING,
        &String::from_iter(lesson.messages.iter().map(framed)),
    )
    .await?;
    let listed = answer
        .lines()
        .filter_map(|line| line.trim().strip_prefix(['-', '*']))
        .map(str::trim);
    let is_fact = |fact: &&str| {
        (1..=MAX_FACT_CHARS).contains(&fact.chars().count())
            && !fact.contains(Redactor::MASK)
            && !fact.starts_with("NONE")
    };
    let mut facts = Vec::new();
    for text in listed.filter(is_fact).take(MAX_FACTS) {
        facts.extend(compare(call, lesson, text).await?);
    }
    Ok(facts)
}

/// `None` if it is known already.
async fn compare(call: &Call, lesson: &Lesson, text: &str) -> Result<Option<Fact>> {
    let query = json!({"query": text, "limit": MAX_COMPARED, "scopeType": "global"});
    let found = if_allowed(call, "memory.recall", query)
        .await
        .unwrap_or_default();
    let mut known: Vec<Memory> =
        json::decode_field("memories", &found["memories"]).unwrap_or_default();
    if known
        .iter()
        .any(|memory| words::in_order(&memory.text) == words::in_order(text))
    {
        return Ok(None);
    }
    known.retain(is_the_owners);
    let mut fact = Fact {
        text: text.into(),
        replaces: None,
    };
    if known.is_empty() {
        return Ok(Some(fact));
    }

    let numbered = (1..)
        .zip(&known)
        .map(|(number, memory)| format!("{number}. {}\n", memory.text));
    let question = format!("Earlier:\n{}New: {text}", String::from_iter(numbered));
    let verdict = ask(call, lesson, COMPARING, &question)
        .await?
        .to_uppercase();
    let number = verdict
        .chars()
        .find_map(|digit| digit.to_digit(10)?.checked_sub(1));
    let named = number.and_then(|number| known.into_iter().nth(number as usize));
    let is_known = named.is_some() && verdict.contains("SAME");
    fact.replaces = named.filter(|_| verdict.contains("REPLACES"));
    Ok((!is_known).then_some(fact))
}

/// Nothing that a stranger wrote can be in it, and one sentence could stand for it.
fn is_the_owners(memory: &Memory) -> bool {
    let is_own = memory
        .origin
        .as_ref()
        .map_or(memory.authority.starts_with("user"), |origin| {
            origin.via != Via::Reading
        });
    is_own && memory.source != compact::SOURCE && memory.text.chars().count() <= MAX_FACT_CHARS
}

async fn ask(call: &Call, lesson: &Lesson, orders: &str, question: &str) -> Result<String> {
    let question = call
        .executor
        .secrets
        .redactor()
        .redact_content(question)
        .into_owned();
    let messages = [
        Message::new(Role::System, orders),
        Message::new(Role::User, question),
    ];
    let input =
        json!({"model": lesson.model, "fallbackModels": [], "messages": messages, "stream": true});
    let attempt = call.side_call("model.chat", json::to_object(&input));
    let reply = call.executor.attempt(attempt).await?.into_result()?.output;
    reply["content"]
        .as_str()
        .map(Into::into)
        .ok_or_else(|| Error::internal("a model's reply has no text"))
}

async fn settle(db: &mut SqliteConnection, passes: Vec<Pass>) -> Result<Learned> {
    let mut learned = Learned::default();
    for Pass {
        lesson,
        run_id,
        mode,
        facts,
    } in passes
    {
        if !lesson.finish(db).await? {
            continue;
        }
        for Fact { text, replaces } in facts {
            // Only the owner changes the profile.
            let is_automatic =
                mode == Learning::Auto && replaces.as_ref().is_none_or(|memory| !memory.pinned);
            let standing = memory::texts_by_id(
                db,
                &Vec::from_iter(replaces.iter().map(|memory| &memory.id)),
            )
            .await?;
            let suggestion = Suggestion::new(
                text,
                standing.into_keys().next(),
                &lesson.session_id,
                &run_id,
            );
            if is_automatic {
                learned.stored +=
                    usize::from(!suggestion.store(db, "agent-derived").await?.duplicate);
            } else {
                learned.suggested += usize::from(suggestion.propose(db).await?);
            }
        }
    }
    Ok(learned)
}
