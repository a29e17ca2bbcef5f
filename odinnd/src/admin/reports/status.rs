use odinn_core::{config::Settings, error::Result};
use odinn_domains::{
    experimental::{self, Experimental, Feature},
    models::listing,
};
use odinn_engine::{
    approvals::PendingApproval,
    cron::PausedSchedule,
    gate::{Capabilities, Capability, CapabilityEntry, Migration, Policy, PolicySection, Security},
};
use odinn_proto::replies::{GatewayStatus, Installation};
use schemars::JsonSchema;
use serde::Serialize;

use super::{CORE_ADVANCED, ChannelList, ChannelReport, VERSION};
use crate::services::Services;

#[derive(Serialize, JsonSchema)]
pub struct Status {
    #[serde(flatten)]
    common: Common,
    experimental: Experimental,
}

/// [`Status`] as `odinn status` prints it.
#[derive(Serialize)]
pub struct OperatorStatus {
    #[serde(flatten)]
    common: Common,
    #[serde(flatten)]
    gateway: GatewayStatus,
    policy: PolicySection,
    channels: Vec<ChannelReport>,
    experimental: Flags,
}

#[derive(Serialize)]
struct Flags {
    flags: Experimental,
    warning: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Common {
    ok: bool,
    #[serde(flatten)]
    installation: Installation,
    workspace_root: String,
    tools: Vec<&'static str>,
    /// Those that the policy admits, invariants aside.
    allowed_tools: Vec<&'static str>,
    tool_details: Vec<ToolDetail>,
    capability_registry_version: u8,
    capability_registry: Vec<CapabilityEntry>,
    allowed_capabilities: Capabilities,
    capability_migration: Migration,
    security: Security,
    core_advanced: [&'static str; 4],
    plugin_modules: Vec<Feature>,
    pending_approvals: Vec<PendingApproval>,
    paused_schedules: Vec<PausedSchedule>,
}

#[derive(Serialize, JsonSchema)]
struct ToolDetail {
    name: &'static str,
    capability: Capability,
    capabilities: &'static [Capability],
    /// It can be a schedule's `when`.
    #[serde(rename = "canBeCondition")]
    can_be_condition: bool,
    description: &'static str,
}

impl Status {
    pub async fn of(services: &Services) -> Result<Self> {
        let settings = services.config.settings();
        Ok(Self {
            common: Common::of(services, &settings).await?,
            experimental: *settings.get(),
        })
    }
}

impl OperatorStatus {
    pub async fn of(services: &Services, gateway: Option<String>) -> Result<Self> {
        let settings = services.config.settings();
        Ok(Self {
            common: Common::of(services, &settings).await?,
            gateway: GatewayStatus { gateway },
            channels: ChannelList::of(services).channels,
            policy: settings.get::<Policy>().filled_in(),
            experimental: Flags {
                flags: *settings.get(),
                warning: experimental::WARNING,
            },
        })
    }
}

impl Common {
    async fn of(services: &Services, settings: &Settings) -> Result<Self> {
        let policy = settings.get::<Policy>();
        let pending_approvals = services.executor.pending_approvals().await?;
        let mut tools = services.executor.registry.declarations();
        tools.retain(|tool| policy.is_on(tool));
        let details = tools.iter().map(|tool| ToolDetail {
            name: tool.name,
            capability: tool.main_capability(),
            capabilities: tool.capabilities,
            can_be_condition: tool.only_reads() && tool.may_run_on_schedule(),
            description: tool.description,
        });
        Ok(Self {
            ok: true,
            installation: Installation {
                version: VERSION.into(),
                state: services.state.root().to_string_lossy().into(),
                models: listing::models(settings),
                providers: listing::providers(settings, &services.secrets),
            },
            workspace_root: services.executor.assigned.get().to_string_lossy().into(),
            tools: tools.iter().map(|tool| tool.name).collect(),
            allowed_tools: tools
                .iter()
                .filter(|tool| policy.permits(tool).is_ok())
                .map(|tool| tool.name)
                .collect(),
            tool_details: details.collect(),
            capability_registry_version: Capability::REGISTRY_VERSION,
            capability_registry: Capability::registry(),
            allowed_capabilities: policy.general_capabilities().clone(),
            capability_migration: policy.migration().clone(),
            security: policy.security().clone(),
            core_advanced: CORE_ADVANCED,
            plugin_modules: settings.get::<Experimental>().features(),
            pending_approvals,
            paused_schedules: services.cron.paused().await?,
        })
    }
}
