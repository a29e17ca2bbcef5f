//! A file for each command or group of commands. Help comes from the doc comments.

mod accounts;
mod approval;
pub mod ask;
mod audit;
mod changes;
mod channel;
mod chat;
mod config;
mod cron;
mod draft;
mod first_memory;
mod folder;
mod gatewatch;
mod help;
mod integrations;
mod job;
mod lifecycle;
mod mcp;
mod memory;
mod modules;
mod notify;
mod onboard;
mod providers;
mod records;
mod reports;
mod run;
mod sandbox;
mod service;
mod skill;
mod state;
mod update;
mod workbench;

use clap::Subcommand;

use crate::{daemon::Daemon, failure::Result};

// Building the arguments of every command would take longer than most of them run. Deferred, a doc
// comment on a struct of arguments would replace the one here, so those have plain comments.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Choose a provider and a model, store the key, and check that it answers
    Onboard(Box<onboard::Onboard>),
    /// Talk with a model that can read and change the files here
    Chat(chat::Chat),
    /// Ask a model one thing, and print its answer, or with --json its run
    Ask(ask::Ask),
    /// Watch jobs, schedules and the audit, and answer approvals, on one screen
    Tui,
    /// Be the assistant of an editor, by the Agent Client Protocol on stdio
    Acp(ask::Terms),
    /// Be reminded of something later
    Remind(cron::Remind),
    /// List unread answers, waiting approvals and work to review
    Inbox(reports::Inbox),
    /// Print tokens and cost by day, model and run
    Usage(reports::Usage),
    /// Run a tool, or look into a run's ledger
    Run(run::Run),
    /// Run the steps in a file, in order, until one fails
    Plan(run::Plan),
    /// List the tools, each with the schema of its input
    Tools(reports::Tools),
    /// List runs, latest first
    Runs(run::Runs),
    /// Print one run with its audit events
    Show(run::Show),
    /// Print audit events, oldest first, or verify them
    Audit(audit::Audit),
    /// Change files, so that it can be undone
    #[command(subcommand)]
    Workspace(changes::Change),
    /// Review what a model has changed in a private copy
    #[command(subcommand)]
    Draft(draft::Draft),
    /// Show the last change to files, and take it back
    Undo(changes::Undo),
    /// Take snapshots, and undo changes by their ids
    #[command(subcommand)]
    Checkpoint(changes::Checkpoint),
    /// Make files as a snapshot has them, overwriting later work
    Rewind(changes::Rewind),
    /// Set up and look after the containers that commands run in
    #[command(subcommand)]
    Sandbox(sandbox::Sandbox),
    /// Let a model build and test its drafts, in a container
    #[command(subcommand)]
    Workbench(workbench::Workbench),
    /// Queue work that survives restarts and crashes
    #[command(subcommand)]
    Job(job::Job),
    /// Run prompts and tools at set times, or on events
    #[command(subcommand)]
    Cron(Box<cron::Cron>),
    /// List runs and jobs together, latest first
    Tasks(job::Tasks),
    /// List the calls that wait for you, each with exactly what will run
    Approvals,
    /// Run calls that wait, and print each with its input and its result
    Approve(approval::Approve),
    /// Refuse calls that wait
    Deny(approval::Deny),
    /// Approve a tool's calls in advance
    #[command(subcommand)]
    Grant(approval::Grant),
    /// Remember things, and find them again
    #[command(subcommand)]
    Memory(memory::Memory),
    /// Keep conversations; alone, list them
    Session(records::Group<records::Session>),
    /// List sessions, as `session list` does
    Sessions(records::InProject),
    /// Keep track of goals; alone, list them
    #[command(visible_alias = "goals")]
    Goal(records::Group<records::Goal>),
    /// Group sessions, goals and memories; alone, list the projects
    #[command(visible_alias = "projects")]
    Project(records::Group<records::Project>),
    /// Offer tools to other agents, and use the tools of other servers
    #[command(subcommand)]
    Mcp(mcp::Mcp),
    /// Give models instructions to load when they need them
    #[command(subcommand)]
    Skill(skill::Skill),
    /// Ask what policy would decide
    #[command(subcommand)]
    Gatewatch(gatewatch::Gatewatch),
    #[command(flatten)]
    Module(modules::Module),
    /// Read and change the configuration
    #[command(subcommand)]
    Config(config::Config),
    /// Make the state folder if there is none
    Init,
    /// Open the HTTP gateway, and keep the daemon running
    Start(lifecycle::Start),
    /// Stop the daemon
    Stop,
    /// Stop the daemon, and start it again as it was
    Restart,
    /// Have the daemon start at login
    #[command(subcommand)]
    Service(service::Command),
    /// Check, back up and restore the state folder
    #[command(subcommand)]
    State(state::State),
    /// Back the state up, as `state backup` does
    Backup(state::Backup),
    /// Restore a backup, as `state restore` does
    Restore(state::Restore),
    /// Install a release in a prefix; a release's `install` script runs this
    Install(update::Release),
    /// Switch to a newer release, and back again if it is unwell
    Update(update::Update),
    /// Switch to the version before the last update
    Rollback(update::Prefix),
    /// Remove the installed versions and their service
    Uninstall(update::Uninstall),
    /// Print the daemon's log
    Logs(lifecycle::Logs),
    /// Print what needs attention, the models, the tools and the policy
    Status,
    /// Check the installation, and give a fix for each finding
    Doctor,
    /// Print a completion script for a shell
    Completions(help::Completions),
    /// Write a man page for each command
    ManPages(help::ManPages),
    /// Print a short guide, or the help of one command
    Help(help::Help),
}

impl Command {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self {
            Self::Onboard(command) => command.run(daemon).await,
            Self::Chat(command) => command.run(daemon).await,
            Self::Ask(command) => command.run(daemon).await,
            Self::Tui => crate::tui::run(daemon).await,
            Self::Acp(terms) => crate::acp::serve(daemon, terms).await,
            Self::Remind(command) => command.run(daemon).await,
            Self::Inbox(command) => command.run(daemon).await,
            Self::Usage(command) => command.run(daemon).await,
            Self::Run(command) => command.run(daemon).await,
            Self::Plan(command) => command.run(daemon).await,
            Self::Tools(command) => command.run(daemon).await,
            Self::Runs(command) => command.run(daemon).await,
            Self::Show(command) => command.run(daemon).await,
            Self::Audit(command) => command.run(daemon).await,
            Self::Workspace(command) => command.run(daemon).await,
            Self::Undo(command) => command.run(daemon).await,
            Self::Checkpoint(command) => command.run(daemon).await,
            Self::Rewind(command) => command.run(daemon).await,
            Self::Sandbox(command) => command.run(daemon).await,
            Self::Draft(command) => command.run(daemon).await,
            Self::Workbench(command) => command.run(daemon).await,
            Self::Job(command) => command.run(daemon).await,
            Self::Cron(command) => command.run(daemon).await,
            Self::Tasks(command) => command.run(daemon).await,
            Self::Approvals => approval::list(daemon).await,
            Self::Approve(approve) => approve.run(daemon).await,
            Self::Deny(deny) => deny.run(daemon).await,
            Self::Grant(command) => command.run(daemon).await,
            Self::Memory(command) => command.run(daemon).await,
            Self::Session(group) => group.run(daemon).await,
            Self::Sessions(filter) => {
                records::call(daemon, &records::SessionTool::List(filter)).await
            }
            Self::Goal(group) => group.call(daemon, "goal.list").await,
            Self::Project(group) => group.call(daemon, "project.list").await,
            Self::Gatewatch(command) => command.run(daemon).await,
            Self::Module(command) => command.run(daemon).await,
            Self::Mcp(command) => command.run(daemon).await,
            Self::Skill(command) => command.run(daemon).await,
            Self::Config(command) => command.run(daemon).await,
            Self::Init => reports::init(daemon).await,
            Self::Start(command) => command.run(daemon).await,
            Self::Stop => lifecycle::stop(daemon).await,
            Self::Restart => lifecycle::restart(daemon).await,
            Self::Service(command) => command.run(daemon).await,
            Self::State(command) => command.run(daemon),
            Self::Backup(flags) => state::State::Backup(flags).run(daemon),
            Self::Restore(flags) => state::State::Restore(flags).run(daemon),
            Self::Install(release) => release.install(daemon, true),
            Self::Update(command) => command.run(daemon),
            Self::Rollback(prefix) => prefix.roll_back(daemon),
            Self::Uninstall(command) => command.run(daemon),
            Self::ManPages(command) => command.run(),
            Self::Logs(command) => command.run(daemon).await,
            Self::Status => reports::status(daemon).await,
            Self::Doctor => reports::doctor(daemon).await,
            Self::Completions(command) => command.run(),
            Self::Help(command) => command.run(),
        }
    }
}
