//! Lists of records, a line for each.

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use serde_json::Value;

use super::words;

/// The fields that are worth a column, in their order. Of each group, a table has the first that it
/// has values for.
const COLUMNS: [&[&str]; 9] = [
    &["id", "graphRunId", "checkpointId", "runId", "day", "model"],
    &["name", "title", "sessionTitle", "tool", "path"],
    &["status", "lastStatus", "role", "kind", "type"],
    &["enabled", "configured", "allowed", "calls", "messageCount"],
    &["totalTokens", "actor", "models"],
    &["costUsd"],
    &[
        "nextRunAt",
        "updatedAt",
        "at",
        "startedAt",
        "createdAt",
        "expiresAt",
    ],
    &[
        "text",
        "request",
        "summary",
        "description",
        "content",
        "workspace",
        "baseUrl",
    ],
    &["lastError", "error", "message"],
];
/// For records that have too few of those.
const MAX_OTHER_COLUMNS: usize = 6;
const GAP: &str = "  ";
const MIN_CELL_WIDTH: usize = 8;
/// After its prefix. An id that Odinn makes starts with its time, and this reaches the millisecond.
const SHORT_ID_CHARS: usize = 13;
const MIN_MADE_ID_CHARS: usize = 32;

pub fn table(records: &[Value], width: usize) -> Vec<String> {
    let fields = columns(records);
    let heading = fields.iter().map(|field| {
        let label = words::label(field).to_uppercase();
        style(label).dim().to_string()
    });
    let cell = |record: &Value, field: &str| match record[field].as_str() {
        Some(id) if is_id(field) => words::value(field, &short_id(id, field, records).into()),
        _ => words::value(field, value_in(record, field)).replace(['\n', '\t'], " "),
    };
    let mut rows = vec![Vec::from_iter(heading)];
    rows.extend(
        records
            .iter()
            .map(|record| fields.iter().map(|field| cell(record, field)).collect()),
    );
    let mut widths = widths(&rows);
    let room = width.saturating_sub(GAP.len() * fields.len().saturating_sub(1));
    let kept = usize::from(fields.first().is_some_and(|field| is_id(field)));
    let mut excess = widths.iter().sum::<usize>().saturating_sub(room);
    while excess > 0
        && let Some(widest) = widths[kept..].iter_mut().max()
        && *widest > MIN_CELL_WIDTH
    {
        *widest -= 1;
        excess -= 1;
    }
    lay_out(&rows, &widths)
}

/// A record by itself, with no heading.
pub fn row(record: &Value) -> String {
    let cells = columns(std::slice::from_ref(record)).into_iter();
    let cells = cells.filter(|field| !words::is_time(field));
    Vec::from_iter(cells.map(|field| words::value(field, &record[field]))).join(GAP)
}

/// Nothing is cut.
pub fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    lay_out(rows, &widths(rows))
}

/// A job has its tool in its payload.
fn value_in<'a>(record: &'a Value, field: &str) -> &'a Value {
    record.get(field).unwrap_or(&record["payload"][field])
}

fn is_id(field: &str) -> bool {
    field == "id" || field.ends_with("Id")
}

fn columns(records: &[Value]) -> Vec<&str> {
    let has_values = |field: &&str| {
        let is_shown = |value: &Value| !value.is_null() && !value.is_object() && value != "";
        records
            .iter()
            .any(|record| is_shown(value_in(record, field)))
    };
    let known = COLUMNS.map(|group| group.iter().copied().find(has_values));
    let mut fields = Vec::from_iter(known.into_iter().flatten());
    if fields.len() < 3 {
        let first = records.first().and_then(Value::as_object);
        let all = first.into_iter().flatten().map(|(field, _)| field.as_str());
        let others = Vec::from_iter(
            all.filter(|field| !fields.contains(field))
                .filter(has_values),
        );
        fields.extend(others);
        fields.truncate(MAX_OTHER_COLUMNS);
    }
    fields
}

/// A start of it that no other of `records` has. Every command takes that.
fn short_id<'a>(id: &'a str, field: &str, records: &[Value]) -> &'a str {
    let is_made = |rest: &str| {
        rest.len() >= MIN_MADE_ID_CHARS && rest.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
    };
    let Some((prefix, _)) = id.split_once('_').filter(|(_, rest)| is_made(rest)) else {
        return id;
    };
    let start = &id[..=prefix.len() + SHORT_ID_CHARS];
    let mut others = records.iter().filter_map(|record| record[field].as_str());
    match others.any(|other| other.starts_with(start) && !other.starts_with(id)) {
        true => id,
        false => start,
    }
}

fn widths(rows: &[Vec<String>]) -> Vec<usize> {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell: &String| measure_text_width(cell)).max()
    };
    (0..count).filter_map(width).collect()
}

fn lay_out(rows: &[Vec<String>], widths: &[usize]) -> Vec<String> {
    let fit = |(cell, &width): (&String, &usize)| match measure_text_width(cell) > width {
        true => truncate_str(cell, width, "…").into_owned(),
        false => pad_str(cell, width, Alignment::Left, None).into_owned(),
    };
    let line = |row: &Vec<String>| Vec::from_iter(row.iter().zip(widths).map(fit)).join(GAP);
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}
