//! A plan as a person reads it: a unified diff, with a line for what a diff cannot show.

use odinn_core::{
    error::Result,
    text::{
        diff::{self, Headings},
        visible,
    },
};

use super::{
    plan::{self, ChangePlan, Planner},
    state::{Entry, State},
};

/// Room for the largest change that a tool can propose. Only going back, or a draft, can exceed it.
const MAX_BYTES: usize = 12 << 20;

/// With more odd bytes than one in so many, a file is no text that a person could read.
const BYTES_PER_ODD_BYTE: usize = 10;

#[derive(Default)]
pub struct Diff {
    pub text: String,
    /// It had a NUL or a byte that is no UTF-8, so all of it has been through [`visible::text`].
    pub is_escaped: bool,
}

/// Makes a diff, one path after another.
#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    /// `contents` gives the bytes before and after, if they are needed.
    pub fn add(
        &mut self,
        entry: &Entry,
        names_binaries: bool,
        contents: impl FnOnce() -> Result<(Vec<u8>, Vec<u8>)>,
    ) -> Result<()> {
        let Self(diff) = self;
        let Entry {
            path,
            before,
            after,
        } = entry;
        // A line break in a name must not pass for a line of the diff.
        let name = if path.contains(char::is_control) {
            format!("{path:?}")
        } else {
            path.clone()
        };
        diff.extend(format!("# {name}: {}\n", entry.in_words()).bytes());
        if before.digest() == after.digest() {
            return Ok(());
        }
        if diff.len() + before.bytes().unwrap_or(0) + after.bytes().unwrap_or(0) > MAX_BYTES {
            diff.extend(b"# too large to show\n");
            return Ok(());
        }
        let (old, new) = contents()?;
        if names_binaries && (is_binary(&old) || is_binary(&new)) {
            diff.extend(format!("# binary, from {} to {} bytes\n", old.len(), new.len()).bytes());
            return Ok(());
        }
        let label = |side, state: &State| {
            state
                .digest()
                .map_or("/dev/null".into(), |_| format!("{side}/{name}"))
        };
        diff.extend(format!("--- {}\n+++ {}\n", label("a", before), label("b", after)).bytes());
        diff.extend(diff::exact_hunks(&old, &new, Headings::Omitted));
        Ok(())
    }

    pub fn add_line(&mut self, line: &str) {
        self.0.extend(format!("# {line}\n").bytes());
    }

    pub fn finish(self) -> Diff {
        Diff::of(&self.0)
    }
}

impl Diff {
    pub(super) fn of(diff: &[u8]) -> Self {
        match str::from_utf8(diff) {
            Ok(text) if !text.contains('\0') => Self {
                text: text.into(),
                is_escaped: false,
            },
            _ => Self {
                text: visible::text(diff),
                is_escaped: true,
            },
        }
    }

    /// With all that could hide something escaped.
    pub fn shown(self) -> String {
        if self.is_escaped {
            self.text
        } else {
            visible::text(self.text.as_bytes())
        }
    }
}

impl Planner<'_> {
    /// The plan must have no conflicts.
    pub fn diff(&self, plan: &ChangePlan) -> Result<Diff> {
        let mut writer = Writer::default();
        for tip_move in &plan.tip_moves {
            writer.add_line(&tip_move.to_string());
        }
        for entry in plan.alterations() {
            self.workspace.interrupt.check()?;
            // Bytes that the call itself brings are shown whatever they are.
            writer.add(entry, plan.contents.is_empty(), || {
                let old = plan::content(self.workspace, &entry.path, &entry.before)?;
                Ok((old, self.content_after(plan, entry)?))
            })?;
        }
        Ok(writer.finish())
    }

    pub(super) fn content_after(&self, plan: &ChangePlan, entry: &Entry) -> Result<Vec<u8>> {
        let Some(digest) = entry.after.digest() else {
            return Ok(Vec::new());
        };
        if let Some(content) = plan
            .contents
            .get(&entry.path)
            .cloned()
            .or_else(|| self.saved.load(digest).ok())
        {
            return Ok(content);
        }
        // A move: the bytes are still at its other end.
        let source = plan
            .entries
            .iter()
            .find(|entry| entry.before.digest() == Some(digest));
        source.map_or(Ok(Vec::new()), |source| {
            plan::content(self.workspace, &source.path, &source.before)
        })
    }
}

fn is_binary(content: &[u8]) -> bool {
    let undecodable: usize = content
        .utf8_chunks()
        .map(|chunk| chunk.invalid().len())
        .sum();
    undecodable + memchr::memchr_iter(0, content).count()
        > content.len().div_ceil(BYTES_PER_ODD_BYTE)
}

impl Entry {
    pub fn in_words(&self) -> String {
        let Self { before, after, .. } = self;
        let noun = |state: &State| if state.is_folder() { "folder" } else { "file" };
        match (before.mode(), after.mode()) {
            (None, Some(mode)) => format!("new {}, mode {mode:o}", noun(after)),
            (_, None) => format!("{} removed", noun(before)),
            _ if before.r#type() != after.r#type() => {
                format!("{} becomes a {}", noun(before), noun(after))
            }
            (Some(old), Some(new)) if old != new => format!("mode {old:o} becomes {new:o}"),
            _ => "changed".into(),
        }
    }
}
