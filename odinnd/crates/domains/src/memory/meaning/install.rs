//! Putting a model in the state folder.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use odinn_core::{
    audit::{Audit, Event, EventType},
    error::{Context, Result},
    net::{FetchRules, Outbound, Private},
};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::{
    Meaning,
    models::{self, HUB, Model, Pinned},
};

/// In bytes a second.
const SLOWEST_DOWNLOAD: u64 = 25_000;
const LEAST_PATIENCE: Duration = Duration::from_secs(60);

pub enum Source {
    Hub(Outbound),
    Folder(PathBuf),
}

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

impl Meaning {
    /// The model appears whole or not at all, and takes the place of any other. A sound file of an
    /// earlier installation is not fetched again.
    pub async fn install(
        &self,
        model: &'static Model,
        source: Source,
        audit: &Audit,
        actor: &str,
        report: impl Fn(Progress),
    ) -> Result<()> {
        let _changing = self.changing.lock().await;
        fs::create_dir_all(&self.models).context("make the folder of models")?;
        let staged = self.models.join("partial");
        delete(&staged)?;
        fs::create_dir(&staged).context("make the model's folder")?;

        let mut progress = Progress {
            done: 0,
            total: model.bytes(),
        };
        for file in &model.files {
            if copy(model, file, self.folder_of(model), staged.clone())
                .await
                .is_err()
            {
                let tell = |more| {
                    report(Progress {
                        done: progress.done + more,
                        ..progress
                    })
                };
                let fetched = match &source {
                    Source::Folder(folder) => {
                        copy(model, file, folder.clone(), staged.clone()).await
                    }
                    Source::Hub(outbound) => {
                        download(model, file, outbound, staged.clone(), tell).await
                    }
                };
                fetched.inspect_err(|_| drop(delete(&staged)))?;
            }
            progress.done += file.bytes;
        }

        let data = json!({"model": model.name, "revision": model.revision, "downloaded": matches!(source, Source::Hub(_))});
        audit
            .record(vec![Event::standalone(
                EventType::ModelInstalled,
                actor,
                &data,
            )])
            .await?;
        self.delete_all()?;
        fs::rename(&staged, self.folder_of(model)).context("make the model's folder")?;
        self.start_afresh().await;
        Ok(())
    }

    /// The vectors stay, and serve again if the model comes back.
    pub async fn remove(&self, audit: &Audit, actor: &str) -> Result<()> {
        let _changing = self.changing.lock().await;
        if let Some(model) = self.installed() {
            let event = Event::standalone(
                EventType::ModelRemoved,
                actor,
                &json!({"model": model.name}),
            );
            audit.record(vec![event]).await?;
            self.delete_all()?;
        }
        self.start_afresh().await;
        Ok(())
    }

    fn delete_all(&self) -> Result<()> {
        models::ALL
            .iter()
            .try_for_each(|model| delete(&self.folder_of(model)))
    }

    async fn start_afresh(&self) {
        self.unload().await;
        self.problem.send_replace(None);
        self.wake();
    }
}

async fn copy(
    model: &'static Model,
    file: &'static Pinned,
    from: PathBuf,
    to: PathBuf,
) -> Result<()> {
    let copying = move || {
        model.check(file, &from)?;
        let mut copy = File::create(to.join(file.name)).context("copy the model")?;
        let copied = File::open(from.join(file.name))
            .and_then(|mut original| std::io::copy(&mut original, &mut copy));
        copied
            .and_then(|_| copy.sync_all())
            .context("copy the model")
    };
    spawn_blocking(copying).await?
}

async fn download(
    model: &'static Model,
    file: &'static Pinned,
    outbound: &Outbound,
    to: PathBuf,
    tell: impl Fn(u64),
) -> Result<()> {
    // A company may point the hub's name at its own mirror. The checksum holds either way.
    let rules = FetchRules {
        redirects: 5,
        private: Private::Host(HUB),
        max_bytes: file.bytes,
        ..FetchRules::default()
    };
    let mut saved = File::create(to.join(file.name)).context("save the model")?;
    let mut done = 0;
    let keep = |piece: &[u8]| {
        done += piece.len() as u64;
        tell(done);
        saved.write_all(piece).context("save the model")
    };
    let patience = LEAST_PATIENCE + Duration::from_secs(file.bytes / SLOWEST_DOWNLOAD);
    let advice = "Try again, or download the model elsewhere and pass its folder with --from.";
    outbound
        .within(
            patience,
            outbound.download(&model.url_of(file), &rules, keep),
        )
        .await
        .map_err(|error| error.hint(advice))?;
    spawn_blocking(move || {
        saved
            .sync_all()
            .context("save the model")
            .and(model.check(file, &to))
    })
    .await?
}

fn delete(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        deleted => deleted.context(format_args!("delete {}", folder.display())),
    }
}
