//! One file's part of a patch, as `git diff` prints it.

use gix::ObjectId;
use odinn_core::text::diff::{self, Headings};

pub const FILE: u32 = 0o100_644;
pub const EXECUTABLE: u32 = 0o100_755;
pub const LINK: u32 = 0o120_000;
pub const SUBMODULE: u32 = 0o160_000;

/// Git looks for a NUL this far into a file.
const SNIFF_BYTES: usize = 8000;

#[derive(Clone)]
pub struct Version {
    pub mode: u32,
    pub id: ObjectId,
    /// `None` when it is too large to compare.
    pub content: Option<Vec<u8>>,
}

pub struct Style {
    pub id_digits: usize,
    pub quote_non_ascii: bool,
    /// What the `diff` attribute says, if anything.
    pub binary: Option<bool>,
}

pub fn write(
    patch: &mut String,
    path: &[u8],
    old: Option<&Version>,
    new: Option<&Version>,
    style: &Style,
) {
    let (modes, shared_mode) = match (old, new) {
        (None, None) => return,
        (Some(old), Some(new)) if (old.mode, old.id) == (new.mode, new.id) => return,
        // A change of type is a deletion and an addition.
        (Some(old), Some(new)) if old.mode >> 12 != new.mode >> 12 => {
            write(patch, path, Some(old), None, style);
            return write(patch, path, None, Some(new), style);
        }
        (Some(old), Some(new)) if old.mode == new.mode => {
            (String::new(), format!(" {:o}", new.mode))
        }
        (Some(old), Some(new)) => (
            format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode),
            String::new(),
        ),
        (Some(old), None) => (format!("deleted file mode {:o}\n", old.mode), String::new()),
        (None, Some(new)) => (format!("new file mode {:o}\n", new.mode), String::new()),
    };
    let [a, b] = ["a/", "b/"].map(|side| quote(side, path, style.quote_non_ascii));
    patch.push_str(&format!("diff --git {a} {b}\n{modes}"));
    if old.map(|old| old.id) == new.map(|new| new.id) {
        return;
    }

    let [old_id, new_id] = [old, new].map(|side| {
        side.map_or_else(
            || "0".repeat(style.id_digits),
            |side| side.id.to_hex_with_len(style.id_digits).to_string(),
        )
    });
    patch.push_str(&format!("index {old_id}..{new_id}{shared_mode}\n"));

    let [a, b] = [(old, a), (new, b)].map(|(side, name)| side.map_or("/dev/null".into(), |_| name));
    let (Some(before), Some(after)) = (as_text(old, style), as_text(new, style)) else {
        return patch.push_str(&format!("Binary files {a} and {b} differ\n"));
    };
    let hunks = diff::hunks(before, after, Headings::Shown);
    if !hunks.is_empty() {
        let [a, b] = [a, b].map(|name| {
            if name.contains(' ') {
                name + "\t"
            } else {
                name
            }
        });
        patch.push_str(&format!("--- {a}\n+++ {b}\n{hunks}"));
    }
}

fn as_text<'a>(side: Option<&'a Version>, style: &Style) -> Option<&'a [u8]> {
    let content = side.map_or(Some(&[][..]), |side| side.content.as_deref())?;
    let is_binary = style
        .binary
        .unwrap_or_else(|| content.iter().take(SNIFF_BYTES).any(|&byte| byte == 0));
    (!is_binary).then_some(content)
}

/// In C's quotes if it holds anything unusual, so that a file name cannot pass for lines of the
/// patch.
fn quote(side: &str, path: &[u8], quote_non_ascii: bool) -> String {
    let mut escaped = Vec::new();
    for &byte in path {
        match byte {
            b'"' | b'\\' => escaped.extend([b'\\', byte]),
            7..=13 => escaped.extend([b'\\', b"abtnvfr"[usize::from(byte - 7)]]),
            b' '..=b'~' => escaped.push(byte),
            0x80.. if !quote_non_ascii => escaped.push(byte),
            _ => escaped.extend(format!("\\{byte:03o}").bytes()),
        }
    }
    let mark = if escaped == path { "" } else { "\"" };
    format!("{mark}{side}{}{mark}", String::from_utf8_lossy(&escaped))
}
