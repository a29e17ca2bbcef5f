//! What models can reach: the tools, the skills and other folders.

use std::path::PathBuf;

use odinn_core::{
    error::{Error, Result},
    json::Nothing,
};
use odinn_domains::skills::Change;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Name;
use crate::{
    admin::{
        settings::{self, FolderList},
        skills::{self, SkillChanged, SkillList},
    },
    doors::http::{api::Api, context::Context},
};

pub fn routes(api: Api) -> Api {
    api.route(
        "GET /tools/{name}",
        "A tool, with the schema of its input.",
        |http, Name { name }| async move {
            let settings = http.services.config.settings();
            let registry = &http.services.executor.registry;
            registry.describe(settings.get(), &name)
        },
    )
    .route(
        "GET /skills",
        "The skills.",
        |http, Nothing {}| async move { SkillList::of(&http.services).await },
    )
    .route(
        "POST /skills/{name}/enable",
        "Lets models load a skill.",
        |http, name| change_skill(http, name, Change::Enabled),
    )
    .route(
        "POST /skills/{name}/disable",
        "Keeps a skill from models.",
        |http, name| change_skill(http, name, Change::Disabled),
    )
    .route("DELETE /skills/{name}", "Removes a skill.", |http, name| {
        change_skill(http, name, Change::Removed)
    })
    .route(
        "GET /folders",
        "The other folders that are open to the file tools.",
        |http, Nothing {}| async move { Ok(FolderList::of(&http.services)) },
    )
    .route(
        "POST /folders",
        "Opens a folder, in place of any of that name.",
        add_folder,
    )
    .route(
        "DELETE /folders/{name}",
        "Closes a folder.",
        |http, Name { name }| async move {
            settings::remove_folder(&http.services, Context::EDITOR, name).await
        },
    )
}

#[derive(Deserialize, JsonSchema)]
struct NewFolder {
    name: String,
    /// Absolute, or starting with `~/`.
    path: PathBuf,
    /// Models may propose changes in it too.
    #[serde(default)]
    write: bool,
}

async fn change_skill(http: Context, Name { name }: Name, change: Change) -> Result<SkillChanged> {
    skills::change(&http.services, Context::EDITOR, name, change).await
}

async fn add_folder(
    http: Context,
    NewFolder { name, path, write }: NewFolder,
) -> Result<FolderList> {
    let path = match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((below, home)) => home.join(below),
        None if path.is_absolute() => path,
        None => return Err(Error::invalid_field("path", "it must start with / or ~/")),
    };
    settings::add_folder(&http.services, Context::EDITOR, name, path, write).await
}
