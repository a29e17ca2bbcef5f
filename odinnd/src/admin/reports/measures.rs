//! The numbers that are worth watching. Each is a gauge, since pruning the audit lowers even the
//! totals.

use odinn_core::{error::Result, store};
use odinn_domains::{channels::board::ChannelState, models::spending};

use super::{ChannelList, VERSION};
use crate::services::Services;

pub struct Measure {
    pub name: &'static str,
    pub help: &'static str,
    pub labels: &'static [&'static str],
    /// The labels' values, and the number.
    pub samples: Vec<(Vec<String>, f64)>,
}

/// Each query gives one row for each sample, as JSON. `?1` is today.
const STORED: [(&str, &str, &[&str], &str); 8] = [
    (
        "runs",
        "Runs on the record.",
        &["tool", "status"],
        "SELECT json_array(tool, status) AS labels, sum(count) AS number FROM run_counts
         CROSS JOIN audit_labels ON id = label
         WHERE tool IN (SELECT tool FROM audit_labels WHERE type = 'task.started')
         GROUP BY tool, status",
    ),
    (
        "jobs",
        "Jobs.",
        &["status"],
        "SELECT json_array(status) AS labels, count AS number FROM job_counts",
    ),
    (
        "approvals_pending",
        "Calls that wait for approval.",
        &[],
        "SELECT '[]' AS labels, count(*) AS number FROM approvals WHERE NOT claimed",
    ),
    (
        "audit_events",
        "Events on the record.",
        &[],
        "SELECT '[]' AS labels, total(events) AS number FROM audit_labels",
    ),
    (
        "schedules_failing",
        "Schedules whose last run failed.",
        &[],
        "SELECT '[]' AS labels, count(*) AS number FROM schedules WHERE failures > 0",
    ),
    (
        "model_tokens_today",
        "Tokens used today.",
        &["model"],
        "SELECT json_array(model) AS labels, sum(input_tokens + output_tokens) AS number FROM usage
         WHERE day = ?1 GROUP BY model",
    ),
    (
        "model_usd_today",
        "Dollars spent today.",
        &["model"],
        "SELECT json_array(model) AS labels, sum(usd) AS number FROM usage WHERE day = ?1 GROUP BY model",
    ),
    (
        "database_bytes",
        "The database's size.",
        &[],
        "SELECT '[]' AS labels, page_count * page_size AS number FROM pragma_page_count, pragma_page_size",
    ),
];

pub async fn measures(services: &Services) -> Result<Vec<Measure>> {
    let channels = ChannelList::of(services).channels.into_iter();
    let connected = channels
        .map(|channel| {
            (
                vec![channel.name],
                f64::from(channel.state == ChannelState::Connected),
            )
        })
        .collect();
    let mut all = vec![
        Measure {
            name: "build_info",
            help: "Always 1.",
            labels: &["version"],
            samples: vec![(vec![VERSION.into()], 1.0)],
        },
        Measure {
            name: "channel_connected",
            help: "1 while it is.",
            labels: &["channel"],
            samples: connected,
        },
    ];
    let today = spending::day_of(services.executor.clock.now());
    for (name, help, labels, query) in STORED {
        let gathering =
            format!("SELECT json_group_array(json_array(json(labels), number)), ?1 FROM ({query})");
        let rows = sqlx::query_scalar(sqlx::AssertSqlSafe(gathering))
            .bind(&today)
            .fetch_one(&services.executor.readers)
            .await?;
        all.push(Measure {
            name,
            help,
            labels,
            samples: store::decode(rows)?,
        });
    }
    Ok(all)
}
