use clap::{Args, Subcommand};
use jiff::{Timestamp, tz::TimeZone};
use odinn_proto::{Empty, Id, Schedule};
use serde_json::json;

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input::{self, ToolInput, Workspace, boolean},
    output,
};

#[derive(Subcommand)]
pub enum Cron {
    /// Run a tool on a schedule, and show its next three times
    #[command(mut_arg("schedule", |flag| flag.required(true)), mut_arg("tool", |flag| flag.required_unless_present("prompt")))]
    Add {
        #[command(flatten)]
        fields: Fields,
        /// An id of your choice
        #[arg(long)]
        id: Option<String>,
        #[command(flatten)]
        workspace: Workspace,
    },
    /// List the schedules
    List,
    /// Change what the flags name
    Edit {
        #[command(flatten)]
        target: ScheduleId,
        #[command(flatten)]
        fields: Fields,
    },
    /// Remove a schedule
    Remove(ScheduleId),
    /// Run a schedule's call now, even if it is disabled
    Run(ScheduleId),
}

#[derive(Args)]
pub struct ScheduleId {
    /// The schedule's id
    id: String,
}

#[derive(Args)]
pub struct Fields {
    /// A crontab line's five fields in quotes, such as '0 9 * * mon-fri', or @hourly to @yearly
    #[arg(long)]
    schedule: Option<String>,

    /// The tool's name, as `odinn tools` lists it
    #[arg(long)]
    tool: Option<String>,

    #[command(flatten)]
    input: ToolInput,

    /// Have a model do this, and put its answer in the inbox
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["tool", "input_json", "input_file"])]
    prompt: Option<String>,
    /// Also send its answers and approvals to this chat; empty for none
    #[arg(long, value_name = "CHANNEL:CHAT")]
    deliver_to: Option<String>,
    /// A name to list it by
    #[arg(long)]
    name: Option<String>,

    /// An IANA name; a new schedule gets this machine's zone
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,

    /// Whether it fires
    #[arg(long, value_name = "BOOL", value_parser = boolean())]
    enabled: Option<bool>,

    /// How long each attempt may take
    #[arg(long, value_name = "N")]
    timeout_ms: Option<u64>,
}

impl Cron {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut work = daemon.work().await?;
        output::document(match self {
            Self::Add {
                fields,
                id,
                workspace,
            } => {
                let mut schedule = Schedule {
                    id,
                    workspace: workspace.path()?,
                    ..fields.read()?
                };
                let unnamed = || {
                    Failure::new(
                        "this machine's time zone has no IANA name",
                        "Pass --timezone.",
                    )
                };
                schedule.timezone = Some(
                    schedule
                        .timezone
                        .or_else(machine_zone)
                        .ok_or_else(unnamed)?,
                );
                work.add_schedule(schedule).await?
            }
            Self::List => work.list_schedules(Empty {}).await?,
            Self::Edit { target, fields } => {
                work.edit_schedule(Schedule {
                    id: Some(target.id),
                    ..fields.read()?
                })
                .await?
            }
            Self::Remove(ScheduleId { id }) => work.remove_schedule(Id { id }).await?,
            Self::Run(ScheduleId { id }) => work.run_schedule(Id { id }).await?,
        })
    }
}

impl Fields {
    fn read(self) -> Result<Schedule> {
        let Self {
            schedule,
            tool,
            input,
            prompt,
            name,
            timezone,
            enabled,
            timeout_ms,
            deliver_to,
        } = self;
        let (tool, input) =
            match prompt.map(|prompt| input::call("agent.run", json!({"prompt": prompt}))) {
                Some(call) => (Some(call.tool), call.input),
                None => (tool, input.read()?),
            };
        let machine_zone = machine_zone().or(timezone.clone()).unwrap_or_default();
        Ok(Schedule {
            deliver_to,
            name,
            schedule,
            timezone,
            tool,
            input,
            enabled,
            timeout_ms,
            machine_zone,
            ..Schedule::default()
        })
    }
}

/// A machine with no zone set, as containers are, keeps UTC.
fn machine_zone() -> Option<String> {
    let zone = TimeZone::system();
    let is_utc = zone.to_offset(Timestamp::now()).is_zero()
        && zone.following(Timestamp::now()).next().is_none();
    zone.iana_name().or(is_utc.then_some("UTC")).map(Into::into)
}
