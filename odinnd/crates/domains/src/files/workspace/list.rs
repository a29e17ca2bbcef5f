use odinn_core::{clock::Time, error::Result, secrets::PrivateKey};
use rustix::fs::FileType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Workspace, beneath,
    page::{PageFacts, Paged, Pager, Traversal},
    read::Location,
    walk::{Found, Step},
};

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// Also list what is in its folders. A `glob` implies it.
    #[serde(default)]
    recursive: bool,
    #[serde(flatten)]
    traversal: Traversal,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    entries: Vec<Entry>,
    #[serde(flatten)]
    facts: PageFacts,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(flatten)]
    location: Location,
    /// `file`, `directory` or `other`.
    #[serde(rename = "type")]
    kind: &'static str,
    bytes: usize,
    modified_at: Time,
    /// Always false: sensitive entries are left out.
    sensitive: bool,
}

impl Paged for Listing {
    fn facts(&mut self) -> &mut PageFacts {
        &mut self.facts
    }
}

impl Workspace {
    pub fn list(&self, key: &PrivateKey, input: ListInput) -> Result<Listing> {
        let empty = |facts| Listing {
            entries: Vec::new(),
            facts,
        };
        let recursive = input.recursive || input.traversal.glob.is_some();
        let (mut pager, walk) =
            Pager::begin(self, key, &input.traversal, recursive, "list", empty)?;
        for step in walk {
            let step = step?;
            let entry = input
                .traversal
                .picks(&step.path)
                .then(|| describe(&step))
                .flatten();
            if !pager.admit(&step.path, step.found, entry.as_ref()) {
                return pager.finish(Some(&step.path));
            }
            pager.page.entries.extend(entry);
        }
        pager.finish(None)
    }
}

fn describe(step: &Step) -> Option<Entry> {
    if matches!(step.found, Found::Sensitive | Found::LeftOut) {
        return None;
    }
    let stat = beneath::stat(&step.parent, step.name()).ok()?;
    let kind = match beneath::kind(&stat) {
        FileType::RegularFile if stat.st_nlink == 1 => "file",
        FileType::RegularFile | FileType::Symlink => return None,
        FileType::Directory => "directory",
        _ => "other",
    };
    let bytes = beneath::size(&stat);
    let modified_at = beneath::modified_at(&stat);
    Some(Entry {
        location: Location::of(&step.path),
        kind,
        bytes,
        modified_at,
        sensitive: false,
    })
}
