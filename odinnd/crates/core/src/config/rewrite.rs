//! Changes the text of a hand-written document to hold new values, touching nothing else.

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::reorder::reorder;
use crate::{
    error::{Context, Result},
    json::{self, Object, Written},
};

/// `old` is what `text` holds now.
pub fn rewrite(text: &str, old: &Object, new: &Object) -> Result<String> {
    let json = text.trim_start_matches('\u{feff}');
    let mut old = Value::from(old.clone());
    let reordered = reorder(json, &mut old, &new.clone().into());
    let root =
        CstRootNode::parse(&reordered, &Written::SYNTAX).context("edit the configuration")?;
    update_object(&root.object_value_or_set(), &json::to_object(&old), new);
    Ok(format!("{}{root}", &text[..text.len() - json.len()]))
}

fn update_object(node: &CstObject, old: &Object, new: &Object) {
    for property in old
        .keys()
        .filter(|key| !new.contains_key(*key))
        .filter_map(|key| node.get(key))
    {
        property.remove();
    }
    for (key, value) in new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value))
    {
        match (node.get(key), old.get(key), value) {
            (Some(property), Some(Value::Object(old)), Value::Object(new)) => {
                update_object(&property.object_value_or_set(), old, new);
            }
            (Some(property), Some(Value::Array(old)), Value::Array(new)) => {
                update_array(&property.array_value_or_set(), old, new);
            }
            (Some(property), ..) => property.set_value(input(value)),
            (None, ..) => drop(node.append(key, input(value))),
        }
    }
}

/// Elements that stay, stay where they are with their comments.
fn update_array(node: &CstArray, old: &[Value], new: &[Value]) {
    let mut placed = 0;
    for (index, (element, value)) in node.elements().into_iter().zip(old).enumerate() {
        if let Some(skipped) = new[placed..]
            .iter()
            .position(|candidate| candidate == value)
        {
            for added in &new[placed..placed + skipped] {
                node.insert(placed, input(added));
                placed += 1;
            }
            placed += 1;
        } else if let (Some(object), Value::Object(before), Some(changed @ Value::Object(after))) =
            (element.as_object(), value, new.get(placed))
            && !old[index..].contains(changed)
        {
            update_object(&object, before, after);
            placed += 1;
        } else {
            element.remove();
        }
    }
    for added in &new[placed..] {
        node.append(input(added));
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn read(text: &str) -> Object {
        Written::parse("test", text.as_bytes())
            .unwrap()
            .object()
            .unwrap()
    }

    #[test]
    fn only_the_changed_values_are_touched() {
        let text = "\u{feff}{\r\n  // mine\r\n  \"z\": 1, \"a\": [\r\n    \"x\", // why\r\n    \"y\",\r\n  ],\r\n}";
        let new = read(r#"{"a": ["x", "w"], "z": 2}"#);
        let expected = text
            .replace("\"z\": 1", "\"z\": 2")
            .replace("\"y\"", "\"w\"");
        assert_eq!(rewrite(text, &read(text), &new).unwrap(), expected);
    }

    #[test]
    fn a_sorted_list_keeps_its_comments() {
        let text = "{\"a\": [\n  // about z\n  \"z\", // last\n  \"b\" // first\n]}";
        let expected = "{\"a\": [\n  \"b\", // first\n  // about z\n  \"z\" // last\n]}";
        assert_eq!(
            rewrite(text, &read(text), &read(r#"{"a": ["b", "z"]}"#)).unwrap(),
            expected
        );
    }

    fn objects() -> impl Strategy<Value = Object> {
        let fields =
            |values| prop::collection::vec(("[ab\"]", values), 0..4).prop_map(Object::from_iter);
        let leaves = prop_oneof![
            (0..3).prop_map(Value::from),
            "[x\\\\\n\u{1}界]?".prop_map(Value::from)
        ];
        let values = leaves.prop_recursive(3, 24, 4, move |inner| {
            let arrays = prop::collection::vec(inner.clone(), 0..5).prop_map(Value::Array);
            prop_oneof![arrays, fields(inner).prop_map(Value::Object)]
        });
        fields(values.boxed())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_text_holds_the_new_document(old in objects(), new in objects()) {
            let text = format!("// kept\n{:#}", Value::Object(old.clone()));
            let rewritten = rewrite(&text, &old, &new).unwrap();
            prop_assert!(rewritten.starts_with("// kept\n"));
            prop_assert_eq!(read(&rewritten), new);
        }
    }
}
