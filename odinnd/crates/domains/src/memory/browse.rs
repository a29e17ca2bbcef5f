//! Listing memories without a query.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use odinn_core::{
    clock::Time,
    error::Result,
    json,
    paging::{More, PageSize, Place},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{QueryBuilder, SqliteConnection};

use super::{
    filter::Filter,
    record::{self, Kind, Memory, Tier},
    table::{self, Row},
};
use crate::records::{Label, ShortText};

const MAX_NAMESPACES: usize = 10_000;

#[derive(Deserialize, JsonSchema)]
pub struct Open {
    id: Label,
}

#[derive(Serialize, JsonSchema)]
pub struct Opened {
    memory: Memory,
}

pub async fn open(db: &mut SqliteConnection, Open { id }: Open) -> Result<Opened> {
    Ok(Opened {
        memory: table::get(db, &id).await?,
    })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Browse {
    namespace: Option<ShortText>,
    limit: PageSize<50>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shelf {
    namespace: String,
    /// Those that match and their ancestors, sorted.
    namespaces: Vec<Namespace>,
    /// There are over 10,000; browse one of them.
    #[serde(skip_serializing_if = "json::is_false")]
    namespaces_truncated: bool,
    records: Vec<Memory>,
    #[serde(flatten)]
    more: More,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Namespace {
    namespace: String,
    /// In this very namespace.
    count: i64,
    tiers: BTreeMap<Tier, i64>,
    kinds: BTreeMap<Kind, i64>,
    /// In it or below it.
    latest_at: Time,
}

pub async fn browse(
    db: &mut SqliteConnection,
    Browse {
        namespace,
        limit,
        cursor,
    }: Browse,
) -> Result<Shelf> {
    let filter = Filter::within(namespace);
    let place = Place::new(("memory.browse", &filter), limit, cursor.as_deref())?;
    let (rows, more) = filter.newest(db, &place).await?;
    let mut namespaces = namespaces(db, &filter).await?;
    let namespaces_truncated = namespaces.len() > MAX_NAMESPACES;
    namespaces.truncate(MAX_NAMESPACES);
    let namespace = filter
        .namespace
        .as_deref()
        .map(record::namespace)
        .unwrap_or_default();
    Ok(Shelf {
        namespace,
        namespaces,
        namespaces_truncated,
        records: memories(rows),
        more,
    })
}

async fn namespaces(db: &mut SqliteConnection, filter: &Filter) -> Result<Vec<Namespace>> {
    let mut sql = QueryBuilder::new("WITH now (time) AS (SELECT ");
    sql.push_bind(Time::now()).push(
        ") SELECT namespace, kind, tier, count - coalesce(expired, 0) AS active, (
            SELECT at FROM memories INDEXED BY memories_by_namespace
            WHERE (namespace, kind, tier) = (own.namespace, own.kind, own.tier)
            AND expires_at > (SELECT time FROM now)
            ORDER BY at DESC LIMIT 1
        ) FROM memory_counts own LEFT JOIN (
            SELECT namespace, kind, tier, count(*) AS expired
            FROM memories INDEXED BY memories_by_expiry
            WHERE expires_at <= (SELECT time FROM now) GROUP BY namespace, kind, tier
        ) USING (namespace, kind, tier) WHERE active > 0",
    );
    filter.push_namespace(&mut sql);
    sql.push(" ORDER BY namespace");
    let mut groups = sql
        .build_query_as::<(String, Kind, Tier, i64, Time)>()
        .fetch(db);
    let mut found: BTreeMap<String, Namespace> = BTreeMap::new();
    while found.len() <= MAX_NAMESPACES
        && let Some((name, kind, tier, count, latest)) = groups.try_next().await?
    {
        for end in name
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([name.len()])
        {
            let entry = found.entry(name[..end].into()).or_default();
            entry.latest_at = entry.latest_at.max(latest);
            if end == name.len() {
                entry.count += count;
                *entry.tiers.entry(tier).or_default() += count;
                *entry.kinds.entry(kind).or_default() += count;
            }
        }
    }
    Ok(found
        .into_iter()
        .map(|(namespace, entry)| Namespace { namespace, ..entry })
        .collect())
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Page {
    limit: PageSize<100>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Curated {
    count: usize,
    kinds: BTreeMap<Kind, Vec<Memory>>,
    #[serde(flatten)]
    more: More,
}

pub async fn curate(db: &mut SqliteConnection, Page { limit, cursor }: Page) -> Result<Curated> {
    let (rows, more) = Filter::default()
        .newest(db, &Place::new("memory.curate", limit, cursor.as_deref())?)
        .await?;
    let mut curated = Curated {
        count: rows.len(),
        kinds: BTreeMap::new(),
        more,
    };
    for memory in memories(rows) {
        curated.kinds.entry(memory.kind).or_default().push(memory);
    }
    Ok(curated)
}

#[derive(Serialize, JsonSchema)]
pub struct Exported {
    memories: Vec<Memory>,
    #[serde(flatten)]
    more: More,
}

pub async fn export(db: &mut SqliteConnection, Page { limit, cursor }: Page) -> Result<Exported> {
    let place = Place::new("memory.export", limit, cursor.as_deref())?;
    let mut sql = Filter::default().select("seq, body");
    sql.push(" AND seq > ")
        .push_bind(place.after(0))
        .push(" ORDER BY seq LIMIT ")
        .push_bind(place.wanted());
    let (rows, more) = place
        .fill(sql.build_query_as().fetch(db), Row::measure)
        .await?;
    Ok(Exported {
        memories: memories(rows),
        more,
    })
}

fn memories(rows: Vec<Row>) -> Vec<Memory> {
    rows.into_iter().map(|row| row.memory).collect()
}
