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
#[serde(rename_all = "camelCase")]
pub struct SkillChanged {
    ok: bool,
    skill: skills::Skill,
    /// The files of its folder that are no UTF-8 text of up to 256 KiB, and were not stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<String>,
}

pub async fn add(services: &Services, editor: Editor, path: PathBuf) -> Result<SkillChanged> {
    let package = tokio::task::spawn_blocking(move || Package::read(&path)).await??;
    let left_out = package.companions.left_out.clone();
    let skill = skills::add(&services.audit, editor.actor, package).await?;
    Ok(SkillChanged {
        ok: true,
        skill,
        left_out,
    })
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
    Ok(SkillChanged {
        ok: true,
        skill,
        left_out: Vec::new(),
    })
}
