//! The standing instructions that the owner and the project have written for models.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use odinn_core::text;
use odinn_domains::files::{git, workspace};
use odinn_engine::runs::Call;
use serde_json::json;

use super::optional::if_allowed_in;

/// In each folder, the first that can be read counts.
const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_BYTES: usize = 32 << 10;

struct Guide {
    /// As the model is told of it.
    title: String,
    content: String,
    /// Of the file.
    bytes: usize,
}

/// The owner's own, then each from the repository's root down to the workspace. Where they differ,
/// a model heeds the later.
pub async fn gather(call: &Call, room: usize) -> String {
    let mut guides = Vec::from_iter(owners_guide(call));
    for folder in folders_down_to(&call.site.root) {
        guides.extend(guide_in(call, &folder).await);
    }
    let redactor = call.executor.secrets.redactor();
    for guide in &mut guides {
        guide.content = redactor
            .redact_content(&guide.content)
            .replace("\r\n", "\n");
    }

    // The short ones are served first, and the long ones share what is left.
    let mut by_length: Vec<_> = guides.iter_mut().collect();
    by_length.sort_by_key(|guide| guide.content.len());
    let mut room = room;
    for (sharers, guide) in (1..=by_length.len()).rev().zip(by_length) {
        let was_cut = text::truncate(&mut guide.content, (room / sharers).min(MAX_BYTES));
        room -= guide.content.len();
        if was_cut || guide.bytes > MAX_BYTES {
            guide.content += &format!("\n[Cut here: the file has {} bytes.]", guide.bytes);
        }
    }
    let section = |guide: &Guide| format!("\n\n{} says:\n\n{}", guide.title, guide.content);
    guides.iter().map(section).collect()
}

fn owners_guide(call: &Call) -> Option<Guide> {
    let path = call.executor.state.guide();
    let size = path.metadata().ok().filter(|file| file.is_file())?.len();
    let mut start = Vec::new();
    let file = File::open(path).ok()?;
    file.take(MAX_BYTES as u64).read_to_end(&mut start).ok()?;
    Some(Guide {
        title: "The owner's own AGENTS.md".into(),
        content: odinn_documents::decode(&start),
        bytes: size as usize,
    })
}

fn folders_down_to(root: &Path) -> Vec<PathBuf> {
    let Ok(workspace) = workspace::real_folder(root) else {
        return Vec::new();
    };
    let top = git::root_of(&workspace).unwrap_or(&workspace);
    let mut folders: Vec<_> = workspace
        .ancestors()
        .take_while(|folder| folder.starts_with(top))
        .map(Into::into)
        .collect();
    folders.reverse();
    folders
}

async fn guide_in(call: &Call, folder: &Path) -> Option<Guide> {
    for name in NAMES {
        let path = folder.join(name);
        // This only spares the record a failed read for each run. The read does the real checks.
        let Some(file) = path.symlink_metadata().ok().filter(|file| file.is_file()) else {
            continue;
        };
        let input = json!({"path": name, "maxBytes": MAX_BYTES, "anyFormat": true});
        if let Some(read) = if_allowed_in(call, folder, "workspace.readText", input).await {
            return Some(Guide {
                title: path.display().to_string(),
                content: read["content"].as_str()?.into(),
                bytes: file.len() as usize,
            });
        }
    }
    None
}
