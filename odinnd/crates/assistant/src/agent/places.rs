//! Models write paths as people do: from the root, from `~`, or with `..`. Tools take them relative
//! to one folder.

use std::path::{Component, Path, PathBuf};

use odinn_core::json::Object;
use odinn_domains::{
    files::workspace::{self, Folders},
    sandbox::workbench,
};
use odinn_engine::runs::{Call, FOLDER_FIELD, Tool};

/// A path that lies in no open folder stays absolute, so that the tool refuses it on the record.
pub fn make_relative(call: &Call, tool: &Tool, input: &mut Object) {
    let arguments = &tool.declaration.arguments;
    if !arguments.has_paths() {
        return;
    }
    let root = &call.site.root;
    let mut absolute = Vec::new();
    let mut has_relative = false;
    for &field in arguments.paths {
        match input
            .get(field)
            .and_then(|path| path.as_str())
            .map(|path| as_absolute(path, root))
        {
            Some(Some(path)) => absolute.push((field, path)),
            Some(None) => has_relative = true,
            None => {}
        }
    }
    if absolute.is_empty() {
        return;
    }

    // Commands know a draft's files by another path.
    let in_container = call.draft.as_ref().map(|_| workbench::WORKSPACE.into());
    let roots = [
        Some(root.clone()),
        workspace::real_folder(root).ok(),
        in_container,
    ];
    let in_workspace = |path: &Path| {
        roots
            .iter()
            .flatten()
            .find_map(|root| Some(path.strip_prefix(root).ok()?.to_owned()))
    };
    let folders = call.settings.get::<Folders>();
    let holder = |path| {
        folders
            .holding(path)
            .filter(|_| in_workspace(path).is_none())
    };
    // One call works in one folder.
    let shared = holder(&absolute[0].1)
        .map(|(name, _)| name)
        .filter(|&first| {
            tool.declaration.takes_folder
                && !has_relative
                && absolute
                    .iter()
                    .all(|(_, path)| holder(path).is_some_and(|(name, _)| name == first))
        });
    for (field, path) in &absolute {
        let within = match shared {
            Some(_) => holder(path).map(|(_, within)| within.to_owned()),
            None => in_workspace(path),
        };
        let written = within.as_ref().unwrap_or(path).to_string_lossy();
        input.insert(
            (*field).into(),
            if written.is_empty() {
                ".".into()
            } else {
                written.into()
            },
        );
    }
    // A full path says where it lies, whatever folder the model has named beside it.
    input.shift_remove(FOLDER_FIELD);
    input.extend(shared.map(|name| (FOLDER_FIELD.into(), name.into())));
}

/// `None` for a plain relative path.
fn as_absolute(written: &str, root: &Path) -> Option<PathBuf> {
    let written = Path::new(written);
    let path = match written.strip_prefix("~") {
        Ok(below_home) => std::env::home_dir()?.join(below_home),
        Err(_) if written.is_absolute() || written.starts_with("..") => root.join(written),
        Err(_) => return None,
    };
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    Some(plain)
}
