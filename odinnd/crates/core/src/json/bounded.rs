use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// An integer field with its range and its default, so that the check and the schema cannot differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bounded<const MIN: usize, const MAX: usize, const DEFAULT: usize>(usize);

impl<const MIN: usize, const MAX: usize, const DEFAULT: usize> Bounded<MIN, MAX, DEFAULT> {
    pub fn new(number: usize) -> Option<Self> {
        (MIN..=MAX).contains(&number).then_some(Self(number))
    }

    pub fn get(self) -> usize {
        self.0
    }
}

impl<const MIN: usize, const MAX: usize, const DEFAULT: usize> Default
    for Bounded<MIN, MAX, DEFAULT>
{
    fn default() -> Self {
        Self(DEFAULT)
    }
}

impl<'de, const MIN: usize, const MAX: usize, const DEFAULT: usize> Deserialize<'de>
    for Bounded<MIN, MAX, DEFAULT>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some(value) = Option::<Value>::deserialize(deserializer)? else {
            return Ok(Self::default());
        };
        // Some languages write every number with a point.
        let whole = value
            .as_f64()
            .filter(|number| number.fract() == 0.0 && *number >= 0.0)
            .map(|number| number as u64);
        let number = value
            .as_u64()
            .or(whole)
            .and_then(|number| usize::try_from(number).ok());
        number.and_then(Self::new).ok_or_else(|| {
            serde::de::Error::custom(format!("expected an integer from {MIN} to {MAX}"))
        })
    }
}

impl<const MIN: usize, const MAX: usize, const DEFAULT: usize> JsonSchema
    for Bounded<MIN, MAX, DEFAULT>
{
    fn schema_name() -> Cow<'static, str> {
        format!("Bounded_{MIN}_{MAX}_{DEFAULT}").into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "null"], "minimum": MIN, "maximum": MAX, "default": DEFAULT})
    }
}
