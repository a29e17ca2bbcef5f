//! Ignore files, with Git's syntax and precedence.

use std::{os::fd::OwnedFd, path::Path};

use gix::glob::{Pattern, pattern::Case, wildmatch::Mode};

use super::{Opened, Workspace, beneath, rules::IgnoreFileNames, with_folders};

const MAX_FILE_BYTES: usize = 256 << 10;

/// The rules of one folder's ignore files.
pub struct IgnoreRules {
    /// How much of a path names that folder.
    prefix_length: usize,
    patterns: Vec<Pattern>,
}

impl Workspace {
    /// Whether an ignore file leaves `path` out. The folders of the first `exempt_bytes` were asked
    /// for by name, so none leaves those out.
    pub(super) fn is_ignored(&self, path: &str, is_folder: bool, exempt_bytes: usize) -> bool {
        let mut rules = Vec::new();
        with_folders(path).any(|step| {
            let above = &step[..step.rfind('/').map_or(0, |slash| slash + 1)];
            if let Ok(folder) = beneath::open_folder(&self.root, &Path::new(".").join(above)) {
                rules.push(IgnoreRules::read(
                    &folder,
                    above,
                    self.rules.ignore_files(),
                    |_| true,
                ));
            }
            let verdict = rules
                .iter()
                .rev()
                .find_map(|rules| rules.verdict(step, is_folder || step != path));
            step.len() > exempt_bytes && verdict == Some(true)
        })
    }
}

impl IgnoreRules {
    /// Passes over a file that is a link, too large or unreadable.
    pub fn read(
        folder: &OwnedFd,
        prefix: &str,
        names: &IgnoreFileNames,
        is_present: impl Fn(&str) -> bool,
    ) -> Self {
        let mut patterns = Vec::new();
        for name in names.0.iter().filter(|name| is_present(name)) {
            let mut content = Vec::new();
            if let Ok(Some(Opened::File(file, stat))) = beneath::open(folder, Path::new(name))
                && stat.st_nlink == 1
                && beneath::size(&stat) <= MAX_FILE_BYTES
                && beneath::fill(&file, &mut content, beneath::size(&stat)).is_ok()
            {
                // Windows PowerShell writes UTF-16, which a byte order mark tells.
                let (text, ..) = encoding_rs::UTF_8.decode(&content);
                patterns.extend(
                    gix::ignore::parse(text.as_bytes(), false).map(|(pattern, ..)| pattern),
                );
            }
        }
        Self {
            prefix_length: prefix.len(),
            patterns,
        }
    }

    /// Whether the last rule that matches ignores `path`. `None` if no rule does.
    pub fn verdict(&self, path: &str, is_folder: bool) -> Option<bool> {
        let relative = &path[self.prefix_length..];
        let name_start = relative.rfind('/').map(|slash| slash + 1);
        let matches = |pattern: &&Pattern| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            pattern.matches_repo_relative_path(
                relative.into(),
                name_start,
                Some(is_folder),
                Case::Sensitive,
                mode,
            )
        };
        self.patterns
            .iter()
            .rfind(matches)
            .map(|pattern| !pattern.is_negative())
    }

    /// The rules as text, without comments or blank lines.
    pub fn spelt_out(&self) -> Vec<String> {
        self.patterns.iter().map(Pattern::to_string).collect()
    }
}
