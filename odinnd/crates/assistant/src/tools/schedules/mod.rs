//! Reminders and schedules in a model's hands. It passes on the owner's words for a time, and the
//! daemon does the sums.

mod input;
mod words;

use std::sync::Arc;

use odinn_core::{
    clock::Time,
    error::Result,
    json::{self, Nothing},
};
use odinn_engine::{
    approvals::origin,
    cron::{self, Birthplace, ScheduleChange, ScheduleFields, ScheduleSignal},
    gate::{Content, Declaration, Safety},
    runs::{Call, Explanation, Exposure, Offer, Tool},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::SqliteConnection;

use self::{
    input::{Amendment, NewReminder, NewSchedule, Target},
    words::{Entry, Listing},
};
use super::{
    Domains,
    records::{RECORD, reads, writes},
};

const IN: (&str, &str) = ("in", "Such as 90s, 20m, 3d");
const AT: (&str, &str) = (
    "at",
    "Local time, such as 17:30, tomorrow 9:00, 2027-03-01 09:00",
);

pub fn tools(domains: &Domains) -> Vec<Tool> {
    let signal = &domains.schedule_signal;
    let changes = |name, description, safety| Declaration {
        safety,
        changes_schedules: true,
        ..writes(name, description)
    };
    let remind = changes(
        "reminder.create",
        "Reminds the owner of a text. Give one of in, at and schedule.",
        Safety::WRITE,
    );
    let create = Declaration {
        content: Content::Plain,
        ..changes(
            "schedule.create",
            "Has you work on a prompt later or regularly, and sends the owner your answer.",
            Safety::SCHEDULING,
        )
    };
    let update = changes(
        "schedule.update",
        "Changes a schedule or a reminder.",
        Safety::SCHEDULING,
    );
    let cancel = changes(
        "schedule.cancel",
        "Removes a schedule or a reminder.",
        Safety::SCHEDULING,
    );
    let changing = [
        Tool::preparing(remind, RECORD, prepare::<NewReminder>, save)
            .explained(signal, explain::<NewReminder>)
            .offered(
                Offer::of(&["text", "in", "at", "schedule"])
                    .hinting(&[IN, AT, ("schedule", "To repeat it: a cron line")])
                    .everyday(8, "remind the owner")
                    .addition()
                    .tolerating(Exposure::PRIVATE),
            ),
        Tool::preparing(create, RECORD, prepare::<NewSchedule>, save)
            .explained(signal, explain::<NewSchedule>)
            .offered(
                Offer::of(&[
                    "prompt",
                    "name",
                    "schedule",
                    "in",
                    "at",
                    "watch",
                    "timezone",
                    "when",
                    "whenInput",
                ])
                .hinting(&[
                    ("prompt", "What to do each time, and when to say nothing"),
                    (
                        "schedule",
                        "Cron line in local time, such as 0 8 * * mon-fri",
                    ),
                    ("watch", "Or run when files in this folder change"),
                    (
                        "when",
                        "A reading tool to call first; you run only if its result changed",
                    ),
                    ("whenInput", "Its arguments, as JSON"),
                ])
                .everyday(9, "do or check something regularly or later"),
            ),
        Tool::preparing(update, RECORD, prepare::<Amendment>, save)
            .explained(signal, explain::<Amendment>)
            .offered(
                Offer::of(&["id", "prompt", "text", "schedule", "in", "at", "enabled"])
                    .hinting(&[]),
            ),
        Tool::writing(cancel, RECORD, remove)
            .explained(signal, explain_removal)
            .offered(Offer::of(&["id"]).hinting(&[])),
    ];
    let announced =
        changing.map(|tool| tool.then(signal, |signal| async move { signal.announce() }));
    let list = reads("schedule.list", "Lists the reminders and schedules.");
    let listing = Tool::reading(list, RECORD, list_all).offered(Offer::of(&[]));
    announced
        .into_iter()
        .chain([listing])
        .map(Tool::tidying)
        .collect()
}

/// What a tool's input asks for.
trait Wish {
    /// The id of the schedule to change, if it is no new one, and the fields to set.
    fn into_fields(self, call: &Call) -> Result<(Option<String>, ScheduleFields)>;
}

/// What the owner was shown: times reckoned from then, and the schedule as it then was.
#[derive(Serialize, Deserialize)]
struct Binding {
    asked_at: Time,
    version: Option<Time>,
}

async fn prepare<W: Wish>(call: Call, wish: W) -> Result<ScheduleChange> {
    let binding = call
        .approved
        .as_ref()
        .and_then(|binding| json::parse_own(binding.as_bytes()));
    let (id, fields) = wish.into_fields(&call)?;
    let binding = binding.unwrap_or(Binding {
        asked_at: call.executor.clock.now(),
        version: None,
    });
    change(&call, id, fields, &binding).await
}

async fn change(
    call: &Call,
    id: Option<String>,
    fields: ScheduleFields,
    binding: &Binding,
) -> Result<ScheduleChange> {
    let executor = &call.executor;
    let fields = ScheduleFields {
        version: binding.version,
        ..fields
    };
    let change = match id {
        Some(id) => ScheduleChange::editing(executor, id, fields).await?,
        None => {
            let origin =
                origin::of(&mut *executor.readers.acquire().await?, call.id.as_str()).await?;
            let birthplace = Birthplace {
                workspace: Some(call.site.root.clone()),
                session_id: origin.session.map(|session| session.id),
                chat: call.caller.reply_to.clone(),
            };
            ScheduleChange::creating(executor, fields, birthplace).await?
        }
    };
    Ok(change.asked_at(binding.asked_at))
}

async fn save(db: &mut SqliteConnection, change: ScheduleChange) -> Result<Entry> {
    let saved = change.save(db).await?;
    Ok(Entry::of(&saved.job, saved.next))
}

async fn explain<W: Wish>(_: Arc<ScheduleSignal>, call: Call, wish: W) -> Result<Explanation> {
    let (id, fields) = wish.into_fields(&call)?;
    let (verb, version) = match &id {
        Some(id) => ("change", Some(call.executor.schedule(id).await?.updated_at)),
        None => ("make", None),
    };
    let binding = Binding {
        asked_at: call.executor.clock.now(),
        version,
    };
    let schedule = change(&call, id, fields, &binding).await?.preview().await?;
    Ok(Explanation {
        summary: words::request(verb, &schedule),
        binding: Some(json::to_string(&binding)),
        effect: json::to_object(&json!({"upcoming": schedule.times.upcoming})),
        ..Explanation::default()
    })
}

#[derive(Serialize, schemars::JsonSchema)]
struct Cancelled {
    id: String,
    cancelled: bool,
}

async fn remove(db: &mut SqliteConnection, Target { id }: Target) -> Result<Cancelled> {
    cron::remove(db, &id).await?;
    Ok(Cancelled {
        id,
        cancelled: true,
    })
}

async fn explain_removal(
    _: Arc<ScheduleSignal>,
    call: Call,
    Target { id }: Target,
) -> Result<Explanation> {
    Ok(Explanation {
        summary: words::request("remove", &call.executor.schedule(&id).await?),
        ..Explanation::default()
    })
}

async fn list_all(call: Call, _: Nothing) -> Result<Listing> {
    let schedules = call.executor.schedules().await?;
    Ok(Listing::of(&schedules, call.executor.clock.now()))
}
