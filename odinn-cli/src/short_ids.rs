//! Wherever a command names a record, the start of its id is enough.

use std::{collections::HashMap, convert::Infallible};

use clap::{Arg, ArgMatches, FromArgMatches};
use odinn_proto::{IdKind, ShortId};
use tonic::Code;

use crate::{
    Cli,
    commands::Command,
    daemon::Daemon,
    failure::{Failure, Result},
    guide, terminal,
};

/// The last words of the commands that only show something.
const SHOWING: [&str; 11] = [
    "events", "export", "list", "open", "preview", "read", "recall", "search", "show", "tasks",
    "verify",
];

/// `None` for an argument that names no record, or that makes one.
fn kind_of(words: &[&str], argument: &Arg) -> Option<IdKind> {
    let value_name = argument.get_value_names().and_then(<[_]>::first);
    let name = argument.get_long().or(value_name.map(AsRef::as_ref))?;
    Some(match (words, name) {
        (_, "session") => IdKind::Session,
        (_, "project") => IdKind::Project,
        (_, "goal") => IdKind::Goal,
        (["memory", "accept" | "dismiss"], "ID") => IdKind::Suggestion,
        (["memory", ..], "id" | "target" | "MEMORY") => IdKind::Memory,
        (["show" | "usage"], "run") | (["run" | "tasks", ..], "ID") => IdKind::Run,
        (["undo" | "proof" | "capsule", ..], "RUN") | (_, "source-run") => IdKind::Run,
        (["job", ..], "ID") | (_, "job") => IdKind::Job,
        (["approve" | "deny"], "ID") => IdKind::Approval,
        (["grant", ..], "ID") => IdKind::Grant,
        (["cron", ..], "ID") => IdKind::Schedule,
        (["draft", ..], "ID") => IdKind::Draft,
        (["checkpoint" | "rewind", ..], "ID") => IdKind::Checkpoint,
        (["graph", ..], "ID") => IdKind::Graph,
        _ => return None,
    })
}

/// The command with whole ids in it. `None` if it had them already.
pub async fn spell_out(
    daemon: &Daemon,
    mut grammar: &clap::Command,
    mut matches: &ArgMatches,
) -> Result<Option<Command>> {
    let mut words = Vec::new();
    while let Some((word, inner)) = matches.subcommand()
        && let Some(subcommand) = grammar.find_subcommand(word)
    {
        words.push(word);
        (grammar, matches) = (subcommand, inner);
    }
    let only_shows = words.last().is_some_and(|word| SHOWING.contains(word));
    let mut respelt = None;
    for argument in grammar.get_arguments() {
        let Some(kind) = kind_of(&words, argument) else {
            continue;
        };
        let name = argument.get_id().as_str();
        let mut wholes = HashMap::new();
        for typed in matches
            .try_get_many::<String>(name)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
        {
            let whole = resolve(daemon, kind, typed, only_shows).await?;
            wholes.extend((whole != *typed).then(|| (typed.clone(), whole)));
        }
        if !wholes.is_empty() {
            let root = respelt.unwrap_or_else(guide::whole_grammar);
            respelt = Some(respelling(root, &words, name, wholes));
        }
    }
    let Some(grammar) = respelt else {
        return Ok(None);
    };
    let matches = grammar.try_get_matches().map_err(Failure::Usage)?;
    Ok(Cli::from_arg_matches(&matches)
        .map_err(Failure::Usage)?
        .command)
}

/// An id that somebody chose may be the start of another: a script that asks for `deploy` after it
/// has gone must not get `deploy-staging`.
async fn resolve(daemon: &Daemon, kind: IdKind, typed: &str, only_shows: bool) -> Result<String> {
    let short = |may_be_chosen| ShortId {
        kind: kind.into(),
        typed: typed.into(),
        may_be_chosen,
    };
    let is_attended = terminal::is_attended();
    let whole = find(daemon, short(only_shows && is_attended)).await?;
    if whole != typed || only_shows || !is_attended {
        return Ok(whole);
    }
    let guess = find(daemon, short(true)).await?;
    if guess != typed {
        terminal::confirm(&format!("There is no {typed}. Do you mean {guess}?"))?;
    }
    Ok(guess)
}

async fn find(daemon: &Daemon, short: ShortId) -> Result<String> {
    let typed = short.typed.clone();
    match daemon.client().await?.find_id(short).await {
        Ok(found) => Ok(found.into_inner().id),
        // An older daemon still takes whole ids.
        Err(status) if status.code() == Code::Unimplemented => Ok(typed),
        Err(status) => Err(status.into()),
    }
}

/// `command`, in which one argument reads each key of `wholes` as its value.
fn respelling(
    command: clap::Command,
    words: &[&str],
    name: &str,
    wholes: HashMap<String, String>,
) -> clap::Command {
    if let [word, rest @ ..] = words {
        return command.mut_subcommand(word, |inner| respelling(inner, rest, name, wholes));
    }
    let whole = move |typed: &str| {
        Ok::<String, Infallible>(wholes.get(typed).map_or(typed, String::as_str).into())
    };
    command.mut_args(|argument| match argument.get_id() == name {
        true => argument.value_parser(whole.clone()),
        false => argument,
    })
}
