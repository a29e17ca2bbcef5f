use std::{os::unix::fs::MetadataExt, path::Path};

/// The root of the checkout that the real path `folder` lies in.
///
/// One above `folder` must belong to the same user, or anyone who can write to `/tmp` could plant
/// a repository there.
pub fn root_of(folder: &Path) -> Option<&Path> {
    let owner = folder.metadata().ok()?.uid();
    let (root, marker) = folder
        .ancestors()
        .find_map(|root| Some((root, root.join(".git").symlink_metadata().ok()?)))?;
    let is_own = root == folder || marker.uid() == owner;
    (is_own && (marker.is_dir() || marker.is_file())).then_some(root)
}
