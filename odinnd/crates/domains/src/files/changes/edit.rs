//! One replacement of literal text.

use std::num::NonZeroUsize;

use odinn_proto::replies::ConflictCode;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub find: String,
    pub replace: String,
    pub replace_all: Option<bool>,
    /// Which one to replace, from 1.
    pub occurrence: Option<NonZeroUsize>,
}

impl Edit {
    pub fn apply(
        &self,
        text: &str,
        max_bytes: usize,
        whole_word: bool,
    ) -> Result<String, ConflictCode> {
        let [find, replace] = self.with_line_endings_of(text);
        let mut starts: Vec<usize> = text.match_indices(&find).map(|(start, _)| start).collect();
        if whole_word {
            starts.retain(|&start| {
                is_word_edge(text, start) && is_word_edge(text, start + find.len())
            });
        }
        let chosen = self.choose(&starts)?;
        if chosen.len() > 1
            && text.len() - chosen.len() * find.len() + chosen.len().saturating_mul(replace.len())
                > max_bytes
        {
            return Err(ConflictCode::BudgetExceeded);
        }
        let mut edited = String::new();
        let mut copied = 0;
        for &start in chosen {
            edited.extend([&text[copied..start], &replace]);
            copied = start + find.len();
        }
        Ok(edited + &text[copied..])
    }

    /// In a file whose lines all end in CRLF, an edit that is silent about CR means such lines.
    fn with_line_endings_of(&self, text: &str) -> [String; 2] {
        let all_crlf =
            text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
        let names_cr = self.find.contains('\r') || self.replace.contains('\r');
        let ending = if all_crlf && !names_cr { "\r\n" } else { "\n" };
        [&self.find, &self.replace].map(|side| side.replace('\n', ending))
    }

    fn choose<'a>(&self, starts: &'a [usize]) -> Result<&'a [usize], ConflictCode> {
        match self.occurrence.map(NonZeroUsize::get) {
            _ if starts.is_empty() => Err(ConflictCode::PatchMiss),
            Some(number) => starts
                .get(number - 1..number)
                .ok_or(ConflictCode::PatchOccurrenceMiss),
            None if starts.len() == 1 || self.replace_all == Some(true) => Ok(starts),
            None => Err(ConflictCode::PatchAmbiguous),
        }
    }
}

/// False in the middle of a name.
fn is_word_edge(text: &str, place: usize) -> bool {
    let is_in_names = |c: char| c.is_alphanumeric() || c == '_';
    !(text[..place].ends_with(is_in_names) && text[place..].starts_with(is_in_names))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_replaces_what_it_names_and_keeps_line_endings() {
        for (text, edit, expected) in [
            ("a b", json!({"find": "b", "replace": "$0"}), Ok("a $0")),
            (
                "a a",
                json!({"find": "a", "replace": "b"}),
                Err(ConflictCode::PatchAmbiguous),
            ),
            (
                "a a",
                json!({"find": "a", "replace": "b", "occurrence": 2}),
                Ok("a b"),
            ),
            (
                "a a",
                json!({"find": "a", "replace": "b", "occurrence": 3}),
                Err(ConflictCode::PatchOccurrenceMiss),
            ),
            (
                "aaaa",
                json!({"find": "a", "replace": "too long", "replaceAll": true}),
                Err(ConflictCode::BudgetExceeded),
            ),
            (
                "\u{feff}a\r\nb\r\n",
                json!({"find": "a\nb", "replace": "c\nd"}),
                Ok("\u{feff}c\r\nd\r\n"),
            ),
            (
                "a\r\nb\r\n",
                json!({"find": "\r\n", "replace": "\n", "replaceAll": true}),
                Ok("a\nb\n"),
            ),
            (
                "a\r\nb\n",
                json!({"find": "b", "replace": "c\nd"}),
                Ok("a\r\nc\nd\n"),
            ),
        ] {
            assert_eq!(
                Edit::deserialize(&edit).unwrap().apply(text, 20, false),
                expected.map(String::from),
                "{edit}"
            );
        }
    }

    #[test]
    fn a_whole_word_is_no_part_of_a_longer_name() {
        let edit = json!({"find": "get", "replace": "take", "replaceAll": true});
        let edited =
            Edit::deserialize(&edit)
                .unwrap()
                .apply("get(get_all, forget, éget) get", 99, true);
        assert_eq!(edited.unwrap(), "take(get_all, forget, éget) take");
    }
}
