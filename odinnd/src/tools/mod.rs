//! The built-in tools: thin, typed declarations over the domains below.

mod basic;
mod git;
mod workspace;

use crate::runs::Registry;

pub fn registry() -> Registry {
    Registry::default()
        .with(basic::Echo)
        .with(basic::Healthcheck)
        .with(git::Diff)
        .with(git::Log)
        .with(git::Status)
        .with(workspace::Diff)
        .with(workspace::List)
        .with(workspace::Read)
        .with(workspace::ReadText)
        .with(workspace::Search)
        .with(workspace::Stat)
}
