//! The paths that somebody may have meant by one that leads nowhere.

use odinn_core::error::Error;

use super::{
    Workspace, WorkspacePath,
    walk::{Found, Walk},
};

const MAX_EXAMINED: usize = 10_000;
const MAX_DEPTH: usize = 8;
const MAX_NAMED: usize = 5;

impl Workspace {
    /// Adds those of the same name, in any folder and with any ending, to an error about a missing
    /// path.
    pub fn with_likely_paths(&self, missing: Error) -> Error {
        let wanted = stem(missing.detail().unwrap_or_default());
        let walk = Walk::new(
            self,
            &WorkspacePath::default(),
            self.rules.ignore_files(),
            Some(MAX_DEPTH),
        );
        let steps = walk
            .into_iter()
            .flatten()
            .take(MAX_EXAMINED)
            .map_while(Result::ok);
        let alike = steps.filter(|step| {
            matches!(step.found, Found::File | Found::Folder) && stem(&step.path) == wanted
        });
        let paths: Vec<_> = alike.take(MAX_NAMED).map(|step| step.path).collect();
        if paths.is_empty() {
            missing
        } else {
            missing.adding(format_args!("There is {}", paths.join(", ")))
        }
    }
}

/// `readme` for `docs/.README.md`.
fn stem(path: &str) -> String {
    let name = path
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .trim_start_matches('.');
    name.split('.').next().unwrap_or_default().to_lowercase()
}
