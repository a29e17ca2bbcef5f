use odinn_core::{
    config::Settings,
    error::{Error, Kind, Result},
    json::{self, Object},
};
use odinn_proto::replies::ToolSafety;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Arguments, Capabilities, Capability};

/// What the gate and the operator know of a tool.
#[derive(Debug)]
pub struct Declaration {
    pub name: &'static str,
    pub description: &'static str,
    /// Never empty. The first is the one that results and events name.
    pub capabilities: &'static [Capability],
    /// The older name in `policy.allowedCapabilities` that grants this tool, and no general
    /// capability.
    pub legacy_grant: Option<&'static str>,
    pub safety: Safety,
    pub content: Content,
    pub arguments: Arguments,
    /// It goes by the rules in `policy.security.web`.
    pub uses_web: bool,
    /// It is a governed change to files, or a step towards one.
    pub changes_files: bool,
    /// A call may name one of the operator's other `folders` to work in.
    pub takes_folder: bool,
    /// It runs only as a job that was submitted for it: not directly, in a plan or on a schedule.
    pub only_as_job: bool,
    /// While it is off, it is listed nowhere.
    pub switch: Switch,
    /// Only a person or a script of theirs may call it: no model, schedule or other tool.
    pub needs_operator: bool,
    /// No schedule may call it, and neither its input nor its result outlasts the process.
    pub is_live_only: bool,
    /// For a live-only tool that a scheduled run's model may call even so: whether any of its accounts allows that.
    pub serves_schedules: Option<fn(&Settings) -> bool>,
    /// No scheduled run may call it, so that schedules cannot breed.
    pub changes_schedules: bool,
}

/// The setting that turns a tool on.
#[derive(Clone, Copy, Debug)]
pub struct Switch {
    pub is_on: fn(&Settings) -> bool,
    /// How to turn it on.
    pub hint: &'static str,
}

impl Switch {
    pub fn require(&self, what: &str, settings: &Settings) -> Result<()> {
        let off = || Error::new(Kind::Forbidden, format!("{what} is turned off")).hint(self.hint);
        (self.is_on)(settings).then_some(()).ok_or_else(off)
    }
}

impl Declaration {
    /// A tool that reads what is the owner's.
    pub fn reading(
        name: &'static str,
        description: &'static str,
        capabilities: &'static [Capability],
    ) -> Self {
        Self {
            name,
            description,
            capabilities,
            legacy_grant: None,
            safety: Safety::READ,
            content: Content::Private,
            arguments: Arguments::NONE,
            uses_web: false,
            changes_files: false,
            takes_folder: false,
            only_as_job: false,
            switch: Switch {
                is_on: |_| true,
                hint: "",
            },
            needs_operator: false,
            is_live_only: false,
            serves_schedules: None,
            changes_schedules: false,
        }
    }

    pub fn or_legacy(self, grant: &'static str) -> Self {
        Self {
            legacy_grant: Some(grant),
            ..self
        }
    }

    /// `fields` name places in the workspace.
    pub fn with_paths(self, fields: &'static [&'static str]) -> Self {
        Self {
            arguments: Arguments::paths(fields),
            ..self
        }
    }

    pub fn in_any_folder(self) -> Self {
        Self {
            takes_folder: true,
            ..self
        }
    }

    pub fn may_run_on_schedule(&self) -> bool {
        !self.is_live_only && !self.changes_schedules
    }

    pub fn is_for_scheduled_models(&self, settings: &Settings) -> bool {
        self.may_run_on_schedule()
            || self
                .serves_schedules
                .is_some_and(|is_allowed| is_allowed(settings))
    }

    /// It changes nothing, and may be called again at will.
    pub fn only_reads(&self) -> bool {
        self.safety.retry_safe && self.safety.is_pure()
    }

    /// Another program has defined it, and runs it.
    pub fn is_foreign(&self) -> bool {
        self.arguments.are_foreign
    }

    /// Whether the order of two calls can matter, since one may change files that the other uses.
    pub fn clashes(&self, input: &Object, other: &Self, other_input: &Object) -> bool {
        let uses_files = |tool: &Self| {
            tool.changes_files || tool.safety.goes_stale || tool.arguments.has_paths()
        };
        let is_unbounded = self.safety.goes_stale || other.safety.goes_stale;
        uses_files(self)
            && uses_files(other)
            && !(self.only_reads() && other.only_reads())
            && (is_unbounded || self.arguments.overlap(input, &other.arguments, other_input))
    }

    /// What its results are, to complete "this chat has read …".
    pub fn subject(&self) -> String {
        if let Some(server) = self.name.split('.').nth(1).filter(|_| self.is_foreign()) {
            return format!("results of the MCP server {server}");
        }
        let named = self
            .capabilities
            .iter()
            .find_map(|capability| capability.subject());
        let usual = if self.uses_web {
            "web pages"
        } else {
            "your files or records"
        };
        named.unwrap_or(usual).into()
    }

    pub fn capability_ids(&self) -> Vec<String> {
        self.capabilities
            .iter()
            .map(|capability| capability.id().into())
            .collect()
    }

    pub fn capabilities(&self) -> Capabilities {
        self.capabilities.iter().copied().collect()
    }

    pub fn main_capability(&self) -> Capability {
        self.capabilities[0]
    }
}

/// Whose words a tool handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    /// Only the caller's own, or facts about the daemon.
    Plain,
    /// The owner's files or records. Its errors are recorded without what they quote.
    Private,
    /// What anyone may have written, and anyone may read.
    Untrusted,
    /// What anyone may have written to the owner.
    #[serde(rename = "private-and-untrusted")]
    PrivateAndUntrusted,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Safety {
    effects: &'static [Effect],
    reversibility: Reversibility,
    pub retry_safe: bool,
    pub requires_approval: bool,
    /// A grant may stand in for an approval.
    #[serde(skip)]
    pub is_grantable: bool,
    /// Its approval is about things as they stand, and so waits only briefly.
    #[serde(skip)]
    pub goes_stale: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Effect {
    Read,
    FilesystemWrite,
    Network,
    Credential,
    Process,
    ExternalState,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Reversibility {
    Pure,
    SnapshotReversible,
    Irreversible,
}

impl Safety {
    pub const READ: Self = Self {
        effects: &[Effect::Read],
        reversibility: Reversibility::Pure,
        retry_safe: true,
        requires_approval: false,
        is_grantable: true,
        goes_stale: false,
    };

    pub const WRITE: Self = Self {
        effects: &[Effect::FilesystemWrite],
        reversibility: Reversibility::SnapshotReversible,
        retry_safe: false,
        requires_approval: false,
        is_grantable: true,
        goes_stale: false,
    };

    /// It sets up work that will run with nobody there.
    pub const SCHEDULING: Self = Self {
        is_grantable: false,
        ..Self::WRITE
    };

    /// The one question about a draft, which nothing may stand in for.
    pub const REVIEW: Self = Self {
        is_grantable: false,
        ..Self::WRITE
    };
    pub const COMMIT: Self = Self {
        requires_approval: true,
        ..Self::REVIEW
    };
    /// It changes only a copy, which has nothing of the owner's to put right.
    pub const WORKBENCH: Self = Self {
        effects: &[Effect::Process],
        retry_safe: false,
        is_grantable: false,
        ..Self::READ
    };
    pub const MODEL: Self = Self {
        effects: &[Effect::Network, Effect::Credential],
        retry_safe: false,
        ..Self::READ
    };

    pub const WEB_READ: Self = Self {
        effects: &[Effect::Read, Effect::Network],
        ..Self::READ
    };

    pub const REMOTE_READ: Self = Self {
        effects: &[Effect::Read, Effect::Network, Effect::Credential],
        ..Self::READ
    };

    /// It leaves something on a server, where the owner can take it out again.
    pub const REMOTE_WRITE: Self = Self {
        effects: &[Effect::Network, Effect::Credential, Effect::ExternalState],
        ..Self::HOST
    };
    /// Other people see it, so nothing but the owner's word will do.
    pub const OUTWARD: Self = Self {
        requires_approval: true,
        is_grantable: false,
        ..Self::REMOTE_WRITE
    };
    pub const DESKTOP: Self = Self {
        effects: &[Effect::ExternalState],
        ..Self::PROCESS
    };

    pub const PROCESS: Self = Self {
        effects: &[Effect::Process],
        reversibility: Reversibility::Irreversible,
        retry_safe: false,
        requires_approval: true,
        is_grantable: false,
        goes_stale: true,
    };

    /// It may run a program that the operator has listed, or other tools.
    pub const HOST: Self = Self {
        requires_approval: false,
        is_grantable: true,
        goes_stale: false,
        ..Self::PROCESS
    };

    /// Another program's tool, which could do anything.
    pub const FOREIGN: Self = Self {
        is_grantable: true,
        ..Self::UNKNOWN
    };

    /// It uses the network or a credential, or cannot be undone.
    pub fn is_external(&self) -> bool {
        matches!(self.reversibility, Reversibility::Irreversible)
            || self
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Network | Effect::Credential))
    }

    /// It leaves nothing behind that could need putting right.
    pub fn is_pure(&self) -> bool {
        matches!(self.reversibility, Reversibility::Pure)
    }

    /// A tool that nobody declared could do anything.
    pub(super) const UNKNOWN: Self = {
        use Effect::*;
        Self {
            effects: &[
                Read,
                FilesystemWrite,
                Network,
                Credential,
                Process,
                ExternalState,
            ],
            reversibility: Reversibility::Irreversible,
            retry_safe: false,
            requires_approval: true,
            is_grantable: false,
            goes_stale: false,
        }
    };
}

impl From<Safety> for ToolSafety {
    fn from(safety: Safety) -> Self {
        Self {
            effects: safety.effects.iter().map(json::word).collect(),
            reversibility: json::word(&safety.reversibility),
            retry_safe: safety.retry_safe,
            requires_approval: safety.requires_approval,
        }
    }
}
