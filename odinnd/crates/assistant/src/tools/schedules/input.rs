//! What the tools take, and the fields of a schedule that it comes to.

use std::borrow::Cow;

use odinn_core::{
    error::{Error, Result},
    json::{self, Object, Text},
    text,
};
use odinn_engine::{
    cron::{ScheduleFields, reminder},
    runs::Call,
};
use odinn_proto::{machine_zone, replies::Condition};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::Wish;

const NAME_CHARS: usize = 60;

type ReminderText = Text<{ reminder::MAX_CHARS }>;

/// One of the first three says when.
#[derive(Deserialize, JsonSchema)]
struct Timing {
    /// Once, after so long, such as `90s`, `20m` or `3d`.
    r#in: Option<String>,
    /// Once, at a time such as `2027-03-01 09:00` or `tomorrow 9am`.
    at: Option<String>,
    /// Again and again, by a crontab line's five fields.
    schedule: Option<String>,
    /// An IANA name; the machine's zone by default.
    timezone: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct NewReminder {
    text: ReminderText,
    #[serde(flatten)]
    timing: Timing,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewSchedule {
    /// For a model to answer.
    prompt: Option<String>,
    /// In its place, a tool whose result goes to the inbox. A model may name only one that reads.
    tool: Option<String>,
    input: Option<Arguments>,
    name: Option<String>,
    #[serde(flatten)]
    timing: Timing,
    /// In place of a time: when files change under this folder.
    watch: Option<String>,
    /// A reading tool to call first. The rest happens only if its result has changed.
    when: Option<String>,
    when_input: Option<Arguments>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Amendment {
    id: String,
    /// A reminder's.
    text: Option<ReminderText>,
    /// False pauses it.
    enabled: Option<bool>,
    #[serde(flatten)]
    rest: NewSchedule,
}

#[derive(Deserialize, JsonSchema)]
pub struct Target {
    pub id: String,
}

/// Another tool's input. A model is told to write it as a string, since some providers refuse an
/// object whose fields are not listed.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
struct Arguments(Object);

impl TryFrom<Value> for Arguments {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let fields = match value {
            Value::Object(fields) => Some(fields),
            Value::String(text) => json::parse_body(text.as_bytes()).ok(),
            _ => None,
        };
        fields.map(Self).ok_or("expected a JSON object")
    }
}

impl JsonSchema for Arguments {
    fn schema_name() -> Cow<'static, str> {
        "Arguments".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "object"]})
    }
}

impl Timing {
    fn into_fields(self) -> ScheduleFields {
        ScheduleFields {
            r#in: self.r#in,
            at: self.at,
            schedule: self.schedule,
            timezone: self.timezone,
            ..ScheduleFields::default()
        }
    }
}

fn in_owners_zone(mut fields: ScheduleFields) -> Result<ScheduleFields> {
    fields.timezone = fields.timezone.or_else(machine_zone);
    if fields.timezone.is_none() && (fields.at.is_some() || fields.schedule.is_some()) {
        return Err(Error::invalid_field(
            "timezone",
            "this machine's zone has no IANA name, so give one",
        ));
    }
    Ok(fields)
}

impl Wish for NewReminder {
    fn into_fields(self, _: &Call) -> Result<(Option<String>, ScheduleFields)> {
        let fields = ScheduleFields {
            text: Some(self.text),
            ..self.timing.into_fields()
        };
        Ok((None, in_owners_zone(fields)?))
    }
}

impl NewSchedule {
    fn fields(self, call: &Call) -> Result<ScheduleFields> {
        let read = |field, name: Option<String>, input| {
            name.map(|name| later_call(call, field, &name, input))
                .transpose()
        };
        let own = read("tool", self.tool, self.input)?;
        let (tool, input) = own.map(|own| (own.tool, own.input)).unzip();
        Ok(ScheduleFields {
            name: self.name,
            prompt: self.prompt,
            to_inbox: tool.as_ref().map(|_| true),
            tool,
            input,
            watch: self.watch,
            when: read("when", self.when, self.when_input)?,
            ..self.timing.into_fields()
        })
    }
}

/// A scheduled call is not a model's, and so would not ask again for what a model must.
fn later_call(call: &Call, field: &str, name: &str, input: Option<Arguments>) -> Result<Condition> {
    let tool = call.executor.registry.meant_by(name);
    let tool = tool
        .map_err(|_| Error::invalid_field(field, "expected the name of a tool, or leave it out"))?;
    let Arguments(mut input) = input.unwrap_or_default();
    if call.caller.model.is_some() {
        if tool.offer.is_none() || !tool.declaration.only_reads() {
            return Err(Error::invalid_field(
                field,
                "expected a tool that only reads",
            ));
        }
        tool.take_from_model(&mut input);
    }
    Ok(Condition {
        tool: tool.declaration.name.into(),
        input,
    })
}

impl Wish for NewSchedule {
    fn into_fields(self, call: &Call) -> Result<(Option<String>, ScheduleFields)> {
        let mut fields = self.fields(call)?;
        let work = fields.prompt.as_ref().or(fields.tool.as_ref());
        let work = work.ok_or_else(|| Error::invalid_field("prompt", "it is missing"))?;
        let title =
            text::first_chars(work.lines().next().unwrap_or_default(), NAME_CHARS).to_owned();
        fields.name.get_or_insert(title);
        Ok((None, in_owners_zone(fields)?))
    }
}

impl Wish for Amendment {
    fn into_fields(self, call: &Call) -> Result<(Option<String>, ScheduleFields)> {
        let fields = ScheduleFields {
            text: self.text,
            enabled: self.enabled,
            ..self.rest.fields(call)?
        };
        Ok((Some(self.id), fields))
    }
}
