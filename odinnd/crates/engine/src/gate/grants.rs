//! What a policy grants: to every tool, to one tool, or through a legacy name.

use std::collections::BTreeSet;

use odinn_core::error::{Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Capabilities, Capability, Declaration, PolicySection};

/// Legacy names that stay valid, and grant nothing, when no tool declares them.
const RESERVED_LEGACY_GRANTS: [&str; 13] = [
    "agent.delegate",
    "agent.run",
    "browser.act",
    "computer.screen",
    "discord.read",
    "discord.write",
    "improve.read",
    "improve.write",
    "model.chat",
    "process.exec",
    "skill.install",
    "skill.lifecycle",
    "web.read",
];

pub struct Grants {
    pub general: Capabilities,
    scoped: BTreeSet<(&'static str, Capability)>,
    pub migration: Migration,
}

/// How the legacy names in the policy were read.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    registry_version: u8,
    required: bool,
    pub legacy_capabilities: BTreeSet<String>,
    entries: Vec<MigrationEntry>,
    /// Always false: a legacy name never becomes a general capability.
    automatic_widening: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MigrationEntry {
    legacy_capability: String,
    disposition: &'static str,
    capabilities: Capabilities,
    tools: BTreeSet<&'static str>,
    automatic_widening: bool,
}

impl Grants {
    pub fn read(policy: &PolicySection, tools: &[&'static Declaration]) -> Result<Self> {
        let (general, legacy_capabilities) = sort_names(policy, tools)?;
        let mut scoped = BTreeSet::new();
        for (index, grant) in policy.scoped_capabilities.iter().enumerate() {
            let invalid = |reason| {
                Error::invalid_field(&format!("policy.scopedCapabilities[{index}]"), reason)
            };
            let tool = tools.iter().find(|tool| tool.name == grant.tool);
            let tool =
                tool.ok_or_else(|| invalid(format!("there is no tool named {}", grant.tool)))?;
            if !tool.capabilities.contains(&grant.capability) {
                return Err(invalid(format!(
                    "{} does not declare {}",
                    tool.name,
                    grant.capability.id()
                )));
            }
            scoped.insert((tool.name, grant.capability));
        }

        let mut entries = Vec::new();
        for name in &legacy_capabilities {
            let covered = tools.iter().filter(|tool| tool.legacy_grant == Some(name));
            let grants: Vec<_> = covered
                .flat_map(|tool| {
                    tool.capabilities
                        .iter()
                        .map(|&capability| (tool.name, capability))
                })
                .collect();
            entries.push(MigrationEntry {
                legacy_capability: name.clone(),
                disposition: "scoped",
                capabilities: grants.iter().map(|&(_, capability)| capability).collect(),
                tools: grants.iter().map(|&(tool, _)| tool).collect(),
                automatic_widening: false,
            });
            scoped.extend(grants);
        }
        let migration = Migration {
            registry_version: Capability::REGISTRY_VERSION,
            required: !entries.is_empty(),
            legacy_capabilities,
            entries,
            automatic_widening: false,
        };
        Ok(Self {
            general,
            scoped,
            migration,
        })
    }

    /// Those of `wanted` that `tool` may use.
    pub fn held_by(&self, tool: &str, wanted: &Capabilities) -> Capabilities {
        wanted
            .iter()
            .filter(|&one| self.general.contains(one) || self.scoped.contains(&(tool, one)))
            .collect()
    }
}

/// Splits `allowedCapabilities` into registry ids and legacy names.
fn sort_names(
    policy: &PolicySection,
    tools: &[&Declaration],
) -> Result<(Capabilities, BTreeSet<String>)> {
    // A list from before the registry means the legacy sense of a name that has both.
    let predates_registry =
        policy.allowed_capabilities.is_some() && policy.capability_registry_version.is_none();
    let mut general = Vec::new();
    let mut legacy = BTreeSet::new();
    for (index, name) in policy.allowed_names().into_iter().enumerate() {
        let is_legacy = RESERVED_LEGACY_GRANTS.contains(&&*name)
            || tools.iter().any(|tool| tool.legacy_grant == Some(&name));
        match Capability::parse(&name) {
            Ok(capability) if !(is_legacy && predates_registry) => general.push(capability),
            Err(error) if !is_legacy => {
                let field = format!("policy.allowedCapabilities[{index}]");
                return Err(Error::invalid_field(&field, &error).hint(error.next_action()));
            }
            _ => drop(legacy.insert(name)),
        }
    }
    Ok((general.into_iter().collect(), legacy))
}
