//! Long-term memory. As with other records, nothing typed reaches the audit.

use odinn_core::{error::Result, json::Object, store::Scrubber};
use odinn_domains::memory::{NewMemory, StoredMemory, browse, compact, import, recall, write};
use odinn_engine::runs::{Assessed, Offer, Tool};
use odinn_proto::replies::Assessment;
use sqlx::SqliteConnection;

use super::{
    Domains,
    records::{RECORD, by_agent, reads, writes},
};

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
    ];
    let additions = [
        Tool::writing(
            change(
                "memory.remember",
                "Stores a fact for later conversations, unless it is stored already.",
            ),
            RECORD,
            remember,
        )
        .offered(
            offer(&["text", "kind", "subject"])
                .everyday(7, "remember something for later")
                .addition()
                .completed_by(as_derived),
        ),
        Tool::writing(
            change("memory.correct", "Replaces a memory with a correction."),
            RECORD,
            write::correct,
        )
        .offered(offer(&["targetId", "text"]).completed_by(as_derived))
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

async fn remember(db: &mut SqliteConnection, memory: NewMemory) -> Result<Assessed<StoredMemory>> {
    let stored = write::remember(db, memory).await?;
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
        "score",
    ];
    Offer::of(fields).transient().without_noise(NOISE)
}

/// A model may not claim that the user has vouched for a memory.
fn as_derived(input: &mut Object) {
    by_agent(input);
    input.insert("authority".into(), "agent-derived".into());
}
