//! Making a tool's result fit, so that it is still JSON and says that it was cut.

use odinn_core::{json, text};
use serde_json::{Value, json};

/// A list keeps one item for so many bytes that a text may keep.
const BYTES_PER_ITEM: usize = 40;
const NOTICE: &str =
    "This result was truncated to fit. Narrow the call, or read on with startLine.";

pub fn result(output: &Value, max_bytes: usize) -> String {
    let whole = json::to_string(output);
    if whole.len() <= max_bytes {
        return whole;
    }
    let mut limit = max_bytes;
    while limit > 0 {
        let mut kept = shorten(output, limit);
        if let Value::Object(fields) = &mut kept {
            // The next page would skip what was cut.
            fields.shift_remove("nextCursor");
            let lines = fields
                .get("content")
                .and_then(Value::as_str)
                .map(|content| content.matches('\n').count());
            fields.extend(lines.map(|lines| ("wholeLines".into(), lines.into())));
            fields.extend([
                ("truncated".into(), true.into()),
                ("notice".into(), NOTICE.into()),
            ]);
            if json::size(fields) <= max_bytes {
                return kept.to_string();
            }
        }
        limit = limit * 7 / 8;
    }
    json!({"truncated": true, "notice": NOTICE}).to_string()
}

fn shorten(value: &Value, limit: usize) -> Value {
    match value {
        Value::String(whole) => text::first_bytes(whole, limit).into(),
        Value::Array(items) => items
            .iter()
            .take(limit.div_ceil(BYTES_PER_ITEM))
            .map(|item| shorten(item, limit))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.clone(), shorten(value, limit)))
            .collect(),
        plain => plain.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(odinn_core::testing::seeded())]

            #[test]
            fn a_result_fits_stays_json_and_owns_up(content in "[a\"\n界]{0,900}", items in 0..90_usize, max in 130..3000_usize) {
                let output = json!({
                    "content": content,
                    "entries": vec![json!({"path": "a/b"}); items],
                });
                let cut = result(&output, max);
                let read: Value = serde_json::from_str(&cut).unwrap();
    prop_assert!(cut.len() <= max);
    prop_assert!(read == output || read["notice"] == NOTICE);
            }
        }
}
