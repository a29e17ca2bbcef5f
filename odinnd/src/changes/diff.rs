//! A plan as a person reads it: a unified diff, with a line for what a diff cannot show.

use super::plan::{self, Plan, Scene};
use super::state::{Entry, State};
use crate::error::Result;
use crate::text::diff::{self, Headings};

/// Room for the largest change that a tool can propose. Only going back can exceed it.
const MAX_BYTES: usize = 12 << 20;

impl Scene<'_> {
    /// The plan must have no conflicts.
    pub fn diff(&self, plan: &Plan) -> Result<String> {
        let mut diff = String::new();
        for entry @ Entry { path, before, after } in plan.alterations() {
            // A line break in a name must not pass for a line of the diff.
            let name = if path.contains(char::is_control) { format!("{path:?}") } else { path.clone() };
            diff.push_str(&format!("# {name}: {}\n", describe(entry)));
            if before.digest() == after.digest() {
                continue;
            }
            if diff.len() + before.bytes().unwrap_or(0) + after.bytes().unwrap_or(0) > MAX_BYTES {
                diff.push_str("# too large to show\n");
                continue;
            }
            let (old, new) = (plan::content(self.workspace, path, before)?, self.content_after(plan, after)?);
            if [&old, &new].iter().any(|side| side.contains(&0) || str::from_utf8(side).is_err()) {
                diff.push_str(&format!("# binary, from {} to {} bytes\n", old.len(), new.len()));
                continue;
            }
            let label =
                |side, state: &State| state.digest().map_or("/dev/null".into(), |_| format!("{side}/{name}"));
            diff.push_str(&format!("--- {}\n+++ {}\n", label("a", before), label("b", after)));
            diff.push_str(&diff::hunks(&old, &new, Headings::Omitted));
        }
        Ok(diff)
    }

    fn content_after(&self, plan: &Plan, after: &State) -> Result<Vec<u8>> {
        let Some(digest) = after.digest() else { return Ok(Vec::new()) };
        if let Some(content) = plan.content.clone().or_else(|| self.saved.load(digest).ok()) {
            return Ok(content);
        }
        // A move: the bytes are still at its other end.
        let source = plan.entries.iter().find(|entry| entry.before.digest() == Some(digest));
        source.map_or(Ok(Vec::new()), |source| plan::content(self.workspace, &source.path, &source.before))
    }
}

fn describe(Entry { before, after, .. }: &Entry) -> String {
    let noun = |state: &State| if state.is_folder() { "folder" } else { "file" };
    match (before.mode(), after.mode()) {
        (None, Some(mode)) => format!("new {}, mode {mode:o}", noun(after)),
        (_, None) => format!("{} removed", noun(before)),
        _ if before.r#type() != after.r#type() => format!("{} becomes a {}", noun(before), noun(after)),
        (Some(old), Some(new)) if old != new => format!("mode {old:o} becomes {new:o}"),
        _ => "changed".into(),
    }
}
