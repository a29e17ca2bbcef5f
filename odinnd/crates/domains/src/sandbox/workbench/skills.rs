//! The files of the enabled skills, as a folder that a container can read.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use odinn_core::error::{Context, Result};
use sqlx::{SqlitePool, types::Json};

use crate::files::workspace::{self, WorkspacePath};

/// `folder` itself stays, since a running container may have it mounted.
pub async fn lay_out(readers: &SqlitePool, folder: PathBuf, may_use_skills: bool) -> Result<()> {
    let enabled = sqlx::query_as::<_, (String, Json<BTreeMap<String, String>>)>(
        "SELECT name, files FROM skills WHERE enabled AND ?",
    );
    let skills = enabled.bind(may_use_skills).fetch_all(readers).await?;
    let writing = tokio::task::spawn_blocking(move || {
        let doing = "lay out the skills";
        fs::create_dir_all(&folder).context(doing)?;
        for old in fs::read_dir(&folder).context(doing)?.flatten() {
            workspace::clear_folder(&old.path())?;
        }
        for (skill, Json(files)) in skills {
            for (name, text) in files {
                let Ok(path) = WorkspacePath::try_from(format!("{skill}/{name}")) else {
                    continue;
                };
                let file = folder.join(path.as_str());
                fs::create_dir_all(folder.join(workspace::parent(path.as_str())))
                    .and_then(|()| fs::write(&file, text))
                    .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(0o755)))
                    .context(doing)?;
            }
        }
        Ok(())
    });
    writing.await?
}
