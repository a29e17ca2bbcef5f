//! Cutting and comparing text.

pub mod diff;
mod differences;
pub mod markdown;
pub mod matching;
pub mod merge;
pub mod visible;
pub mod words;

use std::ops::RangeInclusive;

/// The longest start of `text` that fits in `limit` bytes.
pub fn first_bytes(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// The longest end of `text` that fits in `limit` bytes.
pub fn last_bytes(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// The first `limit` characters of `text`.
pub fn first_chars(text: &str, limit: usize) -> &str {
    text.char_indices()
        .nth(limit)
        .map_or(text, |(end, _)| &text[..end])
}

/// Cuts `text` to `limit` bytes, and says whether anything was lost.
pub fn truncate(text: &mut String, limit: usize) -> bool {
    let was_longer = text.len() > limit;
    text.truncate(text.floor_char_boundary(limit));
    was_longer
}

/// Text as an editor saves it: UTF-8, perhaps behind a byte order mark.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// An ASCII letter or digit, then letters, digits and `punctuation`.
pub fn is_name(text: &str, punctuation: &str, length: RangeInclusive<usize>) -> bool {
    length.contains(&text.len())
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
