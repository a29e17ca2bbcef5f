//! How one path differs, in Git's own shorthand.

use gix::ObjectId;

/// The two letters of `git status --porcelain`.
pub struct Change {
    pub index: char,
    pub worktree: char,
    pub unmerged: bool,
    /// The commit that a submodule has checked out, if that is not the one in the index.
    pub submodule_head: Option<ObjectId>,
}

impl Default for Change {
    fn default() -> Self {
        Self {
            index: ' ',
            worktree: ' ',
            unmerged: false,
            submodule_head: None,
        }
    }
}
