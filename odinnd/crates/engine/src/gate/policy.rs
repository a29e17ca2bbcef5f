//! The `policy` section. An unknown key anywhere in it is an error, so a misspelt safeguard cannot
//! vanish.

use std::sync::Arc;

use odinn_core::{
    config::{Section, Settings},
    error::{Error, Result},
    json::Bounded,
};
use odinn_domains::{
    files::workspace::{Rules, WorkspaceSecurity},
    outside::web::WebSecurity,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    Capabilities, Capability, Catalog, Declaration, Denial, Switch,
    grants::{Grants, Migration},
    invariant::{self, Invariant},
};

const MAX_SCOPED_GRANTS: usize = 512;

const DEFAULT_GRANTS: [&str; 8] = [
    "agent.delegate",
    "git.read",
    "network.access",
    "restore.apply",
    "restore.create",
    "workspace.inspect",
    "workspace.mutate",
    "workspace.patch",
];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PolicySection {
    pub(super) capability_registry_version: Option<Bounded<1, 1, 1>>,
    pub(super) allowed_capabilities: Option<Vec<String>>,
    pub(super) scoped_capabilities: Vec<ScopedGrant>,
    denied_tools: Vec<String>,
    pub(super) max_input_bytes: Bounded<1, { usize::MAX }, { 4 << 20 }>,
    pub(super) invariants: Vec<Invariant>,
    security: Security,
    /// Accepted and ignored, so that a policy copied from a report loads.
    #[serde(rename = "capabilityMigration", skip_serializing)]
    #[schemars(skip)]
    _capability_migration: IgnoredAny,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScopedGrant {
    pub tool: String,
    pub capability: Capability,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Security {
    pub web: WebSecurity,
    browser: BrowserSecurity,
    workspace: WorkspaceSecurity,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct BrowserSecurity {
    enabled: bool,
    allow_private_network: bool,
    allowed_domains: Vec<String>,
    blocked_domains: Vec<String>,
    require_approval: bool,
    allow_downloads: bool,
    allow_uploads: bool,
}

impl Default for BrowserSecurity {
    fn default() -> Self {
        Self {
            enabled: true,
            allow_private_network: false,
            allowed_domains: Vec::new(),
            blocked_domains: Vec::new(),
            require_approval: true,
            allow_downloads: false,
            allow_uploads: false,
        }
    }
}

impl Security {
    /// In words, what is possible under `self` that was not under `before`.
    pub fn widenings(&self, before: &Self) -> Vec<&'static str> {
        let [now, then] = [self, before].map(|Self { web, browser, .. }| {
            [
                (web.enabled, "tools could fetch from the web"),
                (
                    web.allow_private_network,
                    "web requests could reach this machine and its private network",
                ),
                (browser.enabled, "tools could drive a browser"),
                (
                    browser.allow_private_network,
                    "a browser could reach this machine and its private network",
                ),
                (
                    !browser.require_approval,
                    "a browser could act on pages without asking you",
                ),
                (browser.allow_downloads, "a browser could download files"),
                (browser.allow_uploads, "a browser could upload files"),
            ]
        });
        let widened = now
            .into_iter()
            .zip(then)
            .filter(|(now, then)| now.0 && !then.0)
            .map(|((_, impact), _)| impact);
        let unhides = !self.workspace.denies_all_of(&before.workspace);
        let exposes = !self.workspace.protects_all_of(&before.workspace);
        widened
            .chain(unhides.then_some("tools could read files that are now kept from them"))
            .chain(exposes.then_some("tools could change files that are now protected"))
            .collect()
    }
}

impl Section for PolicySection {
    const KEY: &str = "policy";

    fn check(&self) -> Result<()> {
        if self.scoped_capabilities.len() > MAX_SCOPED_GRANTS {
            let reason = format_args!("at most {MAX_SCOPED_GRANTS} may be listed");
            return Err(Error::invalid_field("policy.scopedCapabilities", reason));
        }
        self.security.web.check()?;
        invariant::check_all(&self.invariants)
    }
}

impl PolicySection {
    pub(super) fn allowed_names(&self) -> Vec<String> {
        self.allowed_capabilities
            .clone()
            .unwrap_or_else(|| DEFAULT_GRANTS.map(String::from).into())
    }
}

/// A policy that has been checked against the tools.
pub struct Policy {
    pub(super) section: PolicySection,
    pub(super) grants: Grants,
    tools: Arc<Catalog>,
    pub workspace_rules: Arc<Rules>,
    switched_off: Vec<&'static str>,
    added_are_on: bool,
}

impl Policy {
    pub fn compile(section: PolicySection, tools: Arc<Catalog>) -> Result<Self> {
        let grants = Grants::read(&section, &tools.built_in)?;
        let workspace_rules = Arc::new(Rules::compile(&section.security.workspace)?);
        Ok(Self {
            section,
            grants,
            tools,
            workspace_rules,
            switched_off: Vec::new(),
            added_are_on: true,
        })
    }

    /// `added` is the one switch of all the tools that are not built in.
    pub fn switched_by(self, settings: &Settings, added: Switch) -> Self {
        Self {
            added_are_on: (added.is_on)(settings),
            switched_off: self
                .tools
                .built_in
                .iter()
                .filter(|tool| !(tool.switch.is_on)(settings))
                .map(|tool| tool.name)
                .collect(),
            ..self
        }
    }

    pub fn is_on(&self, tool: &Declaration) -> bool {
        let is_built_in = || {
            self.tools
                .built_in
                .iter()
                .any(|own| std::ptr::eq(*own, tool))
        };
        !self.switched_off.contains(&tool.name) && (self.added_are_on || is_built_in())
    }

    pub fn declaration(&self, tool: &str) -> Option<&'static Declaration> {
        self.tools.find(tool)
    }

    /// The checks that do not depend on a call's input.
    pub fn permits(&self, tool: &Declaration) -> Result<(), Denial> {
        if !self.is_on(tool) {
            return Err(Denial::ToolDisabled {
                hint: tool.switch.hint,
            });
        }
        if self
            .section
            .denied_tools
            .iter()
            .any(|denied| denied == tool.name)
        {
            return Err(Denial::ToolDenied);
        }
        let declared = tool.capabilities();
        let held = self.grants.held_by(tool.name, &declared);
        declared
            .within(&held)
            .map_err(|capabilities| Denial::CapabilityDenied { capabilities })?;
        if tool.uses_web && !self.section.security.web.enabled {
            return Err(Denial::SecuritySurfaceDisabled);
        }
        Ok(())
    }

    pub fn general_capabilities(&self) -> &Capabilities {
        &self.grants.general
    }

    pub fn scoped_grants(&self) -> &[ScopedGrant] {
        &self.section.scoped_capabilities
    }

    pub fn migration(&self) -> &Migration {
        &self.grants.migration
    }

    pub fn security(&self) -> &Security {
        &self.section.security
    }

    /// The names in `deniedTools` that match no tool, and so deny nothing.
    pub fn unknown_denied_tools(&self) -> impl Iterator<Item = &String> {
        self.section
            .denied_tools
            .iter()
            .filter(|name| self.declaration(name).is_none())
    }

    /// The section with every default spelt out.
    pub fn filled_in(&self) -> PolicySection {
        PolicySection {
            capability_registry_version: Some(Bounded::default()),
            allowed_capabilities: Some(self.section.allowed_names()),
            ..self.section.clone()
        }
    }
}
