//! Reading any number of rows in bounded memory.
//!
//! Rows are fetched in short batches, each its own query. A slow client therefore holds no reader,
//! and no snapshot that would keep the write-ahead log from being reused.

use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use crate::error::Result;

const BATCH_BYTES: usize = 512 << 10;

/// Takes rows until they end or fill a batch.
pub async fn batch<T>(
    mut rows: BoxStream<'_, sqlx::Result<T>>,
    bytes_of: impl Fn(&T) -> usize,
) -> Result<Vec<T>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    while bytes < BATCH_BYTES
        && let Some(row) = rows.try_next().await?
    {
        bytes += bytes_of(&row);
        batch.push(row);
    }
    Ok(batch)
}

/// A JSON array in pieces. `next` gives the items that follow a position, each with its own
/// position.
pub fn json_array<F>(
    start: i64,
    limit: Option<u32>,
    next: impl Fn(i64) -> F + Send + 'static,
) -> impl Stream<Item = Result<String>> + Send + 'static
where
    F: Future<Output = Result<Vec<(i64, String)>>> + Send + 'static,
{
    let limit = limit.map_or(usize::MAX, |limit| limit as usize);
    let items = stream::try_unfold((start, 0), move |(position, sent)| {
        let following = (sent < limit).then(|| next(position));
        async move {
            let Some(following) = following else {
                return Ok(None);
            };
            let mut items = following.await?;
            items.truncate(limit - sent);
            let Some(&(last, _)) = items.last() else {
                return Ok(None);
            };
            let separators = (sent..).map(|index| if index == 0 { "" } else { "," });
            let piece = separators
                .zip(&items)
                .flat_map(|(separator, (_, item))| [separator, item])
                .collect();
            Ok(Some((piece, (last, sent + items.len()))))
        }
    });
    stream::iter([Ok("[".to_owned())])
        .chain(items)
        .chain(stream::iter([Ok("]".to_owned())]))
}
