//! Long-term memory. As with other records, nothing typed reaches the audit.

use std::sync::Arc;

use odinn_core::{
    error::{Error, Result},
    json::Object,
    store::Scrubber,
    text::visible,
};
use odinn_domains::memory::{
    self, Library, NewMemory, Origin, StoredMemory, Via, browse, compact, import, profile, recall,
    suggestions, write,
};
use odinn_engine::{
    approvals::origin,
    gate::{Declaration, Safety},
    runs::{Assessed, Call, Explanation, Exposure, Offer, Tool},
};
use odinn_proto::replies::Assessment;
use sqlx::SqliteConnection;

use super::{
    Domains,
    records::{RECORD, by_agent, reads, writes},
};

pub const PROFILE: &str = "memory.profile";

pub fn tools(
    Domains {
        readers,
        scrubber,
        library,
        ..
    }: &Domains,
) -> Vec<Tool> {
    let read = |name, description| reads(name, description).or_legacy("memory.read");
    let change = |name, description| writes(name, description).or_legacy("memory.write");
    let [searching, recalling, importing] = [library; 3].map(Clone::clone);
    let lookups = [
        Tool::querying(
            read("memory.open", "Gives one memory."),
            RECORD,
            readers,
            browse::open,
        )
        .offered(offer(&["id"]).on_request()),
        Tool::querying(
            read("memory.browse", "Lists a namespace, newest first."),
            RECORD,
            readers,
            browse::browse,
        )
        .offered(offer(&["namespace"]).on_request()),
        Tool::querying(
            read("memory.curate", "Lists memories by kind, newest first."),
            RECORD,
            readers,
            browse::curate,
        )
        .offered(offer(&[]).on_request()),
        Tool::querying(
            reads("memory.export", "Lists whole memories, oldest first."),
            RECORD,
            readers,
            browse::export,
        ),
        Tool::reading(
            read(
                "memory.search",
                "Finds stored memories by their words, or by filters alone.",
            ),
            RECORD,
            move |_, input| recall::search(searching.clone(), input),
        )
        .offered(offer(&["query"]).unlisted_beside("memory.recall")),
        Tool::reading(
            read(
                "memory.recall",
                "Finds what the owner once had remembered. It does not look in files.",
            ),
            RECORD,
            move |_, input| recall::recall(recalling.clone(), input),
        )
        .offered(offer(&["query"])),
        Tool::writing(
            change("memory.forget", "Erases a memory."),
            RECORD,
            write::forget,
        )
        .offered(offer(&["targetId"]))
        .then(scrubber, Scrubber::scrub),
        Tool::querying(
            read(PROFILE, "Lists the pinned memories."),
            RECORD,
            readers,
            profile::read,
        ),
        Tool::writing(
            Declaration {
                safety: Safety::REVIEW,
                ..change(
                    "memory.pin",
                    "Asks the owner to have a memory shown to you in every chat.",
                )
            },
            RECORD,
            profile::pin,
        )
        .explained(library, explain_pin)
        .offered(offer(&["targetId"])),
        Tool::writing(
            change("memory.unpin", "Takes a memory out of the profile."),
            RECORD,
            profile::unpin,
        ),
        Tool::querying(
            reads(
                "memory.suggestions",
                "Lists what the learning pass would remember.",
            ),
            RECORD,
            readers,
            suggestions::list,
        ),
        Tool::writing(
            writes("memory.dismiss", "Erases a suggested memory."),
            RECORD,
            suggestions::dismiss,
        )
        .then(scrubber, Scrubber::scrub),
    ];
    let additions = [
        Tool::preparing(
            change(
                "memory.remember",
                "Stores a fact for later conversations, unless it is stored already.",
            ),
            RECORD,
            with_origin,
            remember,
        )
        .offered(
            offer(&["text", "kind", "subject"])
                .everyday(7, "remember something for later")
                .addition()
                .completed_by(as_derived),
        ),
        Tool::preparing(
            change("memory.correct", "Replaces a memory with a correction."),
            RECORD,
            with_origin,
            correct,
        )
        .offered(offer(&["targetId", "text"]).completed_by(as_derived))
        .then(scrubber, Scrubber::scrub),
        Tool::writing(
            writes("memory.accept", "Stores a suggested memory."),
            RECORD,
            suggestions::accept,
        )
        .then(scrubber, Scrubber::scrub),
        Tool::writing(
            change(
                "memory.compact",
                "Stores a session's last turns as its summary.",
            ),
            RECORD,
            compact::compact,
        ),
        Tool::preparing(
            writes(
                "memory.import",
                "Stores all the memories in some JSON Lines, or none.",
            ),
            RECORD,
            move |call, input| {
                import::prepare(importing.clone(), call.executor.audit.clone(), input)
            },
            import::finish,
        ),
    ];
    let additions =
        additions.map(|tool| tool.then(library, |library| async move { library.meaning.wake() }));
    lookups
        .into_iter()
        .chain(additions)
        .map(Tool::tidying)
        .collect()
}

async fn with_origin<I>(call: Call, input: I) -> Result<(I, Origin)> {
    let mut origin = Origin {
        via: Via::Owner,
        run_id: call.root_id(),
        session_id: None,
    };
    if let Some(choice) = call.caller.model {
        let asker = origin::of(
            &mut *call.executor.readers.acquire().await?,
            call.id.as_str(),
        )
        .await?;
        origin.session_id = asker.session.map(|session| session.id);
        origin.via = if choice.exposure == Exposure::NONE {
            Via::Chat
        } else {
            Via::Reading
        };
    }
    Ok((input, origin))
}

async fn explain_pin(_: Arc<Library>, call: Call, target: profile::Target) -> Result<Explanation> {
    let id = String::from(target.target_id);
    let text = memory::texts_by_id(&mut *call.executor.readers.acquire().await?, &[&id])
        .await?
        .remove(&id);
    let text = text.ok_or_else(|| Error::not_found("memory", &id))?;
    Ok(Explanation {
        summary: "pin this memory, which every chat will then get".into(),
        account: Some(visible::text(text.as_bytes())),
        ..Explanation::default()
    })
}

async fn correct(
    db: &mut SqliteConnection,
    (correction, origin): (write::Correction, Origin),
) -> Result<StoredMemory> {
    write::correct(db, correction, origin).await
}

async fn remember(
    db: &mut SqliteConnection,
    (memory, origin): (NewMemory, Origin),
) -> Result<Assessed<StoredMemory>> {
    let stored = write::remember(db, memory, origin).await?;
    let assessment = Assessment {
        has_learned: !stored.duplicate,
        ..Assessment::default()
    };
    Ok(Assessed {
        output: stored,
        assessment,
    })
}

fn offer(fields: &'static [&'static str]) -> Offer {
    const NOISE: &[&str] = &[
        "type",
        "status",
        "tier",
        "summary",
        "schemaVersion",
        "selection",
        "generatedAt",
        "byMeaning",
        "origin",
        "score",
    ];
    Offer::of(fields).transient().without_noise(NOISE)
}

/// A model may not claim that the user has vouched for a memory, nor pin it.
fn as_derived(input: &mut Object) {
    input.retain(|name, _| !name.starts_with("pin"));
    by_agent(input);
    input.insert("authority".into(), "agent-derived".into());
}
