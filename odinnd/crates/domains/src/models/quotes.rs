//! A provider's explanation stays with a failed job, so it must not keep what a session or a memory
//! has let go.

use std::collections::HashSet;

use super::{Message, Part, Role};

/// Fewer words in a row are the same by chance.
const QUOTED_WORDS: usize = 4;
const GAP: &str = "[…]";

/// `explanation`, with a gap wherever it repeats the conversation.
pub fn masked(explanation: &str, conversation: &[Message]) -> String {
    let words: Vec<&str> = explanation.split_whitespace().collect();
    let bare_words: Vec<&str> = words.iter().map(|word| bare(word)).collect();
    let mut is_quoted = vec![false; words.len()];
    let parts = conversation
        .iter()
        .filter(|message| message.role != Role::System)
        .flat_map(|message| &message.parts);
    for said in parts.filter_map(prose) {
        let said: Vec<&str> = said.split_whitespace().map(bare).collect();
        // A message of fewer words is quoted only if it is there whole.
        let length = said.len().clamp(1, QUOTED_WORDS);
        let stretches: HashSet<&[&str]> = said.windows(length).collect();
        for (start, stretch) in bare_words.windows(length).enumerate() {
            if stretches.contains(stretch) {
                is_quoted[start..start + length].fill(true);
            }
        }
    }
    let mut kept: Vec<&str> = words
        .iter()
        .zip(is_quoted)
        .map(|(&word, is_quoted)| if is_quoted { GAP } else { word })
        .collect();
    kept.dedup_by(|word, before| *word == GAP && *before == GAP);
    kept.join(" ")
}

fn prose(part: &Part) -> Option<&str> {
    match part {
        Part::Text(text) | Part::Note(text) | Part::Thinking(text) => Some(text),
        Part::Call(call) => Some(&call.arguments),
        Part::Result(result) => Some(&result.content),
        Part::State(_) | Part::Picture(_) | Part::KeptPicture(_) => None,
    }
}

/// Without the quotes and commas that an explanation puts around it.
fn bare(word: &str) -> &str {
    word.trim_matches(|c: char| !c.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_said_is_masked() {
        let conversation = [
            Message::new(Role::User, "my safe has the code 4711 today"),
            Message::new(Role::User, "puffin"),
        ];
        for (explanation, expected) in [
            (
                "Bad input: 'my safe has the code 4711...' is odd",
                "Bad input: […] is odd",
            ),
            ("\"puffin\" is not allowed", "[…] is not allowed"),
            (
                "The request has the wrong code",
                "The request has the wrong code",
            ),
        ] {
            assert_eq!(masked(explanation, &conversation), expected);
        }
    }
}
