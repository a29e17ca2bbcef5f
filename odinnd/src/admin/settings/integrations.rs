//! Adding, enabling and removing integrations.

use odinn_core::{
    config::LoadedConfig,
    error::{Error, Result},
    json::{self, Object},
};
use odinn_domains::outside::{Health, accounts::config::SCHEDULES_IMPACT};
use odinn_engine::gate::{Capability, Policy};
use odinn_proto::replies::IntegrationChanged;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Editor, edit, key::assign};
use crate::services::Services;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Integration {
    Github,
    MicrosoftGraph,
    RemoteNode,
    NodeResponder,
    Searxng,
    Computer,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Add,
    Enable,
    Disable,
    Remove,
}

struct Traits {
    key: &'static str,
    /// A new entry, before the operator's fields.
    blank: Value,
    needs: &'static [&'static str],
    /// Enabling it grants to the tools whose main capability is among these.
    capabilities: &'static [Capability],
    impact: &'static str,
}

const NODE_TOKEN: &str = "ODINN_REMOTE_NODE_TOKEN";
const DESKTOP_CAPABILITIES: [Capability; 2] =
    [Capability::COMPUTER_READ, Capability::COMPUTER_MUTATE];

impl Integration {
    fn traits(self) -> Traits {
        let (key, blank, needs, capabilities, impact): (_, _, &[_], &[_], _) = match self {
            Self::Github => (
                "github",
                json!({"tokenEnv": "ODINN_GITHUB_TOKEN"}),
                &["repositories"],
                &[Capability::GITHUB_READ],
                "tools and models could read the listed repositories with your token",
            ),
            Self::MicrosoftGraph => (
                "microsoftGraph",
                json!({"tokenEnv": "ODINN_MICROSOFT_GRAPH_TOKEN"}),
                &["accountId", "resources"],
                &[Capability::EMAIL_READ, Capability::CALENDAR_READ],
                "tools and models could read your mail or calendars",
            ),
            Self::RemoteNode => (
                "remoteNode",
                json!({"nodes": []}),
                &[],
                &[Capability::NODE_READ],
                "tools and models could send the nodes' tokens to them",
            ),
            Self::NodeResponder => (
                "nodeResponder",
                json!({"tokenEnv": NODE_TOKEN}),
                &["nodeId", "listen", "certFile", "keyFile"],
                &[],
                "the daemon would listen on the network",
            ),
            Self::Searxng => (
                "searxng",
                json!({}),
                &["url"],
                &[],
                "every web search would go to that server",
            ),
            Self::Computer => (
                "computer",
                json!({"backend": "macos-local", "nodeId": "local-macos", "displayId": "main"}),
                &[],
                &[],
                "tools could capture your screen and, with your approval, click and type",
            ),
        };
        Traits {
            key,
            blank,
            needs,
            capabilities,
            impact,
        }
    }
}

/// What the integrations that an edit turns on could do, by whichever command it is made.
pub(super) fn widenings(before: &Object, after: &Object) -> impl Iterator<Item = &'static str> {
    use Integration::{Computer, Github, MicrosoftGraph, NodeResponder, RemoteNode, Searxng};
    let is_for_schedules = |document: &Object| {
        document
            .get("integrations")
            .is_some_and(|all| all["microsoftGraph"]["allowSchedules"] == true)
    };
    let is_on = |document: &Object, key: &str| {
        document
            .get("integrations")
            .is_some_and(|all| all[key]["enabled"] == true)
    };
    [
        Github,
        MicrosoftGraph,
        RemoteNode,
        NodeResponder,
        Searxng,
        Computer,
    ]
    .map(Integration::traits)
    .into_iter()
    .filter(move |one| is_on(after, one.key) && !is_on(before, one.key))
    .map(|one| one.impact)
    .chain((is_for_schedules(after) && !is_for_schedules(before)).then_some(SCHEDULES_IMPACT))
}

/// `fields` are those of the entry. For nodes, they are those of one node.
pub async fn change_integration(
    services: &Services,
    editor: Editor,
    which: Integration,
    step: Step,
    fields: Object,
) -> Result<IntegrationChanged> {
    let Traits {
        key,
        capabilities,
        impact,
        ..
    } = which.traits();
    // Enabling also grants, even if the integration is on already.
    if step == Step::Enable && !editor.impact_confirmed {
        return Err(super::unconfirmed(impact));
    }
    let all = services.executor.registry.declarations();
    let tools: Vec<_> = all
        .iter()
        .filter(|tool| capabilities.contains(&tool.main_capability()))
        .map(|tool| tool.name)
        .collect();
    let saved = edit(services, editor, move |before, document| {
        super::policy::refuse_stale(before)?;
        assign(
            document,
            &format!("integrations.{key}"),
            entry(before, which, step, fields)?,
        )?;
        let policy = before.settings.get::<Policy>();
        let grants = match (which, step) {
            (Integration::Computer, _) => policy.with_general_grants(
                &DESKTOP_CAPABILITIES.map(Capability::id),
                step == Step::Enable,
            )?,
            (_, Step::Enable) => policy
                .scoped_grants_for(&tools)
                .map(|grants| ("scopedCapabilities".into(), json!(grants)))
                .into_iter()
                .collect(),
            _ => Object::new(),
        };
        grants
            .into_iter()
            .try_for_each(|(key, value)| assign(document, &format!("policy.{key}"), value))
    });
    let saved = saved.await?;
    Ok(IntegrationChanged {
        settings: json::to_object(&describe_integrations(services, Some(which))),
        restart_required: services.needs_restart(&saved.settings),
    })
}

/// Null if it is to go.
fn entry(config: &LoadedConfig, which: Integration, step: Step, fields: Object) -> Result<Value> {
    let Traits {
        key, blank, needs, ..
    } = which.traits();
    let present = config
        .saved
        .document
        .get("integrations")
        .and_then(|all| all.get(key))
        .cloned();
    let unknown = || {
        Error::invalid("that integration has not been added")
            .hint("Add it with `odinn config integration add`.")
    };
    let mut entry = present
        .or((step == Step::Add || which == Integration::Computer).then_some(blank))
        .ok_or_else(unknown)?;
    let enabled = step == Step::Enable || step != Step::Disable && entry["enabled"] == true;
    entry["enabled"] = enabled.into();
    if which != Integration::RemoteNode {
        fields
            .into_iter()
            .for_each(|(name, value)| entry[name] = value);
        let lacking = needs
            .iter()
            .find(|field| step == Step::Add && entry[field].is_null());
        return match lacking {
            Some(field) => Err(Error::invalid_field(field, "this integration needs it")
                .hint("`odinn help config integration add` lists the flags.")),
            None => Ok(if step == Step::Remove {
                Value::Null
            } else {
                entry
            }),
        };
    }
    let mut nodes = entry["nodes"].as_array().cloned().unwrap_or_default();
    let place = nodes
        .iter()
        .position(|node| Some(&node["nodeId"]) == fields.get("nodeId"));
    match (step, place) {
        (Step::Add, _) => {
            let place = place.unwrap_or(nodes.len());
            nodes.resize(nodes.len().max(place + 1), json!({"tokenEnv": NODE_TOKEN}));
            fields
                .into_iter()
                .for_each(|(name, value)| nodes[place][name] = value);
        }
        (Step::Remove, Some(place)) => drop(nodes.remove(place)),
        (Step::Remove, None) if fields.is_empty() => nodes.clear(),
        (Step::Remove, None) => {
            return Err(Error::not_found("node", &fields["nodeId"])
                .hint("`odinn config integration list` lists them."));
        }
        _ => {}
    }
    entry["nodes"] = json!(nodes);
    Ok(if nodes.is_empty() { Value::Null } else { entry })
}

/// As they are saved. The desktop also says whether it would work.
pub fn describe_integrations(services: &Services, which: Option<Integration>) -> Value {
    let config = services.config.current();
    let saved = config
        .saved
        .document
        .get("integrations")
        .cloned()
        .unwrap_or_else(|| json!({}));
    match which {
        Some(Integration::Computer) => {
            let health = Health::of(&services.world, config.settings.get(), &services.secrets);
            json!({"ok": true, "computer": saved["computer"], "diagnostic": health.computer})
        }
        _ => json!({"ok": true, "integrations": saved}),
    }
}
