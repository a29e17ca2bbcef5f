//! Projects, sessions and goals. The record keeps their ids, and only a keyed digest of anything
//! typed.

use std::sync::Arc;

use odinn_core::{error::Result, json::Object, store::Scrubber};
use odinn_domains::{
    memory::{Library, chats},
    records::{goals, messages, projects, sessions},
};
use odinn_engine::{
    gate::{Capability, Declaration, Safety},
    runs::{Assessed, CHILD_ACTOR, Keep, Offer, Projection, Tool},
};
use odinn_proto::replies::Assessment;

use super::Domains;

pub const RECORD: Projection = Projection {
    input: Keep::Ids(&[
        "id",
        "projectId",
        "sessionId",
        "goalId",
        "targetId",
        "scopeId",
        "limit",
        "includeArchived",
    ]),
    output: Keep::Bare(&[
        "id",
        "type",
        "at",
        "projectId",
        "sessionId",
        "goalId",
        "targetId",
        "scopeType",
        "scopeId",
        "status",
        "role",
        "kind",
        "tier",
        "supersedes",
        "duplicate",
        "forgotten",
        "hasMore",
        "count",
        "imported",
        "duplicates",
    ]),
    drops_content: true,
};

pub fn reads(name: &'static str, description: &'static str) -> Declaration {
    Declaration::reading(name, description, &[Capability::WORKSPACE_INSPECT])
}

pub fn writes(name: &'static str, description: &'static str) -> Declaration {
    Declaration {
        safety: Safety::WRITE,
        ..Declaration::reading(name, description, &[Capability::WORKSPACE_MUTATE])
    }
}

pub fn tools(
    Domains {
        readers,
        scrubber,
        library,
        ..
    }: &Domains,
) -> Vec<Tool> {
    let read = |name, description| reads(name, description).or_legacy("session.read");
    let write = |name, description| writes(name, description).or_legacy("session.write");
    let goal = |name, description| writes(name, description).or_legacy("goal.write");
    let library = library.clone();
    let tools = [
        Tool::querying(
            read(
                "project.list",
                "Lists projects with their counts, oldest first.",
            ),
            RECORD,
            readers,
            projects::list,
        ),
        Tool::writing(
            write("project.create", "Makes a project."),
            RECORD,
            projects::create,
        ),
        Tool::writing(
            write(
                "project.update",
                "Renames, describes or archives a project.",
            ),
            RECORD,
            projects::update,
        ),
        Tool::querying(
            read("session.list", "Lists sessions, oldest first."),
            RECORD,
            readers,
            sessions::list,
        ),
        Tool::querying(
            read("session.read", "Gives a session's messages, oldest first."),
            RECORD,
            readers,
            messages::read,
        ),
        Tool::reading(reads("session.search", "Finds the messages of past chats: those that hold all of some words, and then related ones."), RECORD, move |_, input| search(library.clone(), input)).offered(Offer::of(&["query"]).transient()),
        Tool::writing(
            write("session.create", "Makes a session."),
            RECORD,
            sessions::create,
        ),
        Tool::writing(
            write("session.message", "Adds a message to a session."),
            RECORD,
            messages::append,
        ),
        Tool::writing(
            write("session.update", "Renames or moves a session."),
            RECORD,
            sessions::update,
        ),
        Tool::writing(
            write("session.rename", "Renames a session."),
            RECORD,
            sessions::rename,
        ),
        Tool::writing(
            write("session.assign", "Moves a session to another project."),
            RECORD,
            sessions::assign,
        ),
        Tool::writing(
            write(
                "session.delete",
                "Erases a session, its messages and its summary.",
            ),
            RECORD,
            sessions::delete,
        )
        .removing()
        .then(scrubber, Scrubber::scrub),
        Tool::querying(
            reads("goal.list", "Lists goals, oldest first.").or_legacy("goal.read"),
            RECORD,
            readers,
            goals::list,
        )
        .offered(Offer::of(&["status"])),
        Tool::writing(
            goal("goal.create", "Makes a goal for a project or a session."),
            RECORD,
            goals::create,
        )
        .offered(
            Offer::of(&["title", "description"])
                .addition()
                .completed_by(by_agent),
        ),
        Tool::writing(
            goal("goal.update", "Changes a goal, or adds a note to it."),
            RECORD,
            goals::update,
        )
        .offered(Offer::of(&["goalId", "status", "note"]).completed_by(by_agent)),
    ];
    tools.map(Tool::tidying).into()
}

pub fn by_agent(input: &mut Object) {
    input.insert("source".into(), CHILD_ACTOR.into());
}

async fn search(
    library: Arc<Library>,
    input: messages::Search,
) -> Result<Assessed<messages::Hits>> {
    let hits = chats::search(&library, input).await?;
    let assessment = Assessment {
        quoted_sessions: hits.session_ids(),
        ..Assessment::default()
    };
    Ok(Assessed {
        output: hits,
        assessment,
    })
}
