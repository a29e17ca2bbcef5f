//! The changes to policy that have commands of their own.

use odinn_assistant::tools::skills;
use odinn_core::{
    config::LoadedConfig,
    error::{Error, Result},
    json,
};
use odinn_engine::gate::{Capabilities, Capability, Policy, ScopedGrant};
use serde::Serialize;
use serde_json::Value;

use super::{Editor, edit, key::assign};
use crate::services::Services;

/// The settings of `web` or `browser` to change.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Surface {
    #[serde(skip)]
    pub name: String,
    pub enabled: Option<bool>,
    pub allow_private_network: Option<bool>,
    pub allowed_domains: Option<Vec<String>>,
    pub blocked_domains: Option<Vec<String>>,
    pub require_approval: Option<bool>,
}

#[derive(Serialize)]
pub struct SurfaceSaved {
    ok: bool,
    surface: String,
    security: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantsSaved {
    ok: bool,
    allowed_capabilities: Capabilities,
    scoped_capabilities: Vec<ScopedGrant>,
}

pub async fn set_security(
    services: &Services,
    editor: Editor,
    surface: Surface,
) -> Result<SurfaceSaved> {
    let name = surface.name.clone();
    let saved = edit(services, editor, move |_, document| {
        let fields = json::to_object(&surface)
            .into_iter()
            .filter(|(_, value)| !value.is_null());
        fields.into_iter().try_for_each(|(field, value)| {
            assign(
                document,
                &format!("policy.security.{}.{field}", surface.name),
                value,
            )
        })
    });
    let security = json::to_value(saved.await?.settings.get::<Policy>().security());
    Ok(SurfaceSaved {
        ok: true,
        surface: name,
        security,
    })
}

/// Grants or revokes a capability, for one tool or for all.
pub async fn set_capability(
    services: &Services,
    editor: Editor,
    capability: String,
    tool: Option<String>,
    granted: bool,
) -> Result<GrantsSaved> {
    let saved = edit(services, editor, move |before, document| {
        refuse_stale(before)?;
        let policy = before.settings.get::<Policy>();
        let lists = match tool {
            Some(tool) => policy.with_scoped_grant(&capability, tool, granted)?,
            None => policy.with_general_grants(&[&capability], granted)?,
        };
        lists
            .into_iter()
            .try_for_each(|(key, value)| assign(document, &format!("policy.{key}"), value))
    });
    let settings = saved.await?.settings.clone();
    let policy = settings.get::<Policy>();
    let allowed_capabilities = policy.general_capabilities().clone();
    Ok(GrantsSaved {
        ok: true,
        allowed_capabilities,
        scoped_capabilities: policy.scoped_grants().to_vec(),
    })
}

pub async fn enable_mcp(services: &Services, editor: Editor) -> Result<()> {
    let enabling = edit(services, editor, |before, document| {
        refuse_stale(before)?;
        let lists = before
            .settings
            .get::<Policy>()
            .with_general_grants(&[Capability::MCP_INVOKE.id()], true)?;
        lists
            .into_iter()
            .try_for_each(|(key, value)| assign(document, &format!("policy.{key}"), value))?;
        assign(document, "runtime.enableMcp", true.into())
    });
    enabling.await.map(drop)
}

/// Lets the two tools that read skills run, and nothing else.
pub async fn allow_skills(services: &Services, editor: Editor) -> Result<()> {
    let allowing = edit(services, editor, |before, document| {
        refuse_stale(before)?;
        let grants = before
            .settings
            .get::<Policy>()
            .scoped_grants_for(&[skills::LIST, skills::LOAD]);
        grants.map_or(Ok(()), |grants| {
            assign(
                document,
                "policy.scopedCapabilities",
                json::to_value(&grants),
            )
        })
    });
    allowing.await.map(drop)
}

/// For a change that derives from the settings in force, and so would write over a newer edit that
/// is not.
pub(super) fn refuse_stale(config: &LoadedConfig) -> Result<()> {
    let refusal = |problem: &Error| {
        Error::conflict("nothing was saved")
            .about(problem)
            .hint(problem.next_action())
    };
    config.problem.as_ref().map(refusal).map_or(Ok(()), Err)
}
