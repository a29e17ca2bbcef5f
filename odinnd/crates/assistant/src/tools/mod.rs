//! The built-in tools: thin, typed declarations over the domains below.

mod accounts;
pub mod aside;
mod basic;
pub mod changes;
mod computer;
pub mod drafts;
mod git;
pub mod memory;
pub mod model;
mod outside;
mod process;
pub mod records;
mod schedules;
pub mod skills;
mod views;
pub mod workbench;
mod workspace;

use std::sync::Arc;

use odinn_core::{state::StateDir, store::Scrubber};
use odinn_domains::{
    drafts::Drafts,
    files::changes::Changes,
    memory::Library,
    outside::World,
    sandbox::{Sandbox, workbench::Workbench},
};
use odinn_engine::{cron::ScheduleSignal, runs::Tool};
use sqlx::SqlitePool;

/// What tools use beyond their call.
pub struct Domains {
    pub state: StateDir,
    pub readers: SqlitePool,
    pub scrubber: Arc<Scrubber>,
    pub library: Arc<Library>,
    pub changes: Arc<Changes>,
    pub drafts: Arc<Drafts>,
    pub sandbox: Arc<Sandbox>,
    pub workbench: Arc<Workbench>,
    pub world: Arc<World>,
    pub schedule_signal: Arc<ScheduleSignal>,
}

pub fn all(domains: &Domains) -> Vec<Tool> {
    let families = [
        accounts::tools(domains),
        aside::tools(),
        basic::tools(),
        changes::tools(domains),
        computer::tools(domains),
        drafts::tools(domains),
        git::tools(domains),
        outside::tools(domains),
        model::tools(),
        process::tools(domains),
        memory::tools(domains),
        records::tools(domains),
        schedules::tools(domains),
        skills::tools(domains),
        workbench::tools(domains),
        workspace::tools(),
    ];
    families.into_iter().flatten().collect()
}

/// A model is sent a picture as one, never as base64 in a text.
fn without_picture(output: &mut serde_json::Value) {
    if let Some(fields) = output.as_object_mut()
        && fields.shift_remove("picture").is_some()
    {
        fields.insert("content".into(), "[A picture.]".into());
    }
}

/// Unless the model has set `field` itself.
fn set_default(
    input: &mut odinn_core::json::Object,
    field: &str,
    value: impl Into<serde_json::Value>,
) {
    input.entry(field).or_insert(value.into());
}
