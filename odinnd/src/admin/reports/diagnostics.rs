use std::{env::consts::OS, path::PathBuf};

use odinn_core::{
    audit::Health,
    config::LoadedConfig,
    error::{Error, Result},
    secrets::Redactor,
    state::{self, StateDir},
};
use odinn_domains::{
    experimental::Experimental,
    files::git,
    memory::meaning::models::{ENGLISH, MULTILINGUAL, Model},
    models::{Providers, listing, spending::Caps},
    notices::progress::{self, Progress},
    outside, sandbox,
};
use odinn_engine::{cron::PausedSchedule, gate::Policy, inbox::MissingSignIn, jobs::JobCounts};
use odinn_proto::replies::ProviderMode;
use schemars::JsonSchema;
use serde::Serialize;

use super::{ChannelList, ChannelReport, SandboxStatus, VERSION};
use crate::{admin::settings::accounts, services::Services};

#[derive(Serialize, JsonSchema)]
pub struct Diagnostics {
    /// Whether the audit is valid.
    pub ok: bool,
    #[serde(flatten)]
    program: Program,
    findings: Vec<Finding>,
    /// Nothing is wrong without these.
    offers: Vec<Offer>,
    #[serde(rename = "providerMode")]
    providers: Vec<ProviderMode>,
    #[serde(rename = "coreAdvanced")]
    core_advanced: [&'static str; 4],
    experimental: Experimental,
    channels: Vec<ChannelReport>,
    audit: Health,
    approvals: Approvals,
    jobs: JobCounts,
    sandbox: sandbox::Health,
    git: git::Diagnostic,
    #[serde(flatten)]
    integrations: outside::Health,
    state: StateHealth,
}

#[derive(Serialize, JsonSchema)]
struct Approvals {
    /// Up to 500.
    pending: usize,
    ids: Vec<String>,
}

/// What `doctor` can say when no daemon starts.
#[derive(Serialize)]
pub struct Postmortem {
    ok: bool,
    #[serde(flatten)]
    program: Program,
    findings: Vec<Finding>,
    state: StateHealth,
}

#[derive(Serialize, JsonSchema)]
pub struct Finding {
    problem: String,
    fix: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DoctorOffer")]
struct Offer {
    gain: String,
    command: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Program {
    command: &'static str,
    version: &'static str,
    commit: &'static str,
    platform: Platform,
}

#[derive(Serialize, JsonSchema)]
struct Platform {
    os: &'static str,
    arch: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StateHealth {
    owner_only: bool,
    secrets_excluded_from_diagnostics: bool,
}

impl Diagnostics {
    /// `command` is the name by which the report was asked for.
    pub async fn of(services: &Services, command: &'static str) -> Result<Self> {
        let config = services.config.current();
        let audit = services.audit.health().await?;
        let site = services.executor.site(config.settings.get(), None);
        let git = site
            .work(|workspace| Ok(git::Diagnostic::of(Some(workspace))))
            .await;

        let integrations =
            outside::Health::of(&services.world, config.settings.get(), &services.secrets);
        let channels = ChannelList::of(services).channels;
        let jobs = services.jobs.counts().await?;
        let sandbox = SandboxStatus::of(services).await?;

        let redactor = services.secrets.redactor();
        let finding = |problem: &Error| Finding::of(problem, &redactor);
        let mut findings = Vec::from_iter(audit_finding(&audit));
        findings.extend(
            daemon_problems(services, &config, git.as_ref().err())
                .await?
                .iter()
                .map(finding),
        );
        findings.extend(config_findings(services, &config));
        findings.extend(model_findings(services, &config));
        findings.extend(schedule_findings(services).await?);
        findings.extend(target_findings(services).await?);
        findings.extend(sign_in_findings(services).await?);
        findings.extend(authority_problem(services).as_ref().map(finding));
        findings.extend(integrations.problems.iter().map(finding));
        // A page that keeps itself fresh must not keep trying a wrong password.
        let of_accounts = if command == "doctor" {
            accounts::examine(services).await
        } else {
            accounts::problems(services)
        };
        findings.extend(
            of_accounts
                .iter()
                .map(|problem| Finding::new(&problem.message, problem.next_action())),
        );
        let channel_problems = channels.iter().filter_map(|channel| {
            let problem = channel.problem.clone()?;
            Some(problem.within(format_args!("the channel {}", channel.name)))
        });
        findings.extend(channel_problems.map(|problem| finding(&problem)));
        findings.extend(
            ChannelList::group_problems(services)
                .await?
                .iter()
                .map(finding),
        );
        findings.extend(review_finding(services).await?);
        // Nothing is missing for someone who has not begun to set it up.
        if sandbox.allowed || sandbox.image.is_some() || sandbox.health.recovery.quarantined {
            findings.extend(sandbox.missing);
        }

        let ids: Vec<_> = services
            .executor
            .pending_approvals()
            .await?
            .into_iter()
            .map(|approval| approval.id)
            .collect();
        let state = StateHealth::of(&services.state, &mut findings);
        Ok(Self {
            ok: audit.valid,
            program: Program::this(command),
            findings,
            offers: offers(services),
            providers: config
                .settings
                .get::<Providers>()
                .0
                .iter()
                .map(|provider| listing::mode_of(provider, &services.secrets))
                .collect(),
            core_advanced: super::CORE_ADVANCED,
            experimental: *config.settings.get(),
            channels,
            audit,
            approvals: Approvals {
                pending: ids.len(),
                ids,
            },
            jobs,
            sandbox: sandbox.health,
            integrations,
            git: git.unwrap_or_else(|_| git::Diagnostic::of(None)),
            state,
        })
    }
}

impl Postmortem {
    pub fn of(state: &StateDir, mut findings: Vec<Finding>) -> Self {
        let state = StateHealth::of(state, &mut findings);
        Self {
            ok: false,
            program: Program::this("doctor"),
            findings,
            state,
        }
    }
}

async fn daemon_problems(
    services: &Services,
    config: &LoadedConfig,
    workspace_problem: Option<&Error>,
) -> Result<Vec<Error>> {
    // Until the gateway opens, no run uses the assigned workspace.
    let workspace_problem = workspace_problem.filter(|_| services.opened_with.get().is_some());
    let problems = [
        config.problem.clone(),
        services.secrets.env_problem(),
        workspace_problem.cloned(),
        services.library.meaning.problem(),
        services.responder_problem.get().cloned(),
    ];
    let stuck_changes = services.changes.stuck().await?;
    Ok(problems
        .into_iter()
        .flatten()
        .chain(stuck_changes)
        .collect())
}

fn offers(services: &Services) -> Vec<Offer> {
    let on_offer = [
        (&ENGLISH, "English", "odinn memory model install"),
        (
            &MULTILINGUAL,
            "50 languages",
            "odinn memory model install --multilingual",
        ),
    ];
    let offer = |(model, languages, command): (&Model, _, _)| Offer {
        gain: format!(
            "recall by meaning, in {languages} ({:.0} MB)",
            model.bytes() as f64 / 1e6
        ),
        command,
    };
    let has_none = services.library.meaning.installed().is_none();
    on_offer
        .into_iter()
        .filter(|_| has_none)
        .map(offer)
        .collect()
}

async fn schedule_findings(services: &Services) -> Result<Vec<Finding>> {
    let finding = |PausedSchedule { id, reason, .. }| {
        Finding::new(
            format!("the schedule {id} is paused, as {reason}"),
            format!("Mend that, then run `odinn cron edit {id} --enabled true`."),
        )
    };
    Ok(services
        .cron
        .paused()
        .await?
        .into_iter()
        .map(finding)
        .collect())
}

async fn target_findings(services: &Services) -> Result<Vec<Finding>> {
    let finding = |target: Progress| {
        let Progress {
            name,
            failures,
            waiting,
            last_error,
        } = target;
        Finding::new(
            format!(
                "the target {name} has failed {failures} times running, with {waiting} still to send: {}",
                last_error.unwrap_or_default()
            ),
            format!("Run `odinn config notify test {name}`, which says what to mend."),
        )
    };
    let failing = progress::failing(&services.executor.readers).await?;
    Ok(failing.into_iter().map(finding).collect())
}

async fn sign_in_findings(services: &Services) -> Result<Vec<Finding>> {
    let finding = |MissingSignIn { server, expired }| {
        let state = if expired { "has expired" } else { "is needed" };
        Finding::new(
            format!("the sign-in to the MCP server {server} {state}"),
            format!("Run `odinn mcp login {server}`."),
        )
    };
    let missing = MissingSignIn::all(&services.executor.readers).await?;
    Ok(missing.into_iter().map(finding).collect())
}

fn authority_problem(services: &Services) -> Option<Error> {
    let network = services.executor.outbound.network();
    network.ca_file()?.certificates().err()
}

async fn review_finding(services: &Services) -> Result<Option<Finding>> {
    let fix = "`odinn tasks --status needs-review` lists it all. Check each, then run `odinn job \
               resolve`.";
    let latest = services.jobs.for_review().await?.into_iter().next();
    Ok(latest.map(|id| {
        Finding::new(
            format!("there is work that needs review, such as {id}"),
            fix,
        )
    }))
}

fn audit_finding(audit: &Health) -> Option<Finding> {
    match &audit.head_mismatch {
        Some(mismatch) => Some(Finding::new(
            format!("the audit is not valid: {mismatch}"),
            "Put the right odinn.db back, or accept this one with `odinn audit reset-head`.",
        )),
        None if !audit.valid => Some(Finding::new(
            "the audit is not valid",
            "Run `odinn audit verify`, which names the first bad event.",
        )),
        None => None,
    }
}

fn config_findings(services: &Services, config: &LoadedConfig) -> Vec<Finding> {
    let policy = config.settings.get::<Policy>();
    let mut findings = Vec::new();
    if services.needs_restart(&config.settings) {
        findings.push(Finding::new(
            "a new port, workspace or node responder is saved, but not in force",
            "Run `odinn restart`.",
        ));
    }
    findings.extend(
        config
            .saved
            .document
            .keys()
            .filter(|key| !services.config.knows(key))
            .map(|key| {
                Finding::new(
                    format!("the setting `{key}` has no effect"),
                    "Correct its name in config.json, or remove it.",
                )
            }),
    );
    findings.extend(policy.unknown_denied_tools().map(|name| {
        Finding::new(
            format!("policy.deniedTools lists {name}, which is no tool"),
            "`odinn tools` lists the names.",
        )
    }));
    findings.extend(policy.migration().legacy_capabilities.iter().map(|name| {
        let fix =
            "Grant each of its tools with `odinn config capability grant --tool`, then revoke it.";
        Finding::new(format!("{name} is a legacy grant"), fix)
    }));
    findings
}

fn model_findings(services: &Services, config: &LoadedConfig) -> Vec<Finding> {
    let providers = config.settings.get::<Providers>();
    let keyless = providers
        .0
        .iter()
        .filter_map(|provider| provider.key(&services.secrets).err());
    let has_cap = config.settings.get::<Caps>().daily_usd.is_some();
    let uncapped = providers
        .models()
        .filter(|model| has_cap && model.has_unknown_cost())
        .map(|model| {
            let fix = "Give it one with `odinn config provider add --price`, or set \
                       spending.dailyTokens.";
            Finding::new(
                format!("spending.dailyUsd does not count {model}, which has no price"),
                fix,
            )
        });
    keyless
        .map(|problem| Finding::of(&problem, &services.secrets.redactor()))
        .chain(uncapped)
        .collect()
}

impl Finding {
    fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            fix: fix.into(),
        }
    }

    pub fn of(error: &Error, redactor: &Redactor) -> Self {
        Self::new(redactor.describe(error), error.next_action())
    }
}

impl Program {
    fn this(command: &'static str) -> Self {
        let commit = odinn_proto::COMMIT;
        let arch = odinn_proto::architecture();
        Self {
            command,
            version: VERSION,
            commit,
            platform: Platform { os: OS, arch },
        }
    }
}

impl StateHealth {
    fn of(state: &StateDir, findings: &mut Vec<Finding>) -> Self {
        let private = [
            state.root().into(),
            state.token(),
            state.env(),
            state.audit_keys(),
            state.database(),
        ];
        let open: Vec<PathBuf> = private
            .into_iter()
            .filter(|path| !state::is_owner_only(path))
            .collect();
        findings.extend(open.iter().map(|path| {
            Finding::new(
                format!("{} is open to other users", path.display()),
                "Run `chmod go-rwx` on it.",
            )
        }));
        Self {
            owner_only: open.is_empty(),
            secrets_excluded_from_diagnostics: true,
        }
    }
}
