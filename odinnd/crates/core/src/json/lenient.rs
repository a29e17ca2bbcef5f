//! Reading what a model meant: a value of the wrong type is converted, where its schema leaves only
//! one reading.

use serde_json::Value;

use super::{Object, items, parse_body};

/// Bounds the following of `$ref`, which may go in a circle.
const MAX_DEPTH: usize = 32;

/// Whatever cannot be read in just one way is left as it is, for the tool to refuse.
pub fn read_by_schema(input: &mut Object, schema: &Value) {
    Reader { root: schema }.read_fields(input, schema, 0);
}

/// Gives each fixed word the letter case that its schema has, and changes nothing else.
pub fn read_fixed_words(input: &mut Object, schema: &Value) {
    let reader = Reader { root: schema };
    for (name, value) in input {
        if let Some((text, property)) = value.as_str().zip(schema["properties"].get(name))
            && let Some(word) = spelt_alike(text, &reader.choices(property, 0)).next()
        {
            *value = word;
        }
    }
}

struct Reader<'a> {
    root: &'a Value,
}

impl<'a> Reader<'a> {
    fn read_fields(&self, fields: &mut Object, schema: &'a Value, depth: usize) {
        fields.retain(|name, value| {
            let Some(property) = schema["properties"].get(name) else {
                return true;
            };
            let choices = self.choices(property, depth);
            let is_required = items(&schema["required"]).any(|required| required == name);
            let is_blank = value
                .as_str()
                .map_or(value.is_null(), |text| ["", "null", "None"].contains(&text));
            // Models fill in every field, and leave blank those that they do not mean.
            if is_blank && !is_required && !choices.iter().any(|choice| takes_blank(choice, value))
            {
                return false;
            }
            self.read(value, &choices, depth + 1);
            true
        });
    }

    fn read(&self, value: &mut Value, choices: &[&'a Value], depth: usize) {
        let fits = |value: &Value| choices.iter().any(|choice| takes(choice, value));
        if !fits(value) {
            let mut readings = readings(value, choices).into_iter().filter(fits);
            if let (Some(only), None) = (readings.next(), readings.next()) {
                *value = only;
            }
        }
        let mut fitting = choices.iter().filter(|choice| takes(choice, value));
        let (Some(schema), None) = (fitting.next(), fitting.next()) else {
            return;
        };
        match value {
            Value::Object(fields) => self.read_fields(fields, schema, depth),
            Value::Array(list) => {
                let choices = self.choices(&schema["items"], depth);
                list.iter_mut()
                    .for_each(|item| self.read(item, &choices, depth + 1));
            }
            _ => {}
        }
    }

    /// The plain schemas of which a value must fit one.
    fn choices(&self, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
        let resolve = |schema: &'a Value| {
            let target = schema["$ref"]
                .as_str()
                .and_then(|path| self.root.pointer(path.strip_prefix('#')?));
            target.unwrap_or(schema)
        };
        let schema = resolve(schema);
        match schema.get("anyOf").or(schema.get("oneOf")) {
            _ if depth > MAX_DEPTH => Vec::new(),
            Some(several) => items(several).map(resolve).collect(),
            None => vec![schema],
        }
    }
}

/// It looks at the type and the fixed values alone.
fn takes(schema: &Value, value: &Value) -> bool {
    let is_of = |kind: &Value| match kind.as_str() {
        Some("string") => value.is_string(),
        Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        Some("null") => value.is_null(),
        _ => true,
    };
    let kinds = &schema["type"];
    kinds
        .as_array()
        .map_or_else(|| is_of(kinds), |kinds| kinds.iter().any(is_of))
        && schema["enum"]
            .as_array()
            .is_none_or(|allowed| allowed.contains(value))
        && schema.get("const").is_none_or(|only| only == value)
}

fn takes_blank(schema: &Value, blank: &Value) -> bool {
    let is_long_enough = |text: &str| {
        schema["minLength"]
            .as_u64()
            .is_none_or(|least| text.len() as u64 >= least)
    };
    takes(schema, blank) && blank.as_str().is_none_or(is_long_enough)
}

/// What else `value` could stand for.
fn readings(value: &Value, choices: &[&Value]) -> Vec<Value> {
    match value {
        Value::String(text) => {
            let text = text.trim();
            spelt_alike(text, choices).chain(parse(text)).collect()
        }
        // A fraction may have lost a zero, as the version 1.10 would.
        Value::Number(number) if !number.is_f64() => vec![number.to_string().into()],
        Value::Bool(flag) => vec![flag.to_string().into()],
        Value::Object(_) => vec![Value::Array(vec![value.clone()])],
        _ => Vec::new(),
    }
}

fn spelt_alike(text: &str, choices: &[&Value]) -> std::vec::IntoIter<Value> {
    let fixed = choices
        .iter()
        .flat_map(|choice| items(&choice["enum"]).chain(choice.get("const")));
    let alike = fixed.filter(|word| {
        word.as_str()
            .is_some_and(|word| word.eq_ignore_ascii_case(text))
    });
    alike.cloned().collect::<Vec<_>>().into_iter()
}

/// JSON text, within the limits of any other input. Python's `True` and `False` pass too.
fn parse(text: &str) -> Option<Value> {
    if let Ok(flag) = text.to_ascii_lowercase().parse::<bool>() {
        return Some(flag.into());
    }
    let mut wrapped = parse_body(format!(r#"{{"":[{text}]}}"#).as_bytes())
        .ok()
        .filter(|wrapped| wrapped.len() == 1)?;
    match wrapped[""].as_array_mut()?.as_mut_slice() {
        [only] if !only.is_string() => Some(only.take()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(input: Value) -> Value {
        let schema = json!({
            "required": ["query"],
            "$defs": {"Edit": {"type": "object", "properties": {"nth": {"type": "integer"}}}},
            "properties": {
                "query": {"type": "string"},
                "startLine": {"type": ["integer", "null"]},
                "recursive": {"type": "boolean"},
                "cursor": {"type": ["string", "null"], "minLength": 32},
                "replace": {"type": ["string", "null"]},
                "operation": {"type": "string", "enum": ["edit", "applyPatch"]},
                "edits": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Edit"}}, {"type": "null"}]},
                "either": {"type": ["string", "integer"]},
            },
        });
        let mut input = input.as_object().unwrap().clone();
        read_by_schema(&mut input, &schema);
        input.into()
    }

    #[test]
    fn a_value_with_one_reading_is_converted() {
        for (written, meant) in [
            (
                json!({"startLine": "3", "recursive": "True"}),
                json!({"startLine": 3, "recursive": true}),
            ),
            (
                json!({"edits": "[{\"nth\": \"2\"}]"}),
                json!({"edits": [{"nth": 2}]}),
            ),
            (json!({"edits": {"nth": 2}}), json!({"edits": [{"nth": 2}]})),
            (
                json!({"query": 404, "operation": "APPLYPATCH"}),
                json!({"query": "404", "operation": "applyPatch"}),
            ),
            (
                json!({"cursor": "null", "startLine": "None", "replace": "null"}),
                json!({"replace": "null"}),
            ),
            (
                json!({"cursor": "", "startLine": "", "recursive": null, "operation": ""}),
                json!({}),
            ),
        ] {
            assert_eq!(read(written), meant);
        }
    }

    #[test]
    fn any_other_is_left_alone() {
        for written in [
            json!({"replace": "", "query": "", "either": "3", "unknown": "3"}),
            json!({"startLine": "three", "recursive": "yes", "query": 1.10}),
            json!({"startLine": "1,2", "edits": "[", "query": "[1]"}),
        ] {
            assert_eq!(read(written.clone()), written);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn text_stays_text_and_a_second_reading_changes_nothing(text in r#"([0-9\[\]{}",:]|true|null|nth){0,6}"#) {
            let once = read(json!({
                "query": text,
                "replace": text,
                "startLine": text,
                "edits": text,
            }));
            prop_assert_eq!(&once["query"], &json!(text));
            prop_assert_eq!(&once["replace"], &json!(text));
            prop_assert_eq!(read(once.clone()), once);
        }
    }
}
