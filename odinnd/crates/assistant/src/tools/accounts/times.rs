//! A model writes and reads times in the owner's zone, since it gets the sums wrong.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use odinn_core::{clock::Time, json::Object};
use serde_json::Value;

const FIELDS: [&str; 3] = ["start", "end", "receivedAt"];

/// A window that ends where it starts is meant as that day.
pub fn with_offsets(input: &mut Object) {
    let clock = |field| {
        let written = input.get(field)?.as_str()?;
        written
            .parse::<DateTime>()
            .ok()
            .filter(|_| written.parse::<Timestamp>().is_err())
    };
    let (start, mut end) = (clock("start"), clock("end"));
    if start == end || !input.contains_key("end") {
        end = start.and_then(|start| start.tomorrow().ok());
    }
    for (field, clock) in [("start", start), ("end", end)] {
        if let Some(time) = clock.and_then(|clock| TimeZone::system().to_timestamp(clock).ok()) {
            input.insert(field.into(), Time::from(time).to_string().into());
        }
    }
}

pub fn in_owners_zone(result: &mut Value) {
    localise(result, &TimeZone::system());
}

fn localise(value: &mut Value, zone: &TimeZone) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| localise(item, zone)),
        Value::Object(fields) => {
            let is_all_day = fields.contains_key("allDay");
            for (name, field) in fields {
                match field
                    .as_str()
                    .filter(|_| FIELDS.contains(&name.as_str()))
                    .and_then(|text| text.parse::<Timestamp>().ok())
                {
                    Some(time) if is_all_day => {
                        *field = day(time.into(), name == "end", zone).into()
                    }
                    Some(time) => {
                        *field = Time::from(time)
                            .in_zone(zone)
                            .strftime("%a %Y-%m-%d %H:%M %Z")
                            .to_string()
                            .into()
                    }
                    None => localise(field, zone),
                }
            }
        }
        _ => {}
    }
}

/// The day that starts at a midnight, or else ends there. That may be UTC's midnight.
fn day(midnight: Time, is_end: bool, zone: &TimeZone) -> String {
    const HOUR: i64 = 3_600_000;
    let zone = if midnight.0 % (24 * HOUR) == 0 {
        &TimeZone::UTC
    } else {
        zone
    };
    let noon = Time(midnight.0 + if is_end { -12 * HOUR } else { 12 * HOUR });
    noon.in_zone(zone).strftime("%a %Y-%m-%d").to_string()
}
