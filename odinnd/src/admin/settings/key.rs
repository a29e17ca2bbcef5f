//! One setting at a time, by its dotted name.

use odinn_core::{
    config::Config,
    error::{Error, Kind, Result},
    json::{Object, Written},
};
use serde::Serialize;
use serde_json::Value;

use super::{Editor, edit};
use crate::services::Services;

const MAX_SEGMENTS: usize = 16;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    ok: bool,
    key: String,
    value: Value,
    restart_required: bool,
}

/// The saved value, else the one that a new state folder has. No key gives the whole document.
pub fn get(config: &Config, key: Option<&str>) -> Result<Value> {
    let saved = config.current().saved.document.clone().into();
    let Some(key) = key else { return Ok(saved) };
    let find = |document: Value| {
        key.split('.')
            .try_fold(&document, |parent, name| parent.get(name))
            .cloned()
    };
    find(saved)
        .or_else(|| find(Config::initial().into()))
        .ok_or_else(|| {
            Error::new(
                Kind::NotFound,
                format!("{key} is not set, so any default applies"),
            )
            .hint("`odinn config get` prints all that are set.")
        })
}

/// `text` is JSON, or else a string. `null` takes the setting out, so that its default applies.
pub async fn set(
    services: &Services,
    editor: Editor,
    key: String,
    text: &str,
) -> Result<Assignment> {
    let value =
        match Written::parse("the value", text.as_bytes()).and_then(|written| written.value()) {
            // Nobody means these as a string, so the mistake in the JSON is what they need to hear.
            Err(error) if text.trim_start().starts_with(['{', '[']) => return Err(error),
            parsed => parsed.unwrap_or_else(|_| text.into()),
        };
    let section = key.split('.').next().unwrap_or_default();
    if !value.is_null() && !services.config.knows(section) {
        return Err(Error::not_found("setting", section)
            .hint("`odinn config get` prints all that are set."));
    }
    let name = key.clone();
    let new = value.clone();
    let saved = edit(services, editor, move |_, document| {
        assign(document, &name, new)
    })
    .await?;
    Ok(Assignment {
        ok: true,
        key,
        value,
        restart_required: services.needs_restart(&saved.settings),
    })
}

pub(super) fn assign(document: &mut Object, key: &str, value: Value) -> Result<()> {
    let mut names: Vec<&str> = key.split('.').collect();
    let well_formed = names.len() <= MAX_SEGMENTS && !names.contains(&"");
    let Some(last) = names.pop().filter(|_| well_formed) else {
        return Err(Error::invalid("not the name of a setting")
            .about(key)
            .hint("Names look like gateway.port."));
    };
    let mut parent = document;
    for name in names {
        parent = parent
            .entry(name)
            .or_insert_with(|| Object::new().into())
            .as_object_mut()
            .ok_or_else(|| {
                Error::invalid(format!("`{name}` holds no named settings"))
                    .hint("Set it as a whole.")
            })?;
    }
    match value {
        Value::Null => parent.shift_remove(last),
        value => parent.insert(last.into(), value),
    };
    Ok(())
}
