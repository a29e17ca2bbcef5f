//! Finding memories.

use std::sync::Arc;

use futures_util::TryStreamExt;
use odinn_core::{
    clock::Time,
    error::Result,
    paging::{More, PageSize, Place},
    text::words::{self, Word},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Library,
    filter::Filter,
    period::Period,
    rank::Scores,
    record::{Memory, ScopeType},
    table,
};
use crate::records::ShortText;

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// Plain text, with no operators. Without it, all that pass the filters, newest first.
    query: Option<ShortText>,
    #[serde(flatten)]
    filter: Filter,
    #[serde(default)]
    limit: PageSize<20>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Recall {
    /// Plain text, with no operators.
    query: ShortText,
    #[serde(flatten)]
    filter: Filter,
    #[serde(default)]
    limit: PageSize<8>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Found {
    memories: Vec<Match>,
    selection: Selection,
    #[serde(flatten)]
    more: More,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recalled {
    query: ShortText,
    source: &'static str,
    generated_at: Time,
    /// The embedding model took part.
    by_meaning: bool,
    #[serde(flatten)]
    found: Found,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Match {
    #[serde(flatten)]
    memory: Memory,
    /// Comparable within one reply only.
    score: f32,
    /// The query's words that it holds.
    match_terms: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Selection {
    records: Vec<Selected>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Selected {
    id: String,
    title: String,
    score: f32,
    source: String,
    authority: String,
    confidence: f64,
    scope_type: ScopeType,
    namespace: String,
}

pub async fn search(
    library: Arc<Library>,
    Search {
        query,
        filter,
        limit,
        cursor,
    }: Search,
) -> Result<Found> {
    let place = Place::new(("memory.search", &query, &filter), limit, cursor.as_deref())?;
    let Some(query) = query else {
        let (rows, more) = filter
            .newest(&mut *library.readers.acquire().await?, &place)
            .await?;
        return Ok(Found::new(
            rows.into_iter()
                .map(|row| Match::new(row.memory, 0.0, &[]))
                .collect(),
            more,
        ));
    };
    let words = words::query(&query);
    page(
        &library,
        &Scores::by_words(&library, &filter, &words).await?,
        &words,
        &place,
    )
    .await
}

pub async fn recall(
    library: Arc<Library>,
    Recall {
        query,
        filter,
        limit,
        cursor,
    }: Recall,
) -> Result<Recalled> {
    let place = Place::new(("memory.recall", &query, &filter), limit, cursor.as_deref())?;
    let words = words::query(&query);
    let mut scores = Scores::by_words(&library, &filter, &words).await?;
    let probe = library.meaning.probe(scores.emphasised(&query)).await;
    let by_meaning = probe.is_some();
    let fusing = tokio::task::spawn_blocking(move || {
        let similar =
            probe.map(|probe| (probe.similarities(|seq| scores.place(seq)), probe.related));
        let (similarities, least) = similar.unwrap_or_default();
        scores.fuse(similarities, least);
        scores
    });
    let mut scores = fusing.await?;
    if let Some(period) = Period::in_query(&query, Time::now()) {
        scores.favour(&library.readers, &period).await?;
    }
    scores.look_closer(&library.readers, &query).await?;
    let found = page(&library, &scores, &words, &place).await?;
    Ok(Recalled {
        query,
        source: "odinn-memory",
        generated_at: Time::now(),
        by_meaning,
        found,
    })
}

/// Here a position is a rank, from 1. A memory that has gone since it was scored is passed over.
async fn page(library: &Library, scores: &Scores, words: &[Word], place: &Place) -> Result<Found> {
    let skipped = usize::try_from(place.after(0)).unwrap_or(usize::MAX);
    let ranked = scores.best(skipped.saturating_add(place.wanted() as usize + SPARE));
    let ranked = ranked.get(skipped..).unwrap_or_default();
    let seqs: Vec<i64> = ranked.iter().map(|(seq, _)| *seq).collect();
    let mut ranks = (skipped as i64 + 1..).zip(ranked);
    let mut db = library.readers.acquire().await?;
    let rows = table::in_order(&mut db, &seqs).map_ok(move |row| {
        let (rank, (_, score)) = ranks
            .find(|(_, (seq, _))| *seq == row.seq)
            .expect("rows come in the order asked");
        (rank, *score, row.memory)
    });
    let (rows, more) = place
        .fill(rows, |(rank, _, memory)| (*rank, memory.text.len()))
        .await?;
    Ok(Found::new(
        rows.into_iter()
            .map(|(_, score, memory)| Match::new(memory, score, words))
            .collect(),
        more,
    ))
}

/// Ranks fetched beyond the page, in case some have gone.
const SPARE: usize = 4;

impl Match {
    fn new(memory: Memory, score: f32, words: &[Word]) -> Self {
        let terms = if words.is_empty() {
            Vec::new()
        } else {
            memory.terms()
        };
        let held = words
            .iter()
            .filter(|word| word.terms.iter().any(|term| terms.contains(term)));
        Self {
            memory,
            score,
            match_terms: held.map(|word| word.typed.clone()).collect(),
        }
    }
}

impl Found {
    fn new(memories: Vec<Match>, more: More) -> Self {
        let select = |Match { memory, score, .. }: &Match| Selected {
            id: memory.id.clone(),
            title: memory.summary.clone(),
            score: *score,
            source: memory.source.clone(),
            authority: memory.authority.clone(),
            confidence: memory.confidence,
            scope_type: memory.scope.scope_type,
            namespace: memory.namespace.clone(),
        };
        Self {
            selection: Selection {
                records: memories.iter().map(select).collect(),
            },
            memories,
            more,
        }
    }
}
