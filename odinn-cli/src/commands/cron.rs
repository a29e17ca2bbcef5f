use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use odinn_proto::{Empty, Id, JsonText, Schedule, machine_zone};

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input::{self, ToolInput, Workspace, boolean},
    output,
};

const TRIGGERS: [&str; 5] = ["schedule", "in", "at", "hook", "watch"];

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Cron {
    /// Run a prompt or a tool at set times or on an event, and show its next times
    #[command(
        group(ArgGroup::new("trigger").args(TRIGGERS).required(true)),
        group(ArgGroup::new("work").args(["tool", "prompt", "text"]).required(true))
    )]
    Add {
        #[command(flatten)]
        fields: Fields,
        /// An id of your choice
        #[arg(long)]
        id: Option<String>,
        #[command(flatten)]
        workspace: Workspace,
    },
    /// List the schedules and reminders
    List,
    /// Change what the flags name
    Edit {
        #[command(flatten)]
        target: ScheduleId,
        #[command(flatten)]
        fields: Fields,
        /// Give a hook a new secret, and end the old one
        #[arg(long)]
        new_secret: bool,
    },
    /// Remove a schedule or a reminder
    Remove(ScheduleId),
    /// Run a schedule's call now, even if it is disabled
    Run(ScheduleId),
}

#[derive(Args)]
#[command(group(ArgGroup::new("trigger").args(&TRIGGERS[..3]).required(true)))]
pub struct Remind {
    /// What to be reminded of
    #[arg(required = true, value_name = "TEXT")]
    words: Vec<String>,
    #[command(flatten)]
    timing: Timing,
    /// Also send it to this chat
    #[arg(long, value_name = "CHANNEL:CHAT")]
    deliver_to: Option<String>,
}

#[derive(Args)]
pub struct ScheduleId {
    /// The schedule's id
    id: String,
}

#[derive(Args)]
struct Timing {
    /// A crontab line's five fields in quotes, such as '0 9 * * mon-fri', or @hourly to @yearly
    #[arg(long)]
    schedule: Option<String>,

    /// Once, after so long, such as 90s, 20m or 3d
    #[arg(
        id = "in",
        long = "in",
        value_name = "LENGTH",
        allow_hyphen_values = true
    )]
    after: Option<String>,

    /// Once, at a time such as '2027-03-01 09:00' or 'tomorrow 9am'
    #[arg(long, value_name = "TIME")]
    at: Option<String>,

    /// An IANA name; a new schedule gets this machine's zone
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

#[derive(Args)]
pub struct Fields {
    #[command(flatten)]
    timing: Timing,

    /// On each POST /hooks/NAME; its secret is printed once
    #[arg(long, value_name = "NAME")]
    hook: Option<String>,

    /// When files change under this folder of the workspace
    #[arg(long, value_name = "DIR")]
    watch: Option<PathBuf>,

    /// How often a hook or a watch may start work [default: 60]
    #[arg(long, value_name = "N")]
    max_per_hour: Option<u32>,

    /// The tool's name, as `odinn tools` lists it
    #[arg(long)]
    tool: Option<String>,

    #[command(flatten)]
    input: ToolInput,

    /// Put the tool's result in the inbox
    #[arg(long, value_name = "BOOL", value_parser = boolean(), num_args = 0..=1, default_missing_value = "true")]
    to_inbox: Option<bool>,

    /// Have a model do this, and put its answer in the inbox
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["tool", "input_json", "input_file"])]
    prompt: Option<String>,

    /// The model that answers; empty for the default
    #[arg(long, value_name = "PROVIDER:MODEL")]
    model: Option<String>,

    /// Have the model work in a private copy, whose changes wait for one review
    #[arg(long, value_name = "BOOL", value_parser = boolean(), num_args = 0..=1, default_missing_value = "true")]
    draft: Option<bool>,
    /// Whether the model is shown its last answer [default: true]
    #[arg(long, value_name = "BOOL", value_parser = boolean())]
    last_answer: Option<bool>,

    /// Be reminded of this, and run nothing
    #[arg(long, conflicts_with_all = ["input_json", "input_file"])]
    text: Option<String>,

    /// Call this reading tool first, and go on only if its result has changed; empty for none
    #[arg(long, value_name = "TOOL")]
    when: Option<String>,

    /// That tool's input [default: {}]
    #[arg(long, value_name = "JSON", requires = "when")]
    when_input: Option<String>,

    /// Also send its answers and approvals to this chat; empty for none
    #[arg(long, value_name = "CHANNEL:CHAT")]
    deliver_to: Option<String>,

    /// A name to list it by
    #[arg(long)]
    name: Option<String>,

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
                let schedule = Schedule {
                    id,
                    workspace: workspace.path()?,
                    ..fields.read()?
                };
                work.add_schedule(in_own_zone(schedule)?).await?
            }
            Self::List => work.list_schedules(Empty {}).await?,
            Self::Edit {
                target,
                fields,
                new_secret,
            } => {
                let change = Schedule {
                    id: Some(target.id),
                    new_secret,
                    ..fields.read()?
                };
                work.edit_schedule(change).await?
            }
            Self::Remove(ScheduleId { id }) => work.remove_schedule(Id { id }).await?,
            Self::Run(ScheduleId { id }) => work.run_schedule(Id { id }).await?,
        })
    }
}

#[derive(serde::Deserialize)]
struct Saved {
    job: odinn_proto::replies::Schedule,
}

impl Remind {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let reminder = Schedule {
            text: Some(self.words.join(" ")),
            deliver_to: self.deliver_to,
            workspace: input::absolute(".".as_ref())?,
            ..self.timing.read()
        };
        let mut work = daemon.work().await?;
        let saved = work.add_schedule(in_own_zone(reminder)?).await?;
        let Saved { job } = output::read(&saved)?;
        let words = format!(
            "{} `odinn cron remove {}` calls it off.",
            job.times.description, job.id
        );
        output::in_brief(saved, &words)
    }
}

impl Timing {
    fn read(self) -> Schedule {
        Schedule {
            machine_zone: machine_zone().or(self.timezone.clone()).unwrap_or_default(),
            schedule: self.schedule,
            r#in: self.after,
            at: self.at,
            timezone: self.timezone,
            ..Schedule::default()
        }
    }
}

impl Fields {
    fn read(self) -> Result<Schedule> {
        Ok(Schedule {
            hook: self.hook,
            watch: self.watch.as_deref().map(input::absolute).transpose()?,
            max_per_hour: self.max_per_hour,
            tool: self.tool,
            input: self.input.read()?,
            to_inbox: self.to_inbox,
            prompt: self.prompt,
            model: self.model,
            last_answer: self.last_answer,
            draft: self.draft,
            text: self.text,
            when: self.when,
            when_input: self.when_input.map(|json| JsonText {
                text: json.into(),
                origin: "--when-input".into(),
            }),
            deliver_to: self.deliver_to,
            name: self.name,
            enabled: self.enabled,
            timeout_ms: self.timeout_ms,
            ..self.timing.read()
        })
    }
}

/// Unless it names another.
fn in_own_zone(mut schedule: Schedule) -> Result<Schedule> {
    schedule.timezone = schedule.timezone.or_else(machine_zone);
    if schedule.timezone.is_none() && (schedule.schedule.is_some() || schedule.at.is_some()) {
        return Err(Failure::new(
            "this machine's time zone has no IANA name",
            "Pass --timezone.",
        ));
    }
    Ok(schedule)
}
