use std::path::PathBuf;

use clap::Subcommand;
use odinn_proto::{Empty, FolderChange};

use crate::{daemon::Daemon, failure::Result, input, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Folder {
    /// Let the file and Git tools reach a folder beside the workspace
    Add {
        /// A name of your choice
        name: String,
        /// The folder
        path: PathBuf,
        /// Let them change its files too, with approval and undo as in the workspace
        #[arg(long)]
        write: bool,
    },
    /// List the folders
    List,
    /// Take a folder away from the tools; its files stay
    Remove {
        /// The folder's name
        name: String,
    },
}

impl Folder {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut ecosystem = daemon.ecosystem().await?;
        let change = match self {
            Self::List => return output::document(ecosystem.list_folders(Empty {}).await?),
            Self::Add { name, path, write } => FolderChange {
                name,
                path: Some(input::absolute(&path)?),
                write,
            },
            Self::Remove { name } => FolderChange {
                name,
                ..FolderChange::default()
            },
        };
        output::document(ecosystem.change_folder(change).await?)
    }
}
