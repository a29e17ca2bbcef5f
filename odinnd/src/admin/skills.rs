//! What the operator does to the list of skills.

use std::path::PathBuf;

use odinn_core::error::Result;
use odinn_domains::skills::{self, Change, Package};
use schemars::JsonSchema;
use serde::Serialize;

use super::settings::{self, Editor};
use crate::services::Services;

#[derive(Serialize, JsonSchema)]
pub struct SkillList {
    skills: Vec<skills::Skill>,
}

impl SkillList {
    pub async fn of(services: &Services) -> Result<Self> {
        let skills = skills::all(&services.executor.readers).await?;
        Ok(Self { skills })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct SkillChanged {
    ok: bool,
    skill: skills::Skill,
}

pub async fn add(services: &Services, editor: Editor, path: PathBuf) -> Result<SkillChanged> {
    let package = tokio::task::spawn_blocking(move || Package::read(&path)).await??;
    let skill = skills::add(&services.audit, editor.actor, package).await?;
    Ok(SkillChanged { ok: true, skill })
}

/// To enable a skill is also to let models load skills.
pub async fn change(
    services: &Services,
    editor: Editor,
    name: String,
    change: Change,
) -> Result<SkillChanged> {
    let enables = matches!(change, Change::Enabled);
    let skill = skills::change(&services.audit, editor.actor, name, change).await?;
    if enables {
        settings::allow_skills(services, editor).await?;
    }
    Ok(SkillChanged { ok: true, skill })
}
