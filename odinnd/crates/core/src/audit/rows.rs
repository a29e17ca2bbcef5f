//! Reading the chain in bulk, for verification.
//!
//! Each row costs a trip from SQLite's thread, so a stretch of events crosses as one piece of text.

use sqlx::SqlitePool;

use crate::{clock::Time, error::Result};

const MAX_ROWS: i64 = 2048;
const MAX_BYTES: i64 = 4 << 20;

/// JSON never holds these bare, and nor does an id.
const FIELD_END: u8 = 0x1f;
const ROW_END: u8 = 0x1e;

/// An event as it is stored.
pub struct Row<'a> {
    pub seq: i64,
    pub at: Time,
    pub label: i64,
    pub run_id: Option<&'a str>,
    pub signature: Vec<u8>,
    pub body: &'a [u8],
}

/// The events after one, up to another, as far as they fit.
pub struct Stretch {
    pub count: i64,
    pub last: i64,
    packed: Vec<u8>,
}

impl Stretch {
    pub async fn read(readers: &SqlitePool, after: i64, end: i64) -> Result<Option<Self>> {
        let mut wanted = MAX_ROWS;
        loop {
            let size = sqlx::query_scalar::<_, Option<i64>>(
                "SELECT sum(bytes) FROM (
                    SELECT octet_length(body) AS bytes FROM audit_events WHERE seq > ? AND seq <= ?
                    ORDER BY seq LIMIT ?)",
            );
            match size
                .bind(after)
                .bind(end)
                .bind(wanted)
                .fetch_one(readers)
                .await?
            {
                None => return Ok(None),
                Some(bytes) if bytes > MAX_BYTES && wanted > 1 => wanted /= 2,
                Some(_) => break,
            }
        }
        let packed = sqlx::query_as(
            "SELECT count(*), coalesce(max(seq), ?2), CAST(coalesce(group_concat(
                concat_ws(char(31), seq, at, label, 'x' || hex(signature),
                iif(run_id IS NULL, '-', '+' || run_id), body),
                char(30)), '') AS BLOB)
             FROM (SELECT * FROM audit_events WHERE seq > ?1 AND seq <= ?2 ORDER BY seq LIMIT ?3)",
        );
        let (count, last, packed) = packed
            .bind(after)
            .bind(end)
            .bind(wanted)
            .fetch_one(readers)
            .await?;
        Ok(Some(Self {
            count,
            last,
            packed,
        }))
    }

    /// A row that was made to hold a separator comes out as `None`, or as more rows than `count`.
    pub fn rows(&self) -> impl Iterator<Item = Option<Row<'_>>> {
        let ends = memchr::memchr_iter(ROW_END, &self.packed).chain([self.packed.len()]);
        ends.scan(0, |start, end| {
            Some(Row::parse(
                &self.packed[std::mem::replace(start, end + 1)..end],
            ))
        })
    }
}

impl<'a> Row<'a> {
    fn parse(packed: &'a [u8]) -> Option<Self> {
        let mut fields = packed.splitn(6, |&byte| byte == FIELD_END);
        let mut text = || str::from_utf8(fields.next()?).ok();
        let seq = text()?.parse().ok()?;
        let at = Time(text()?.parse().ok()?);
        let label = text()?.parse().ok()?;
        let digits = text()?.strip_prefix('x')?;
        let mut signature = vec![0; digits.len() / 2];
        hex::decode_to_slice(digits, &mut signature).ok()?;
        let run_id = text()?.strip_prefix('+');
        Some(Self {
            seq,
            at,
            label,
            run_id,
            signature,
            body: fields.next().unwrap_or_default(),
        })
    }
}
