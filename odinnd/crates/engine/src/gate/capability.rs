//! The capability registry: every kind of authority that a tool can need.

use std::{collections::BTreeSet, fmt};

use odinn_core::error::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

const MAX_LISTED: usize = 128;

const REGISTRY: [(&str, &str); 31] = [
    ("agent.delegate", "Run an agent, or hand work to one"),
    ("browser.mutate", "Act on pages in a browser"),
    ("browser.read", "Read pages in a browser"),
    ("calendar.create", "Add events to a calendar"),
    ("calendar.read", "Read calendars"),
    (
        "computer.mutate",
        "Move the pointer and type on the desktop",
    ),
    ("computer.read", "Capture the screen"),
    ("email.draft", "Put drafts in a mailbox"),
    ("email.read", "Read mail"),
    ("email.send", "Send mail"),
    ("event.register", "Subscribe to events"),
    ("git.read", "Read the workspace's Git repository"),
    ("git.write", "Commit to the workspace's Git repository"),
    ("github.read", "Read listed GitHub repositories"),
    ("mcp.discover", "List the tools of MCP servers"),
    ("mcp.invoke", "Call the tools of MCP servers"),
    ("network.access", "Make requests over the network"),
    ("node.read", "Read the state of remote nodes"),
    ("process.execute", "Run a program in the sandbox"),
    (
        "process.interactive",
        "Exchange input and output with a running program",
    ),
    ("process.shell", "Run a shell"),
    ("restore.apply", "Put files back as they were"),
    (
        "restore.create",
        "Save or preview a state of files to go back to",
    ),
    (
        "secret.reference.use",
        "Send a configured credential to its service",
    ),
    ("skill.catalog", "List skills"),
    ("skill.hydrate", "Load a skill's instructions"),
    ("skill.manage", "Install and remove skills"),
    (
        "workbench.run",
        "Run shell commands on a draft, in a container",
    ),
    ("workspace.inspect", "Read files and records"),
    ("workspace.mutate", "Write files and records"),
    ("workspace.patch", "Edit text in files"),
];

/// An id in the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Capability(&'static str);

#[derive(Serialize, JsonSchema)]
pub struct CapabilityEntry {
    id: &'static str,
    description: &'static str,
}

impl Capability {
    pub const REGISTRY_VERSION: u8 = 1;

    pub const AGENT_DELEGATE: Self = Self("agent.delegate");
    pub const NETWORK_ACCESS: Self = Self("network.access");
    pub const CALENDAR_CREATE: Self = Self("calendar.create");
    pub const EMAIL_DRAFT: Self = Self("email.draft");
    pub const EMAIL_SEND: Self = Self("email.send");
    pub const CALENDAR_READ: Self = Self("calendar.read");
    pub const COMPUTER_MUTATE: Self = Self("computer.mutate");
    pub const COMPUTER_READ: Self = Self("computer.read");
    pub const EMAIL_READ: Self = Self("email.read");
    pub const GITHUB_READ: Self = Self("github.read");
    pub const MCP_INVOKE: Self = Self("mcp.invoke");
    pub const SKILL_CATALOG: Self = Self("skill.catalog");
    pub const SKILL_HYDRATE: Self = Self("skill.hydrate");
    pub const NODE_READ: Self = Self("node.read");
    pub const SECRET_USE: Self = Self("secret.reference.use");
    pub const GIT_READ: Self = Self("git.read");
    pub const GIT_WRITE: Self = Self("git.write");
    pub const WORKBENCH_RUN: Self = Self("workbench.run");
    pub const PROCESS_EXECUTE: Self = Self("process.execute");
    pub const RESTORE_APPLY: Self = Self("restore.apply");
    pub const RESTORE_CREATE: Self = Self("restore.create");
    pub const WORKSPACE_PATCH: Self = Self("workspace.patch");
    pub const WORKSPACE_MUTATE: Self = Self("workspace.mutate");
    pub const WORKSPACE_INSPECT: Self = Self("workspace.inspect");

    pub fn parse(id: &str) -> Result<Self, Error> {
        REGISTRY
            .iter()
            .find(|(known, _)| *known == id)
            .map(|(id, _)| Self(id))
            .ok_or_else(|| {
                Error::invalid("unknown capability")
                    .about(id)
                    .hint("`odinn status` lists them under capabilityRegistry.")
            })
    }

    pub fn registry() -> Vec<CapabilityEntry> {
        REGISTRY
            .iter()
            .map(|&(id, description)| CapabilityEntry { id, description })
            .collect()
    }

    /// What is read with it, for those that read one kind of thing.
    pub(super) fn subject(self) -> Option<&'static str> {
        match self {
            Self::EMAIL_READ => Some("mail"),
            Self::CALENDAR_READ => Some("a calendar"),
            Self::GITHUB_READ => Some("GitHub"),
            Self::COMPUTER_READ => Some("the screen"),
            Self::MCP_INVOKE => Some("the words of an MCP server"),
            Self::PROCESS_EXECUTE | Self::WORKBENCH_RUN => Some("a command's output"),
            _ => None,
        }
    }

    pub fn id(self) -> &'static str {
        self.0
    }
}

impl<'de> Deserialize<'de> for Capability {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// Sorted, without repeats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<Capability>")]
pub struct Capabilities(BTreeSet<Capability>);

impl Capabilities {
    pub fn contains(&self, capability: Capability) -> bool {
        self.0.contains(&capability)
    }

    pub fn iter(&self) -> impl Iterator<Item = Capability> {
        self.0.iter().copied()
    }

    /// Fails with those that `other` lacks.
    pub fn within(&self, other: &Self) -> Result<(), Self> {
        let outside = &self.0 - &other.0;
        if outside.is_empty() {
            Ok(())
        } else {
            Err(Self(outside))
        }
    }
}

impl TryFrom<Vec<Capability>> for Capabilities {
    type Error = Error;

    fn try_from(list: Vec<Capability>) -> Result<Self, Error> {
        if list.len() > MAX_LISTED {
            return Err(Error::invalid(format!(
                "at most {MAX_LISTED} capabilities may be listed"
            )));
        }
        Ok(list.into_iter().collect())
    }
}

impl FromIterator<Capability> for Capabilities {
    fn from_iter<I: IntoIterator<Item = Capability>>(capabilities: I) -> Self {
        Self(capabilities.into_iter().collect())
    }
}

impl fmt::Display for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .iter()
                .map(Capability::id)
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}
