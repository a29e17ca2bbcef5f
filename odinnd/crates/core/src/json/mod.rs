//! Reading JSON from outside into typed values, with errors that name the field.

mod bounded;
mod form;
mod lenient;
mod lines;
mod schema;
mod written;

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, value::MapDeserializer},
};
use serde_json::Value;

pub use self::{
    bounded::Bounded,
    form::{Nothing, Text, tidy, with_nulls},
    lenient::{read_by_schema, read_fixed_words},
    lines::{checked_rpc_lines, refusal_of_rpc},
    schema::{input_schema, output_schema},
    written::Written,
};
use crate::{
    error::{Error, Result},
    text,
};

pub type Object = serde_json::Map<String, Value>;

const MAX_DEPTH: usize = 128;
/// Parsed, each takes some forty times the bytes of a `0,`.
const MAX_VALUES: usize = 250_000;
const MAX_SUSPECTS: usize = 32;

/// Parses a request body: a JSON object, or nothing at all for `{}`.
pub fn parse_body(body: &[u8]) -> Result<Object> {
    let body = text::without_bom(body);
    if body.trim_ascii().is_empty() {
        return Ok(Object::new());
    }
    check_shape(body)?;
    let mut parser = serde_json::Deserializer::from_slice(body);
    // Its own limit stops one level short of ours.
    parser.disable_recursion_limit();
    match Value::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(_) => Err(Error::invalid("the body is not a JSON object")),
        Err(error) => Err(Error::invalid("the body is not valid JSON").about(error)),
    }
}

/// Parses what the daemon wrote itself, which may wrap the deepest input in a few levels more.
pub fn parse_own<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    parser.disable_recursion_limit();
    T::deserialize(&mut parser).ok()
}

fn too_deep() -> Error {
    Error::invalid(format!("JSON may nest at most {MAX_DEPTH} levels"))
}

fn too_many() -> Error {
    Error::invalid("JSON may hold at most 250,000 values").hint("Send it in parts, or as text.")
}

/// The limits on depth and on the number of values, at the cost of one pass and no memory.
pub fn check_shape(json: &[u8]) -> Result<()> {
    let mut depth = 0_usize;
    let mut values = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == MAX_DEPTH => return Err(too_deep()),
            b'{' | b'[' => (depth, values) = (depth + 1, values + 1),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' if values >= MAX_VALUES => return Err(too_many()),
            b',' => values += 1,
            _ => {}
        }
    }
    if values > MAX_VALUES {
        Err(too_many())
    } else {
        Ok(())
    }
}

/// Reads a whole input as `T`.
pub fn decode<T: DeserializeOwned>(object: &Object) -> Result<T> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        // serde forgets the path inside a flattened struct. The field at fault is the one without
        // which all is well.
        let spoils = |name: &&String| {
            let others = object
                .iter()
                .filter(|(other, _)| other != name)
                .map(|(other, value)| (other.as_str(), value));
            T::deserialize(MapDeserializer::<_, serde_json::Error>::new(others)).is_ok()
        };
        let suspects = if error.path().iter().len() == 0 {
            MAX_SUSPECTS
        } else {
            0
        };
        at_fault(
            object
                .keys()
                .take(suspects)
                .find(spoils)
                .map(String::as_str),
            error,
        )
    })
}

/// Reads the value of a document's field `key` as `T`.
pub fn decode_field<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| at_fault(Some(key), error))
}

fn at_fault(parent: Option<&str>, error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let inner = error.path().iter().next().map(|_| error.path().to_string());
    let field = match (parent, inner) {
        (Some(parent), Some(inner)) => format!("{parent}.{inner}"),
        (Some(parent), None) => parent.to_owned(),
        (None, Some(inner)) => inner,
        (None, None) => return Error::invalid("invalid input").about(error.inner()),
    };
    Error::invalid_field(&field, error.inner())
}

const SERIALISABLE: &str = "Odinn's own types have string keys and no failing serialisers";

pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(SERIALISABLE)
}

pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect(SERIALISABLE)
}

/// The name of a unit variant.
pub fn word(value: &impl Serialize) -> String {
    to_value(value).as_str().unwrap_or_default().into()
}

/// The fields of a struct.
pub fn to_object(value: &impl Serialize) -> Object {
    match to_value(value) {
        Value::Object(fields) => fields,
        _ => Object::new(),
    }
}

/// The size of `value` as compact JSON.
pub fn size(value: &impl Serialize) -> usize {
    to_string(value).len()
}

/// None, if it is no list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Compact JSON with sorted keys: equal values give equal text.
pub fn canonical(value: &impl Serialize) -> String {
    let mut value = to_value(value);
    value.sort_all_objects();
    to_string(&value)
}

/// For `skip_serializing_if`, on flags that appear only when set.
pub fn is_false(flag: &bool) -> bool {
    !flag
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_is_counted_outside_strings_only() {
        let nested = |levels: usize| {
            format!(
                "{{\"a\":{}{}}}",
                "[".repeat(levels - 1),
                "]".repeat(levels - 1)
            )
        };
        assert!(parse_body(nested(128).as_bytes()).is_ok());
        assert!(parse_body(nested(129).as_bytes()).is_err());
        assert!(parse_body(format!(r#"{{"a":"\"{}"}}"#, "[".repeat(500)).as_bytes()).is_ok());
    }
}
