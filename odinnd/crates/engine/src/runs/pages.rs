//! Follows a tool's cursor to the end, as one audited run per page, and joins the pages.

use std::sync::Arc;

use odinn_core::{
    error::Result,
    json::{self, Object},
};
use serde_json::Value;

use super::{Executor, Request, TaskResult};

/// Past this, the joined result keeps its `nextCursor` for the caller to go on from.
const MAX_JOINED_BYTES: usize = 64 << 20;

impl Executor {
    /// The result has the first page's id. Given an id, page `n` runs as `<id>:page-<n>`.
    pub async fn run_all_pages(self: &Arc<Self>, first: Request) -> Result<TaskResult> {
        let mut joined = self.run(first.clone()).await?;
        let mut bytes = json::size(&joined.output);
        for number in 2.. {
            let Some(cursor) = joined
                .output
                .get("nextCursor")
                .filter(|cursor| cursor.is_string())
            else {
                break;
            };
            if bytes > MAX_JOINED_BYTES {
                break;
            }
            let mut next = first.clone();
            next.input.insert("cursor".into(), cursor.clone());
            next.id = next
                .id
                .map(|id| id.child(format_args!("page-{number}")))
                .transpose()?;
            let page = self.run(next).await?.output;
            bytes += json::size(&page);
            if let (Value::Object(joined), Value::Object(page)) = (&mut joined.output, page) {
                joined.insert("nextCursor".into(), Value::Null);
                join(joined, page, true);
            }
        }
        Ok(joined)
    }
}

/// Lists grow, counts add up, and anything else takes its latest value. Numbers below the top
/// level are settings, not counts.
fn join(joined: &mut Object, page: Object, top_level: bool) {
    for (name, value) in page {
        match (joined.entry(name).or_insert(Value::Null), value) {
            // A list that every page repeats is about the whole.
            (Value::Array(all), Value::Array(more)) => {
                if *all != more {
                    all.extend(more);
                }
            }
            (Value::Object(all), Value::Object(more)) => join(all, more, false),
            (total @ Value::Number(_), Value::Number(more)) if top_level => {
                *total = (total.as_u64().unwrap_or(0) + more.as_u64().unwrap_or(0)).into();
            }
            (earlier, latest) => *earlier = latest,
        }
    }
}
