//! Telling the owner what they have not asked about, wherever they are.
//!
//! A notice is one row, written in the commit that makes it so. Each target keeps its own place in
//! those rows, so one that is down holds up no other, and takes up where it was after a restart.

pub mod config;
pub mod desktop;
pub mod progress;
pub mod queue;
mod quiet;
mod setback;
pub mod webhook;

pub use self::{quiet::QuietHours, setback::Setback};

/// The longest start of `text` whose `size` keeps to `limit`, with a word on what is left out.
fn cut_to_fit(text: &str, limit: usize, size: impl Fn(&str) -> usize) -> String {
    let whole = text.chars().count();
    if whole <= limit && size(text) <= limit {
        return text.into();
    }
    let cut = |kept: usize| {
        let start = odinn_core::text::first_chars(text, kept);
        format!(
            "{start}… ({} more characters are in the inbox.)",
            whole - kept
        )
    };
    let lengths = Vec::from_iter(1..whole.min(limit));
    cut(lengths.partition_point(|&kept| size(&cut(kept)) <= limit))
}

/// Slack and the desktops read these three characters as HTML does.
fn without_markup(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
