use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{Empty, SkillChange, SkillSource};

use crate::{daemon::Daemon, failure::Result, input, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Skill {
    /// Install a copy of a skill, disabled
    Add {
        /// A SKILL.md, or its folder
        path: PathBuf,
    },
    /// List the skills
    List,
    /// Let models see a skill and load it
    Enable(Named),
    /// Hide a skill from models
    Disable(Named),
    /// Remove a skill
    Remove(Named),
}

#[derive(Args)]
pub struct Named {
    /// The skill's name
    name: String,
}

impl Skill {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut ecosystem = daemon.ecosystem().await?;
        let (Named { name }, enabled) = match self {
            Self::Add { path } => {
                return output::document(
                    ecosystem
                        .add_skill(SkillSource {
                            path: input::absolute(&path)?,
                        })
                        .await?,
                );
            }
            Self::List => return output::document(ecosystem.list_skills(Empty {}).await?),
            Self::Enable(skill) => (skill, Some(true)),
            Self::Disable(skill) => (skill, Some(false)),
            Self::Remove(skill) => (skill, None),
        };
        output::document(
            ecosystem
                .change_skill(SkillChange { name, enabled })
                .await?,
        )
    }
}
