//! The keys of the `policy` section that change when a capability is granted or revoked.

use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
};
use serde_json::json;

use super::{Capability, Policy, ScopedGrant};

impl Policy {
    /// Revoking takes the capability from every tool, scoped grants included.
    pub fn with_general_grants(&self, capabilities: &[&str], granted: bool) -> Result<Object> {
        let mut names = self.section.allowed_names();
        let mut scoped = self.scoped_grants().to_vec();
        for &name in capabilities {
            let listed = names.iter().any(|listed| listed == name);
            // A legacy name can be revoked, but not granted.
            if granted || !listed {
                Capability::parse(name)?;
            }
            if !granted {
                names.retain(|listed| listed != name);
                scoped.retain(|grant| grant.capability.id() != name);
            } else if !listed {
                names.push(name.into());
            }
        }
        let mut keys = json!({"allowedCapabilities": names, "scopedCapabilities": scoped});
        // Without the version, the list that this writes would be read in the legacy sense.
        if self.section.allowed_capabilities.is_none() {
            keys["capabilityRegistryVersion"] = Capability::REGISTRY_VERSION.into();
        }
        Ok(json::to_object(&keys))
    }

    /// The scoped grants under which these tools have all that they need, unless they have it now.
    pub fn scoped_grants_for(&self, tools: &[&str]) -> Option<Vec<ScopedGrant>> {
        let mut scoped = self.scoped_grants().to_vec();
        for tool in tools.iter().filter_map(|name| self.declaration(name)) {
            let held = self.grants.held_by(tool.name, &tool.capabilities());
            let lacking = tool
                .capabilities
                .iter()
                .filter(|&&capability| !held.contains(capability));
            scoped.extend(lacking.map(|&capability| ScopedGrant {
                tool: tool.name.into(),
                capability,
            }));
        }
        (scoped.len() > self.scoped_grants().len()).then_some(scoped)
    }

    pub fn with_scoped_grant(&self, name: &str, tool: String, granted: bool) -> Result<Object> {
        let grant = ScopedGrant {
            tool,
            capability: Capability::parse(name)?,
        };
        if !granted && self.general_capabilities().contains(grant.capability) {
            return Err(Error::conflict(format!("{name} is granted to every tool"))
                .hint("Revoke it without --tool, or list the tool in policy.deniedTools."));
        }
        let mut scoped = self.scoped_grants().to_vec();
        if !granted {
            scoped.retain(|listed| *listed != grant);
        } else if !scoped.contains(&grant) {
            scoped.push(grant);
        }
        Ok(json::to_object(&json!({"scopedCapabilities": scoped})))
    }
}
