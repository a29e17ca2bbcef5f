//! Long-term memory. As with other records, nothing typed reaches the audit.

use super::Domains;
use super::records::{RECORD, reads, writes};
use crate::memory::{browse, compact, import, recall, write};
use crate::runs::Tool;
use crate::store::Scrubber;

pub fn tools(Domains { readers, scrubber, library, .. }: &Domains) -> Vec<Tool> {
    let read = |name, description| reads(name, description).or_legacy("memory.read");
    let change = |name, description| writes(name, description).or_legacy("memory.write");
    let [searching, recalling, importing] = [library; 3].map(Clone::clone);
    let lookups = [
        Tool::querying(read("memory.open", "Gives one memory."), RECORD, readers, browse::open),
        Tool::querying(
            read("memory.browse", "Lists a namespace, newest first."),
            RECORD,
            readers,
            browse::browse,
        ),
        Tool::querying(
            read("memory.curate", "Lists memories by kind, newest first."),
            RECORD,
            readers,
            browse::curate,
        ),
        Tool::querying(
            reads("memory.export", "Lists whole memories, oldest first."),
            RECORD,
            readers,
            browse::export,
        ),
        Tool::reading(
            read("memory.search", "Finds memories by their words, or by filters alone."),
            RECORD,
            move |_, input| recall::search(searching.clone(), input),
        ),
        Tool::reading(
            read("memory.recall", "Finds the memories that bear on a question."),
            RECORD,
            move |_, input| recall::recall(recalling.clone(), input),
        ),
        Tool::writing(change("memory.forget", "Erases a memory."), RECORD, write::forget)
            .then(scrubber, Scrubber::scrub),
    ];
    let additions = [
        Tool::writing(
            change("memory.remember", "Stores a memory, unless it is stored already."),
            RECORD,
            write::remember,
        ),
        Tool::writing(
            change("memory.correct", "Replaces a memory with a correction."),
            RECORD,
            write::correct,
        )
        .then(scrubber, Scrubber::scrub),
        Tool::writing(
            change("memory.compact", "Stores a session's last turns as its summary."),
            RECORD,
            compact::compact,
        ),
        Tool::preparing(
            writes("memory.import", "Stores all the memories in some JSON Lines, or none."),
            RECORD,
            move |input| import::parse(importing.clone(), input),
            import::store,
        ),
    ];
    let additions = additions.map(|tool| tool.then(library, |library| async move { library.meaning.wake() }));
    lookups.into_iter().chain(additions).map(Tool::tidying).collect()
}
