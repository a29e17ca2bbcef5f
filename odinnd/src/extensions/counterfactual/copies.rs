//! The candidates' copies. They lie in the workspace, in a folder that Git and Odinn's tools pass
//! over.

use odinn_core::error::{Error, Result};
use odinn_domains::files::{
    changes::copy::{Baseline, CopyRules, Differences, Pair, RecordedBaseline},
    workspace::{self, Scope, Seen, Workspace},
};

/// What a build can make again.
const LEFT_OUT: [&str; 7] = [
    ".git",
    "node_modules",
    "target",
    "dist",
    "build",
    "coverage",
    ".cache",
];

pub static RULES: CopyRules = CopyRules {
    scope: Scope {
        heeds_ignore_files: false,
        ignores_name: is_left_out,
    },
    // The copy is on the host, where a link could lead a proof's command anywhere.
    copies_links: false,
    max_paths: 20_000,
    max_bytes: 512 << 20,
    max_edited_file_bytes: 512 << 20,
    max_edits: 20_000,
    max_edited_bytes: 512 << 20,
};

fn is_left_out(name: &str) -> bool {
    LEFT_OUT.contains(&name) || name.starts_with(".odinn")
}

/// Whether a copy would have nothing at `path`, whatever the workspace has.
pub fn leaves_out(path: &str) -> bool {
    path.split('/').any(is_left_out)
}

pub fn make(source: &Workspace, folder: &str) -> Result<RecordedBaseline> {
    for step in workspace::with_folders(folder) {
        if matches!(source.look(step)?, Seen::Missing) {
            source.make_folder(step)?;
            if !step.contains('/') {
                source.create_file(&format!("{step}/.gitignore"), &b"*\n"[..], 0o644)?;
            }
        }
    }
    let mut baseline = Baseline::default();
    paired(source, folder, |pair| baseline.mirror(pair))?;
    Ok(baseline.into())
}

pub fn differences(
    source: &Workspace,
    folder: &str,
    baseline: RecordedBaseline,
) -> Result<Differences> {
    paired(source, folder, |pair| {
        Baseline::from(baseline).differences(pair)
    })
}

fn paired<T>(
    source: &Workspace,
    folder: &str,
    work: impl FnOnce(Pair<'_>) -> Result<T>,
) -> Result<T> {
    let Seen::Folder { handle, .. } = source.look(folder)? else {
        return Err(Error::conflict("the copy is gone").about(folder));
    };
    work(Pair {
        source,
        copy: &source.stand_in(handle),
        rules: &RULES,
        originals: None,
    })
}
