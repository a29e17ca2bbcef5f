//! The form in which a tool's input and output go on the record: content-free, redacted and
//! bounded.
//!
//! It works on JSON rather than on the tool's types, because input that the tool rejects is
//! recorded too.

use std::collections::BTreeMap;

use odinn_core::{
    json::{self, Object},
    secrets::{PrivateKey, Redactor},
    text,
};
use odinn_domains::records::is_made_id;
use serde_json::Value;

const MAX_STRING_CHARS: usize = 12_000;
const MAX_ITEMS: usize = 100;
const MAX_DEPTH: usize = 32;

/// A form that is still larger than this is recorded as its digest and size.
const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Projection {
    pub input: Keep,
    pub output: Keep,
    /// The recorded output lacks content, which the reply to a repeated id then says.
    pub drops_content: bool,
}

impl Projection {
    pub const WHOLE: Self = Self {
        input: Keep::ALL,
        output: Keep::ALL,
        drops_content: false,
    };
}

#[derive(Clone, Copy)]
pub enum Keep {
    /// Every field, but for those that a rule names.
    AllBut(&'static [Rule]),
    /// The named fields, and one digest of all the others: `payloadDigest` and `payloadBytes`.
    Only(&'static [&'static str]),
    /// The same, but text is kept only if it is an id that Odinn made. Anything else was typed.
    Ids(&'static [&'static str]),
    /// The named fields, and nothing of the others.
    Bare(&'static [&'static str]),
}

pub enum Rule {
    /// Keeps no field but these, so that content under a mistaken name stays off the record.
    Known(&'static [&'static str]),
    Drop(&'static str),
    /// Replaces `x` with `xDigest` and `xBytes`.
    Digest(&'static str),
    /// Adds the length of the list in the first field, under the second name.
    Count(&'static str, &'static str),
    /// Applies rules to each object in a list.
    Each(&'static str, &'static [Rule]),
}

impl Keep {
    pub const ALL: Self = Self::AllBut(&[]);
}

pub struct Projector<'a> {
    pub key: &'a PrivateKey,
    pub redactor: &'a Redactor,
}

impl Projector<'_> {
    pub fn project(&self, keep: &Keep, fields: &Object) -> Object {
        let kept = match keep {
            Keep::AllBut(rules) => self.apply(rules, fields, 0),
            Keep::Only(names) | Keep::Ids(names) | Keep::Bare(names) => {
                let (kept, rest): (BTreeMap<_, _>, BTreeMap<_, _>) =
                    fields.iter().partition(|(name, value)| {
                        let is_typed = matches!(keep, Keep::Ids(_))
                            && value.as_str().is_some_and(|text| !is_made_id(text));
                        names.contains(&name.as_str())
                            && !value.is_array()
                            && !value.is_object()
                            && !is_typed
                    });
                let mut kept = self.apply(&[], kept, 0);
                if !rest.is_empty() && !matches!(keep, Keep::Bare(_)) {
                    kept.extend(self.digest("payload", &json::to_string(&rest)));
                }
                kept
            }
        };
        if json::size(&kept) > MAX_BYTES {
            return self
                .digest("payload", &json::to_string(fields))
                .into_iter()
                .collect();
        }
        kept
    }

    pub fn text(&self, text: &str) -> String {
        text::first_chars(&self.redactor.redact(text), MAX_STRING_CHARS).to_owned()
    }

    fn apply<'f>(
        &self,
        rules: &[Rule],
        fields: impl IntoIterator<Item = (&'f String, &'f Value)>,
        depth: usize,
    ) -> Object {
        let mut kept = Object::new();
        for (name, value) in fields {
            let (mut keep_value, mut nested): (bool, &[Rule]) = (true, &[]);
            for rule in rules {
                match *rule {
                    Rule::Known(fields) if !fields.contains(&name.as_str()) => keep_value = false,
                    Rule::Drop(field) if field == name => keep_value = false,
                    Rule::Digest(field) if field == name => {
                        keep_value = false;
                        kept.extend(
                            self.digest(
                                field,
                                &value
                                    .as_str()
                                    .map_or_else(|| json::canonical(value), Into::into),
                            ),
                        );
                    }
                    Rule::Count(field, count) if field == name => {
                        kept.insert(count.into(), value.as_array().map_or(0, Vec::len).into());
                    }
                    Rule::Each(field, rules) if field == name => nested = rules,
                    _ => {}
                }
            }
            if keep_value {
                let secret = Redactor::is_secret_field(name);
                kept.insert(
                    self.text(name),
                    if secret {
                        Redactor::MASK.into()
                    } else {
                        self.copy(nested, value, depth)
                    },
                );
            }
        }
        kept
    }

    fn copy(&self, rules: &[Rule], value: &Value, depth: usize) -> Value {
        match value {
            Value::Array(_) | Value::Object(_) if depth == MAX_DEPTH => {
                "[nested too deeply]".into()
            }
            Value::Array(items) => items
                .iter()
                .take(MAX_ITEMS)
                .map(|item| self.copy(rules, item, depth + 1))
                .collect(),
            Value::Object(fields) => self.apply(rules, fields, depth + 1).into(),
            Value::String(_) if matches!(rules, [Rule::Known(_), ..]) => "[not an object]".into(),
            Value::String(text) => self.text(text).into(),
            plain => plain.clone(),
        }
    }

    fn digest(&self, name: &str, text: &str) -> [(String, Value); 2] {
        [
            (format!("{name}Digest"), self.key.digest(text).into()),
            (format!("{name}Bytes"), text.len().into()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn project(keep: &Keep, value: Value) -> Value {
        let projector = Projector {
            key: &PrivateKey::random(),
            redactor: &Redactor::default(),
        };
        projector.project(keep, value.as_object().unwrap()).into()
    }

    #[test]
    fn rules_replace_content_with_facts_about_it() {
        use Rule::*;
        let keep = Keep::AllBut(&[
            Digest("query"),
            Count("files", "n"),
            Each("files", &[Drop("text")]),
        ]);
        let mut recorded = project(
            &keep,
            json!({"query": "界", "files": [{"path": "a", "text": "x"}], "apiKey": [1]}),
        );
        assert!(
            recorded
                .as_object_mut()
                .unwrap()
                .remove("queryDigest")
                .is_some()
        );
        assert_eq!(
            recorded,
            json!({"queryBytes": 3, "n": 1, "files": [{"path": "a"}], "apiKey": "[redacted]"})
        );

        let recorded = project(
            &Keep::Only(&["limit"]),
            json!({"limit": 5, "path": "private"}),
        );
        assert_eq!(recorded["limit"], 5);
        assert_eq!(recorded["path"], Value::Null);
        assert_eq!(recorded["payloadBytes"], r#"{"path":"private"}"#.len());
    }

    #[test]
    fn every_size_is_bounded() {
        let recorded = project(
            &Keep::ALL,
            json!({"text": "界".repeat(20_000), "list": vec![0; 500]}),
        );
        assert_eq!(
            recorded,
            json!({"text": "界".repeat(12_000), "list": vec![0; 100]})
        );
        let wide: Object = (0..50_000).map(|n| (n.to_string(), n.into())).collect();
        assert_eq!(
            project(&Keep::ALL, wide.into()).as_object().unwrap().len(),
            2
        );
    }
}
