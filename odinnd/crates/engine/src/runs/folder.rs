//! A call that works in one of the operator's other folders. From its admission on, that folder is
//! its workspace, so rules, grants, approvals and undo apply there as they do anywhere.

use std::path::PathBuf;

use odinn_core::{
    config::Settings,
    error::{Error, Kind, Result},
};
use odinn_domains::files::workspace::Folders;
use schemars::Schema;
use serde_json::json;

use super::{Request, TOKEN_FIELD};
use crate::gate::Declaration;

/// The input field that names the folder. The tool does not see it.
pub const FOLDER_FIELD: &str = "folder";

/// `None` if the request names none. One that `was_approved` has had its folder fixed.
pub(super) fn named_root(
    tool: &Declaration,
    request: &Request,
    settings: &Settings,
    was_approved: bool,
) -> Result<Option<PathBuf>> {
    let Some(name) = request
        .input
        .get(FOLDER_FIELD)
        .filter(|name| tool.takes_folder && !name.is_null())
    else {
        return Ok(None);
    };
    let refuse = |cause: &str, hint: &str| Err(Error::new(Kind::Policy, cause).hint(hint));
    // Such a call is meant to stay in a copy of the workspace, or within a token's paths.
    if request.caller.is_confined() || request.input.contains_key(TOKEN_FIELD) {
        return refuse(
            "this call cannot leave its workspace",
            "Leave out `folder`.",
        );
    }
    if request.caller.draft.is_some() && tool.changes_files {
        return refuse(
            "a draft covers its workspace alone, so other folders may only be read",
            "Make that change outside a draft.",
        );
    }
    let root = settings
        .get::<Folders>()
        .root(name.as_str().unwrap_or_default(), tool.changes_files)?;
    if was_approved && request.caller.workspace.as_deref() != Some(root) {
        return refuse(
            "the folder has been moved since approval was asked for",
            "Make the call again.",
        );
    }
    Ok(Some(root.into()))
}

pub fn with_folder_field(mut schema: Schema) -> Schema {
    schema.ensure_object()["properties"][FOLDER_FIELD] = json!({
        "description": "The name of another folder to work in, from `odinn config folder`.",
        "type": ["string", "null"],
        "minLength": 1,
    });
    schema
}
