//! `agent.run`: a model that calls tools until it has an answer.
//!
//! `machine` decides what happens next, and does no I/O. `driver` does what it says, each model
//! call and each tool call as a child run on the one execution path.

mod asking;
mod attachments;
mod briefing;
mod calls;
mod check;
mod choice;
mod closing;
mod compaction;
mod context;
mod conversation;
mod drafting;
mod driver;
mod excerpt;
mod exchange;
mod gist;
mod guides;
mod history;
mod learning;
mod links;
mod machine;
mod note;
mod opening;
mod optional;
mod owner;
mod places;
mod prompt;
mod provenance;
mod recollection;
mod shelf;
mod state;
mod summary;
mod task;
pub mod textual;
mod thread;
mod toolbox;
mod turns;
mod unseen;

use futures_util::FutureExt;
use odinn_engine::{
    gate::{Arguments, Capability, Declaration, Safety},
    runs::Tool,
};

pub use self::{
    attachments::SERVER_PROMPT,
    check::check_model,
    learning::keep_learning,
    shelf::sweep_asides,
    thread::{exposure_in, latest_session},
    toolbox::SEARCH,
};
use crate::tools::{
    Domains,
    model::{PATIENCE, RECORD},
    records,
};

pub fn tools(domains: &Domains) -> [Tool; 3] {
    let reading = records::reads(
        "session.conversation",
        "Gives a session's messages, latest first, with a model's calls.",
    );
    [
        run(domains),
        learning::tool(domains),
        Tool::reading(reading, records::RECORD, conversation::read).tidying(),
    ]
}

fn run(domains: &Domains) -> Tool {
    let description = "Has a language model work on a task, calling tools until it has an answer.";
    let declaration = Declaration::reading(
        "agent.run",
        description,
        &[Capability::AGENT_DELEGATE, Capability::NETWORK_ACCESS],
    );
    let declaration = Declaration {
        safety: Safety::MODEL,
        arguments: Arguments::NONE.with_files("files"),
        ..declaration.or_legacy("agent.run")
    };
    let workbench = domains.workbench.clone();
    let library = domains.library.clone();
    let drive = move |call, task| {
        let library = library.clone();
        driver::run(workbench.clone(), call, task)
            .inspect(move |_| library.has_lessons.notify_one())
    };
    Tool::driving(declaration, RECORD, drive).patient(|_, _| Some(PATIENCE))
}
