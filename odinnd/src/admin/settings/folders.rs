//! Opening other folders to the file tools.

use std::{collections::BTreeMap, path::PathBuf};

use odinn_core::{
    config::{LoadedConfig, Section},
    error::{Error, Result},
    json::{self, Object},
};
use odinn_domains::files::workspace::{Folder, Folders};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Editor, edit};
use crate::services::Services;

#[derive(Serialize, JsonSchema)]
pub struct FolderList {
    ok: bool,
    folders: BTreeMap<String, Folder>,
}

impl FolderList {
    pub fn of(services: &Services) -> Self {
        Self {
            ok: true,
            folders: services.config.settings().get::<Folders>().0.clone(),
        }
    }
}

/// It takes the place of any folder of that name.
pub async fn add_folder(
    services: &Services,
    editor: Editor,
    name: String,
    path: PathBuf,
    write: bool,
) -> Result<FolderList> {
    // Opening it as a workspace refuses what is no folder, and Odinn's own.
    let site = services
        .executor
        .site(services.config.settings().get(), Some(path));
    let path = site
        .work(|workspace| Ok(workspace.path().to_owned()))
        .await
        .map_err(|error| error.hint("Name a folder that exists, outside the state folder."))?;
    change(services, editor, move |folders| {
        folders.insert(name, Folder { path, write });
        Ok(())
    })
    .await
}

pub async fn remove_folder(
    services: &Services,
    editor: Editor,
    name: String,
) -> Result<FolderList> {
    change(services, editor, move |folders| {
        let absent =
            || Error::not_found("folder", &name).hint("`odinn config folder list` lists them.");
        folders.remove(&name).map(drop).ok_or_else(absent)
    })
    .await
}

async fn change(
    services: &Services,
    editor: Editor,
    change: impl FnOnce(&mut BTreeMap<String, Folder>) -> Result<()> + Send + 'static,
) -> Result<FolderList> {
    let rewrite = move |before: &LoadedConfig, document: &mut Object| {
        let mut folders = before.settings.get::<Folders>().0.clone();
        change(&mut folders)?;
        document.insert(Folders::KEY.into(), json::to_value(&folders));
        Ok(())
    };
    edit(services, editor, rewrite).await?;
    Ok(FolderList::of(services))
}
