//! What the three formats have in common: the shape of a question and an answer, and the rules for
//! tools.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::Service;

const MAX_TOOLS: usize = 128;

pub type Verdict = Result<(), &'static str>;

pub trait Format: Sync {
    fn judge(&self, asked: &Asked<'_>) -> Verdict;

    /// It ends in the result of a call.
    fn goes_on(&self, request: &Value) -> bool;

    /// The state that an answer to this request carries, if the service makes any.
    fn state(&self, asked: &Asked<'_>) -> Option<String>;

    fn document(&self, asked: &Asked<'_>, answer: &Answer<'_>) -> Value;

    fn events(&self, asked: &Asked<'_>, answer: &Answer<'_>) -> Vec<Value>;

    fn overload(&self) -> Value;

    /// What follows the last event.
    fn farewell(&self) -> &'static str {
        ""
    }
}

pub struct Asked<'a> {
    pub service: Service,
    pub mark: &'a str,
    pub head: &'a [String],
    pub body: &'a Value,
}

pub struct Answer<'a> {
    pub text: &'a str,
    /// Each with its name on the wire, and its arguments.
    pub calls: Vec<(String, &'a str)>,
    pub ending: Ending,
    /// Empty for none.
    pub state: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Whole,
    Cut,
    Declined,
    /// The stream stops before it says why.
    Missing,
}

impl Asked<'_> {
    pub fn header(&self, name: &str) -> &str {
        header(self.head, name)
    }

    /// New for each request, unlike that of any other provider.
    pub fn fresh_state(&self) -> String {
        format!("{}{}", self.mark, fingerprint(self.body))
    }

    pub fn require_own(&self, state: &Value) -> Verdict {
        require(
            text(state).starts_with(self.mark),
            "some state was made by another provider, or changed",
        )
    }
}

pub fn header<'a>(head: &'a [String], name: &str) -> &'a str {
    head.iter()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
        .unwrap_or_default()
}

pub fn fingerprint(value: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    value.to_string().hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Text and arguments come in two pieces each.
pub fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

pub fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

pub fn only_fields(object: &Value, known: &[&str]) -> Verdict {
    let mut names = object
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    require(
        names.all(|name| known.contains(&name.as_str())),
        "a field is not known",
    )
}

pub fn is_word(word: &Value, max_bytes: usize) -> bool {
    let is_legal = text(word)
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    is_legal && (1..=max_bytes).contains(&text(word).len())
}

pub fn name(name: &Value) -> Verdict {
    require(is_word(name, 64), "a tool's name has an illegal form")
}

pub fn arguments(arguments: &Value) -> Verdict {
    let parsed = serde_json::from_str::<Value>(text(arguments));
    require(
        parsed.is_ok_and(|parsed| parsed.is_object()),
        "arguments are not a JSON object",
    )
}

/// `parts` gives a tool's name and schema.
pub fn tools(request: &Value, parts: impl Fn(&Value) -> (&Value, &Value)) -> Verdict {
    let count = list(&request["tools"]).count();
    require(
        request["tools"].is_null() || (1..=MAX_TOOLS).contains(&count),
        "there are no tools, or over 128",
    )?;
    require(
        request["tool_choice"].is_null() || count > 0,
        "tool_choice needs tools",
    )?;
    list(&request["tools"])
        .map(parts)
        .try_for_each(|(tool_name, schema)| {
            name(tool_name)?;
            let has_properties = schema["properties"]
                .as_object()
                .is_some_and(|all| all.values().all(Value::is_object));
            require(
                schema["type"] == "object" && has_properties,
                "a schema is no object with properties",
            )?;
            require(
                ["anyOf", "oneOf", "allOf"]
                    .iter()
                    .all(|key| schema[key].is_null()),
                "a schema starts with a choice",
            )
        })
}

/// Holds a conversation to the rule that each call has its own id, and one result before anything
/// else is said.
#[derive(Default)]
pub struct Calls<'a> {
    seen: HashSet<&'a str>,
    open: Vec<&'a str>,
}

impl<'a> Calls<'a> {
    pub fn call(&mut self, id: &'a Value) -> Verdict {
        self.open.push(text(id));
        require(self.seen.insert(text(id)), "two calls have one id")
    }

    pub fn result(&mut self, id: &Value) -> Verdict {
        let answered = self
            .open
            .iter()
            .position(|open| *open == text(id))
            .ok_or("a result follows no call")?;
        self.open.remove(answered);
        Ok(())
    }

    pub fn all_answered(&self) -> Verdict {
        require(self.open.is_empty(), "a call has no result")
    }
}
