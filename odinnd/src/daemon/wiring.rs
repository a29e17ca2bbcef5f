//! Where every part is made, once.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use odinn_assistant::{agent, tools, tools::Domains};
use odinn_core::{
    audit::{Audit, Event, EventType},
    clock::Clock,
    config::{Config, Sections},
    error::Result,
    log::Log,
    net::{Network, NetworkSection},
    secrets::{PrivateKey, Secrets},
    state::StateDir,
    store::Database,
};
use odinn_domains::{
    channels::config as channel_config,
    drafts::Drafts,
    experimental::Experimental,
    files::{
        changes::{Changes, Retention},
        workspace::{self, Assigned, WorkspaceRoot},
    },
    memory::{Library, MemorySection, import, meaning::Meaning},
    models,
    models::spending::Caps,
    notices::{config::Targets, progress},
    outside::{Integrations, World, accounts::config::Accounts},
    sandbox::{
        Sandbox, SandboxSection,
        workbench::{Workbench, WorkbenchSection},
    },
};
use odinn_engine::{
    approvals::ApprovalsSection,
    cron::Cron,
    gate::Policy,
    jobs::{Jobs, JobsSection},
    plans,
    runs::{Executor, Registry, Tool},
};
use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    admin::lifecycle::{UpdateSection, migration},
    doors::{channels, notices},
    extensions::{capsules, counterfactual, graphs, mcp, policies, proof, routing, tokens},
    services::{CliSection, GatewaySection, Services},
};

/// The task that commits. It is the last to stop.
pub struct WriterTask {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl WriterTask {
    pub async fn finish(self) {
        self.stop.cancel();
        self.task.await.ok();
    }
}

pub fn domains(state: &StateDir, database: &Database, world: World) -> Domains {
    let readers = database.readers.clone();
    let library = Arc::new(Library::new(
        readers.clone(),
        Meaning::new(
            state.models(),
            world.opener.program.clone(),
            readers.clone(),
        ),
    ));
    let changes = Arc::new(Changes::new(readers.clone(), state.saved()));
    let sandbox = Arc::new(Sandbox::new(readers.clone(), state.sandbox()));
    Domains {
        state: state.clone(),
        drafts: Arc::new(Drafts::new(readers.clone(), state.copies())),
        workbench: Arc::new(Workbench::new(sandbox.clone())),
        readers,
        scrubber: database.scrubber.clone(),
        library,
        changes,
        sandbox,
        world: Arc::new(world),
        schedule_signal: Arc::default(),
    }
}

pub fn tools(domains: &Domains, mcp: &Arc<mcp::Servers>) -> Vec<Tool> {
    let Domains {
        state,
        readers,
        changes,
        ..
    } = domains;
    let modules = [
        capsules::tools(state),
        counterfactual::tools(changes),
        graphs::tools(),
        mcp::tools(mcp),
        policies::tools(),
        proof::tools(readers),
        routing::tools(readers),
        tokens::tools(readers),
    ];
    tools::all(domains)
        .into_iter()
        .chain(agent::tools(domains))
        .chain(modules.into_iter().flatten())
        .collect()
}

pub fn open_config(state: &StateDir, registry: &Registry) -> Result<Config> {
    let tools = registry.catalog.clone();
    let sections = Sections::default()
        .with::<Integrations>()
        .with::<Accounts>()
        .with::<Experimental>()
        .with::<WorkbenchSection>();
    // The policy comes after the sections that switch tools on.
    let sections = models::add_sections(sections)
        .with_compiled(move |section, earlier| {
            Ok(Policy::compile(section, tools.clone())?.switched_by(earlier, mcp::SWITCH))
        })
        .with::<workspace::Folders>()
        .with::<ApprovalsSection>()
        .with::<CliSection>()
        .with::<GatewaySection>()
        .with::<JobsSection>()
        .with::<MemorySection>()
        .with::<NetworkSection>()
        .with::<Retention>()
        .with::<SandboxSection>()
        .with::<Caps>()
        .with::<Targets>()
        .with::<proof::ProofSection>()
        .with::<routing::RoutingSection>()
        .with::<UpdateSection>()
        .with::<WorkspaceRoot>();
    Config::open(
        state.config(),
        channel_config::add_section(sections, channels::types()),
    )
}

/// What differs between the real process and a test.
pub struct Surroundings {
    pub secrets: Arc<Secrets>,
    pub log: Log,
    pub clock: Clock,
    pub world: World,
    pub tools: fn(&Domains, &Arc<mcp::Servers>) -> Vec<Tool>,
}

/// Opens the state, and makes every service.
pub async fn open(
    state: StateDir,
    surroundings: Surroundings,
) -> Result<(Arc<Services>, WriterTask)> {
    let Surroundings {
        secrets,
        log,
        clock,
        world,
        tools,
    } = surroundings;
    let migration = migration::prepare(&state).await?;
    let database = Database::open(&state.database()).await?;
    let domains = domains(&state, &database, world);
    let mcp = Arc::new(mcp::Servers::default());
    let registry = Registry::from_iter(tools(&domains, &mcp));
    let config = Arc::new(open_config(&state, &registry)?);

    let writer_stop = CancellationToken::new();
    let (audit, writing) = Audit::open(&state, database, writer_stop.clone()).await?;
    let audit = Arc::new(audit);
    let writer = WriterTask {
        stop: writer_stop,
        task: tokio::spawn(writing),
    };

    if let Some(migration) = migration {
        let event = Event::standalone(EventType::Migrated, "daemon", &migration);
        audit.record(vec![event]).await?;
        migration::remember(&state, &migration)?;
    }
    let root = config
        .settings()
        .get::<WorkspaceRoot>()
        .0
        .clone()
        .unwrap_or_else(workspace::default_root);
    let Domains {
        readers,
        scrubber,
        library,
        changes,
        drafts,
        sandbox,
        workbench,
        world,
        schedule_signal,
        ..
    } = domains;
    world
        .outbound()
        .follow(network_in_force(config.clone(), secrets.clone()));
    let executor = Arc::new(Executor {
        registry,
        extensions: vec![Box::new(tokens::Tokens), Box::new(routing::Router)],
        config: config.clone(),
        audit: audit.clone(),
        readers,
        secrets: secrets.clone(),
        outbound: world.outbound().clone(),
        opener: world.opener.clone(),
        state: state.clone(),
        clock,
        assigned: Assigned::new(root),
        drafts,
        off_limits: state.off_limits().into(),
        approval_asked: Default::default(),
        fleeting_key: PrivateKey::random(),
        underway: Default::default(),
    });
    mcp.publish_all(&executor).await?;
    let stop = CancellationToken::new();
    let jobs = Arc::new(Jobs::new(executor.clone(), stop.clone()));
    let cron = Arc::new(Cron::new(executor.clone(), jobs.clone(), schedule_signal));

    let services = Services {
        state,
        config,
        secrets,
        audit,
        executor,
        library,
        scrubber,
        changes,
        sandbox,
        workbench,
        world,
        mcp,
        responder: OnceLock::new(),
        responder_problem: OnceLock::new(),
        jobs,
        cron,
        channels: Default::default(),
        followers: TaskTracker::new(),
        stop,
        reopens: false.into(),
        log,
        opened_with: OnceLock::new(),
    };
    recover(&services).await?;
    Ok((Arc::new(services), writer))
}

/// Settles what the last daemon left under way.
async fn recover(services: &Services) -> Result<()> {
    let Services {
        audit, executor, ..
    } = services;
    let settings = services.config.settings();
    log_failure(
        "take up the targets of notices",
        progress::keep_for(settings.get(), &executor.readers, audit).await,
    );
    services
        .changes
        .roll_back_pending(audit, |root| {
            executor.site(settings.get(), Some(root.into()))
        })
        .await?;
    import::take_back_interrupted(audit, &executor.readers).await?;
    services.jobs.recover().await?;
    graphs::withdraw_questions(audit).await?;
    log_failure(
        "sweep what was kept aside",
        agent::sweep_asides(executor).await,
    );
    plans::settle_interrupted(audit).await
}

fn network_in_force(config: Arc<Config>, secrets: Arc<Secrets>) -> impl Fn() -> Network {
    move || {
        Network::new(
            config.settings().get::<NetworkSection>().clone(),
            |variable| secrets.value(variable),
        )
    }
}

/// Starts the work that nobody asks for. All of it ends with `services.stop`.
pub fn start_background(services: &Arc<Services>, tasks: &TaskTracker) {
    let embedding = services.clone();
    let reconciling = services
        .sandbox
        .clone()
        .reconcile(services.audit.clone(), "daemon", false);
    let tidying = services
        .changes
        .clone()
        .tidy(services.audit.clone(), *services.config.settings().get());
    let background = [
        reconciling
            .map(|outcome| log_failure("reconcile the sandbox", outcome))
            .boxed(),
        tidying
            .map(|outcome| log_failure("expire checkpoints", outcome))
            .boxed(),
        services
            .jobs
            .clone()
            .resume_unheard()
            .map(|outcome| log_failure("resume paused runs", outcome))
            .boxed(),
        services.jobs.clone().dispatch().boxed(),
        services.cron.clone().keep_time().boxed(),
        services.cron.clone().keep_watch().boxed(),
        services.jobs.clone().expire_approvals().boxed(),
        agent::keep_learning(services.executor.clone(), services.library.clone()).boxed(),
        // The last daemon may have died between a deletion and its scrub.
        services.scrubber.clone().scrub().boxed(),
        async move {
            embedding
                .library
                .meaning
                .work(&embedding.audit, &embedding.config)
                .await
        }
        .boxed(),
    ];
    tasks.spawn(channels::supervise(services.clone()));
    tasks.spawn(notices::supervise(services.clone()));
    for task in background {
        tasks.spawn(services.stop.clone().run_until_cancelled_owned(task));
    }
}

fn log_failure<T>(doing: &str, outcome: Result<T>) {
    if let Err(error) = outcome {
        tracing::error!("cannot {doing}: {error}");
    }
}
