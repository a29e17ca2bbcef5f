//! Pages that go on from a position, so that each costs the same however long the list is.
//!
//! A cursor is that position and a digest of the request. It holds nothing secret, so it needs no
//! key.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::{Stream, TryStreamExt, stream};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    digest,
    error::{Error, Result},
    json,
    store::decode,
};

const MAX_ROWS: usize = 200;

/// A page of large rows ends early.
const MAX_BYTES: usize = 8 << 20;

/// Anything but a positive integer means the default, and a larger number is cut to 200.
#[derive(Clone, Copy)]
pub struct PageSize<const DEFAULT: usize>(usize);

impl<const DEFAULT: usize> PageSize<DEFAULT> {
    pub fn get(self) -> usize {
        self.0
    }
}

impl<const DEFAULT: usize> Default for PageSize<DEFAULT> {
    fn default() -> Self {
        Self(DEFAULT)
    }
}

impl<'de, const DEFAULT: usize> Deserialize<'de> for PageSize<DEFAULT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let asked = Value::deserialize(deserializer)?
            .as_f64()
            .filter(|size| *size >= 1.0 && size.fract() == 0.0);
        Ok(Self(
            asked.map_or(DEFAULT, |size| (size as usize).min(MAX_ROWS)),
        ))
    }
}

impl<const DEFAULT: usize> JsonSchema for PageSize<DEFAULT> {
    fn schema_name() -> Cow<'static, str> {
        format!("PageSize_{DEFAULT}").into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let description = format!(
            "A page has at most {MAX_ROWS} rows. What is no whole number from 1 up means the default."
        );
        json_schema!({"type": ["integer", "string"], "description": description, "default": DEFAULT})
    }
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct More {
    has_more: bool,
    /// Send it as `cursor`, with the same filters.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// Where one page starts, and how much it takes.
pub struct Place {
    request: [u8; 32],
    after: Option<i64>,
    size: usize,
}

impl Place {
    /// `request` is whatever must stay the same from page to page.
    pub fn new<const N: usize>(
        request: impl Serialize,
        size: PageSize<N>,
        cursor: Option<&str>,
    ) -> Result<Self> {
        let mut place = Self {
            request: digest::bytes(json::to_string(&request)),
            after: None,
            size: size.0,
        };
        if let Some(cursor) = cursor {
            let bytes = URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
            let position = bytes
                .first_chunk()
                .map(|position| i64::from_be_bytes(*position));
            place.after = Some(
                position
                    .filter(|&position| place.cursor(position) == cursor)
                    .ok_or_else(|| {
                        Error::invalid("the cursor is damaged, or belongs to another request")
                            .hint("Start again without it.")
                    })?,
            );
        }
        Ok(place)
    }

    /// The position that the page follows; on the first page, `start`.
    pub fn after(&self, start: i64) -> i64 {
        self.after.unwrap_or(start)
    }

    /// How many rows to fetch: one more than fit, to learn whether more remain.
    pub fn wanted(&self) -> i64 {
        self.size as i64 + 1
    }

    /// `measure` gives a row's position and its rough size in bytes.
    pub async fn fill<T>(
        &self,
        mut rows: impl Stream<Item = sqlx::Result<T>> + Unpin,
        measure: impl Fn(&T) -> (i64, usize),
    ) -> Result<(Vec<T>, More)> {
        let mut page = Vec::new();
        let mut last = 0;
        let mut bytes = 0;
        while let Some(row) = rows.try_next().await? {
            if page.len() == self.size || bytes > MAX_BYTES {
                return Ok((
                    page,
                    More {
                        has_more: true,
                        next_cursor: Some(self.cursor(last)),
                    },
                ));
            }
            let (position, size) = measure(&row);
            last = position;
            bytes += size;
            page.push(row);
        }
        Ok((page, More::default()))
    }

    /// The same, from rows that a query gathered into one JSON list.
    pub async fn fill_gathered<T: DeserializeOwned>(
        &self,
        gathered: String,
        measure: impl Fn(&T) -> (i64, usize),
    ) -> Result<(Vec<T>, More)> {
        self.fill(
            stream::iter(decode::<Vec<T>>(gathered)?.into_iter().map(Ok)),
            measure,
        )
        .await
    }

    /// Of rows of these sizes, how many to fetch.
    pub fn wanted_of(sizes: &[usize]) -> i64 {
        let before_each = sizes.iter().scan(0, |total, size| {
            Some(std::mem::replace(total, *total + size))
        });
        before_each
            .take_while(|&bytes| bytes <= MAX_BYTES)
            .count()
            .saturating_add(1)
            .min(sizes.len()) as i64
    }

    fn cursor(&self, position: i64) -> String {
        let position = position.to_be_bytes();
        let check = digest::bytes([&position[..], &self.request].concat());
        URL_SAFE_NO_PAD.encode([&position, &check[..7]].concat())
    }
}
