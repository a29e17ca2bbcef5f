//! Values as people say them.

use console::style;
use odinn_proto::Time;
use serde_json::Value;

use crate::failure::printable;

/// Each with its length in seconds, longest first.
const UNITS: [(&str, i64); 4] = [("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)];
/// Further away, a date says more than a count of days.
const MAX_RELATIVE_SECONDS: i64 = 30 * 86_400;
/// A schedule that has no time to come gives one in the year 9999.
const NEVER_YEAR: i16 = 9999;

pub fn relative(time: Time, now: Time) -> String {
    let seconds = time.0.saturating_sub(now.0) / 1000;
    if seconds.abs() > MAX_RELATIVE_SECONDS {
        let date = time.in_zone(&jiff::tz::TimeZone::system()).date();
        return match date.year() {
            NEVER_YEAR => "never".into(),
            _ => date.to_string(),
        };
    }
    let Some((unit, length)) = UNITS
        .into_iter()
        .find(|(_, length)| seconds.abs() >= *length)
    else {
        return "just now".into();
    };
    let count = (seconds.abs() + length / 2) / length;
    match seconds > 0 {
        true => format!("in {count} {unit}"),
        false => format!("{count} {unit} ago"),
    }
}

/// `lastEventAt` is "last event".
pub fn label(field: &str) -> String {
    let mut words = String::new();
    for c in printable(field.strip_suffix("At").unwrap_or(field)).chars() {
        if c.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push(' ');
        }
        words.extend(c.to_lowercase());
    }
    words
}

pub fn dollars(amount: f64) -> String {
    let places = if amount > 0.0 && amount < 0.01 { 4 } else { 2 };
    format!("${amount:.places$}")
}

pub fn is_time(field: &str) -> bool {
    field.ends_with("At") || ["at", "timestamp", "upcoming", "nextWake"].contains(&field)
}

/// The value of `field`, without any code that a terminal would act on but our own colours.
pub fn value(field: &str, value: &Value) -> String {
    let time = || match value {
        Value::Number(milliseconds) => milliseconds.as_i64().map(Time),
        other => serde_json::from_value(other.clone()).ok(),
    };
    if let Some(time) = is_time(field).then(time).flatten() {
        return relative(time, Time::now());
    }
    match value {
        Value::Null => String::new(),
        Value::Bool(true) => "yes".into(),
        Value::Bool(false) => "no".into(),
        Value::Number(amount) if field.ends_with("Usd") => dollars(amount.as_f64().unwrap_or(0.0)),
        Value::String(status) if field.to_lowercase().ends_with("status") => toned(status),
        Value::String(text) => printable(&text.replace("\r\n", "\n")),
        Value::Array(items) => {
            Vec::from_iter(items.iter().map(|item| self::value(field, item))).join(", ")
        }
        other => printable(&other.to_string()),
    }
}

fn toned(status: &str) -> String {
    let words = style(printable(&status.replace(['_', '-'], " ")));
    match status {
        "completed" | "active" | "applied" | "ok" => words.green(),
        "failed" | "denied" | "blocked" | "conflict" | "error" => words.red(),
        _ => words.yellow(),
    }
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_told_in_its_largest_unit() {
        let now = Time(1_800_000_000_000);
        for (seconds, told) in [
            (0, "just now"),
            (-59, "59 s ago"),
            (1199, "in 20 min"),
            (-7200, "2 h ago"),
            (3 * 86_400, "in 3 d"),
            (i64::MAX / 2000, "never"),
        ] {
            assert_eq!(relative(Time(now.0 + seconds * 1000), now), told);
        }
    }
}
