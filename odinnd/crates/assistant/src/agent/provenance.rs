//! Where the addresses, recipients and paths in a call first appeared, and what its model has read.
//! This informs the owner, and decides nothing.

use std::collections::VecDeque;

use linkify::LinkFinder;
use odinn_core::{json::Object, text};
use odinn_domains::models::{Message, Role, ToolCall};
use odinn_engine::{
    gate::Declaration,
    runs::{Exposure, Registry},
};
use odinn_proto::replies::{Provenance, TextSource};
use serde_json::Value;

use super::{context::Context, links::strings, owner::ATTACHMENT, toolbox};

const MAX_SOURCES: usize = 50;
const MAX_TEXT_BYTES: usize = 2000;
const MAX_LABEL_CHARS: usize = 120;
/// An argument with one of these words in its name says whom or what a call is for.
const RECIPIENT_WORDS: [&str; 16] = [
    "to",
    "cc",
    "bcc",
    "recipient",
    "recipients",
    "attendees",
    "participants",
    "user",
    "channel",
    "chat",
    "account",
    "iban",
    "phone",
    "address",
    "url",
    "file",
];

/// A stretch of a model's context, in lower case.
struct Passage {
    text: String,
    from: Provenance,
    place: Option<String>,
    /// What it exposes the model to, and a name for its kind.
    brings: Option<(Exposure, String)>,
}

/// A model's context, oldest first.
pub struct Trace(Vec<Passage>);

impl Passage {
    fn new(text: &str, from: Provenance) -> Self {
        Self {
            text: text.to_lowercase(),
            from,
            place: None,
            brings: None,
        }
    }

    fn content(text: &str, place: &str) -> Self {
        Self {
            place: Some(place.into()),
            ..Self::new(text, Provenance::Content)
        }
    }

    fn of_user(message: &Message) -> Vec<Self> {
        let text = message.text();
        let mut pieces = text.split(ATTACHMENT);
        let typed = pieces
            .next()
            .map(|words| Self::new(words, Provenance::Owner));
        let attached = pieces.map(|attached| {
            let name = attached
                .strip_prefix("[File ")
                .and_then(|rest| rest.split_once("]\n"));
            let place = name.map_or("an attachment".into(), |(name, _)| {
                format!("the attachment {name}")
            });
            Self {
                brings: Some((
                    Exposure::PRIVATE | Exposure::UNTRUSTED,
                    "an attachment".into(),
                )),
                ..Self::content(attached, &place)
            }
        });
        let noted = message
            .notes()
            .map(|note| Self::content(note, "a memory or another note of Odinn's"));
        typed.into_iter().chain(attached).chain(noted).collect()
    }

    fn of_result(registry: &Registry, call: &ToolCall, content: &str) -> Self {
        let content = unquoted(content);
        let Ok((tool, input)) =
            toolbox::meant(registry, &call.name, call.input().unwrap_or_default())
        else {
            return Self::content(&content, "a tool's result");
        };
        let tool = tool.declaration;
        let argument = input.values().flat_map(strings).next().unwrap_or_default();
        let place = format!(
            "{} {}",
            tool.name,
            text::first_chars(argument, MAX_LABEL_CHARS)
        );
        Self {
            brings: Some((tool.content.into(), tool.subject())),
            ..Self::content(&content, &format!("the result of {}", place.trim_end()))
        }
    }
}

impl Trace {
    pub fn of(context: &Context, registry: &Registry) -> Self {
        let mut passages = Vec::new();
        // Otherwise the messages that it stands for are still here, and say more.
        if let Some(summary) = context.summary.as_ref().filter(|_| context.summarised == 0) {
            passages.push(Passage::content(
                summary,
                "the summary of the earlier conversation",
            ));
        }
        let mut unanswered = VecDeque::new();
        for message in context.history.iter().chain(&context.steps) {
            match message.role {
                Role::User => passages.extend(Passage::of_user(message)),
                Role::System => passages.push(Passage::new(&message.text(), Provenance::Owner)),
                Role::Assistant => {
                    unanswered = message.calls().collect();
                    passages.push(Passage::new(&message.text(), Provenance::Nowhere));
                    let arguments = message.calls().map(|call| unquoted(&call.arguments));
                    passages.extend(arguments.map(|text| Passage::new(&text, Provenance::Nowhere)));
                }
                Role::Tool => {
                    if let Some((call, result)) = unanswered.pop_front().zip(message.result()) {
                        passages.push(Passage::of_result(registry, call, &result.content));
                    }
                }
            }
        }
        let standing = context
            .preamble
            .iter()
            .map(Message::text)
            .collect::<String>();
        let after_first_words = passages.len().min(1);
        passages.insert(
            after_first_words,
            Passage::content(&standing, "the standing instructions"),
        );
        Self(passages)
    }

    pub fn sources(&self, tool: &Declaration, input: &Object) -> Vec<TextSource> {
        let mut texts: Vec<&str> = Vec::new();
        for text in telling_texts(tool, input) {
            if texts.len() < MAX_SOURCES
                && (2..=MAX_TEXT_BYTES).contains(&text.len())
                && !texts.contains(&text)
            {
                texts.push(text);
            }
        }
        texts.into_iter().map(|text| self.source_of(text)).collect()
    }

    /// Such as `mail and web pages`: the worst of what has been read.
    pub fn reading(&self, exposure: Exposure) -> Option<String> {
        let kinds = [
            (Exposure::UNTRUSTED, "what a stranger may have written"),
            (Exposure::PRIVATE, "your files or records"),
        ];
        let (worst, in_general) = kinds
            .into_iter()
            .find(|(kind, _)| exposure.includes(*kind))?;
        let mut subjects = Vec::new();
        for (brought, subject) in self.0.iter().filter_map(|passage| passage.brings.as_ref()) {
            if brought.includes(worst) && !subjects.contains(&subject.as_str()) {
                subjects.push(subject);
            }
        }
        Some(if subjects.is_empty() {
            in_general.into()
        } else {
            subjects.join(" and ")
        })
    }

    fn source_of(&self, text: &str) -> TextSource {
        let lower = text.to_lowercase();
        // People leave the scheme out.
        let bare = lower
            .split_once("://")
            .map_or(&*lower, |(_, rest)| rest)
            .trim_end_matches('/');
        let first = self
            .0
            .iter()
            .find(|passage| holds_whole(&passage.text, bare));
        TextSource {
            text: text.into(),
            from: first.map_or(Provenance::Nowhere, |passage| passage.from),
            place: first.and_then(|passage| passage.place.clone()),
        }
    }
}

/// The strings of a JSON text, whose escapes would hide where a word starts.
fn unquoted(text: &str) -> String {
    match serde_json::from_str::<Value>(text) {
        Ok(value) if value.is_object() || value.is_array() => strings(&value).join("\n"),
        _ => text.into(),
    }
}

fn telling_texts<'a>(tool: &Declaration, input: &'a Object) -> Vec<&'a str> {
    let mut texts = Vec::from_iter(tool.arguments.paths_in(input));
    // What goes into a file is shown as a diff, and is sent nowhere.
    if !tool.changes_files {
        add_recipients(input, &mut texts);
        let finder = LinkFinder::new();
        let links = input
            .values()
            .flat_map(strings)
            .flat_map(|text| finder.links(text));
        texts.extend(links.map(|link| link.as_str()));
    }
    texts
}

fn add_recipients<'a>(fields: &'a Object, texts: &mut Vec<&'a str>) {
    for (name, value) in fields {
        let words = text::words::of_name(name);
        if words.split(' ').any(|word| RECIPIENT_WORDS.contains(&word)) {
            texts.extend(
                strings(value)
                    .into_iter()
                    .filter(|text| !text.contains('\n')),
            );
            continue;
        }
        let inner = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        for fields in inner.iter().filter_map(Value::as_object) {
            add_recipients(fields, texts);
        }
    }
}

/// `bob@a.test` is not in `jimbob@a.test`, nor in `bob@a.test.example`.
fn holds_whole(passage: &str, text: &str) -> bool {
    let goes_on = |rest: &mut dyn Iterator<Item = char>| {
        let mut beyond_marks = rest.skip_while(|mark| ".-_@+".contains(*mark));
        beyond_marks
            .next()
            .is_some_and(|next| next.is_ascii_alphanumeric())
    };
    !text.is_empty()
        && passage.match_indices(text).any(|(start, _)| {
            !goes_on(&mut passage[..start].chars().rev())
                && !goes_on(&mut passage[start + text.len()..].chars())
        })
}

#[cfg(test)]
mod tests {
    use super::holds_whole;

    #[test]
    fn an_address_counts_only_where_it_stands_whole() {
        for (passage, is_held) in [
            ("write to bob@a.test.", true),
            ("<bob@a.test>, please", true),
            ("请写给bob@a.test吧", true),
            ("jimbob@a.test", false),
            ("jim.bob@a.test", false),
            ("bob@a.test.example", false),
            ("bob@a.tester or bob@a.test", true),
        ] {
            assert_eq!(holds_whole(passage, "bob@a.test"), is_held, "{passage}");
        }
    }
}
