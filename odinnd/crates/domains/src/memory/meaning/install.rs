//! Putting the model in the state folder. Each file is pinned, so stored vectors always stay
//! comparable.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use odinn_core::{
    audit::{Audit, Event, EventType},
    digest,
    error::{Context, Error, Result},
    net::{FetchRules, Outbound, Private},
    state,
};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::Meaning;

pub const MODEL: &str = "all-MiniLM-L6-v2";

const HUB: &str = "huggingface.co";
const REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";

/// Long enough for 91 MB at 25 kB a second.
const DEADLINE: Duration = Duration::from_secs(3600);

pub struct Pinned {
    name: &'static str,
    bytes: u64,
    sha256: &'static str,
}

pub const CONFIG: Pinned = Pinned {
    name: "config.json",
    bytes: 612,
    sha256: "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
};
pub const TOKENIZER: Pinned = Pinned {
    name: "tokenizer.json",
    bytes: 466_247,
    sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
};
pub const WEIGHTS: Pinned = Pinned {
    name: "model.safetensors",
    bytes: 90_868_376,
    sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
};

const FILES: [Pinned; 3] = [CONFIG, TOKENIZER, WEIGHTS];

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

impl Pinned {
    /// Fails unless `folder` holds this very file.
    pub fn read(&self, folder: &Path) -> Result<Vec<u8>> {
        let path = folder.join(self.name);
        let unreadable = |error| {
            Error::invalid(format!("cannot read {}", path.display()))
                .about(error)
                .hint("The folder needs config.json, tokenizer.json and model.safetensors.")
        };
        let fits = fs::metadata(&path).map_err(unreadable)?.len() == self.bytes;
        self.check(if fits {
            fs::read(&path).map_err(unreadable)?
        } else {
            Vec::new()
        })
    }

    fn check(&self, content: Vec<u8>) -> Result<Vec<u8>> {
        if digest::bare(&content) != self.sha256 {
            return Err(Error::invalid(format!(
                "{} does not have the checksum that {MODEL}'s has",
                self.name
            ))
            .hint(format!("Get it afresh from {}", self.url())));
        }
        Ok(content)
    }

    fn url(&self) -> String {
        format!(
            "https://{HUB}/sentence-transformers/{MODEL}/resolve/{REVISION}/{}",
            self.name
        )
    }

    async fn fetch(&'static self, source: &Source, progress: impl Fn(u64)) -> Result<Vec<u8>> {
        match source {
            Source::Folder(folder) => {
                let folder = folder.clone();
                spawn_blocking(move || self.read(&folder)).await?
            }
            Source::Hub(outbound) => {
                // A company may point the hub's name at its own mirror. The checksum holds either
                // way.
                let rules = FetchRules {
                    redirects: 5,
                    private: Private::Host(HUB),
                    max_bytes: self.bytes,
                    ..FetchRules::default()
                };
                let mut content = Vec::new();
                let keep = |piece: &[u8]| {
                    content.extend_from_slice(piece);
                    progress(content.len() as u64);
                    Ok(())
                };
                outbound
                    .within(DEADLINE, outbound.download(&self.url(), &rules, keep))
                    .await
                    .map_err(|error| {
                        error.hint(
                            "Try again, or download the model elsewhere and pass its folder with \
                             --from.",
                        )
                    })?;
                spawn_blocking(|| self.check(content)).await?
            }
        }
    }
}

impl Meaning {
    /// The model appears whole or not at all. A sound file of an earlier installation is not
    /// fetched again.
    pub async fn install(
        &self,
        source: Source,
        audit: &Audit,
        actor: &str,
        report: impl Fn(Progress),
    ) -> Result<()> {
        let _changing = self.changing.lock().await;
        let total = FILES.iter().map(|file| file.bytes).sum();
        let present = Source::Folder(self.folder.clone());
        let mut contents = Vec::new();
        let mut done = 0;
        for file in &FILES {
            let content = match file.fetch(&present, drop).await {
                Ok(content) => content,
                Err(_) => {
                    file.fetch(&source, |more| {
                        report(Progress {
                            done: done + more,
                            total,
                        })
                    })
                    .await?
                }
            };
            done += file.bytes;
            contents.push((file.name, content));
        }
        let data = json!({
            "model": MODEL,
            "revision": REVISION,
            "downloaded": matches!(source, Source::Hub(_)),
        });
        audit
            .record(vec![Event::standalone(
                EventType::ModelInstalled,
                actor,
                &data,
            )])
            .await?;
        let folder = self.folder.clone();
        spawn_blocking(move || put_in_place(&folder, contents)).await??;
        self.problem.send_replace(None);
        self.wake();
        Ok(())
    }

    /// The vectors stay, and serve again if the model comes back.
    pub async fn remove(&self, audit: &Audit, actor: &str) -> Result<()> {
        let _changing = self.changing.lock().await;
        if self.is_installed() {
            audit
                .record(vec![Event::standalone(
                    EventType::ModelRemoved,
                    actor,
                    &json!({"model": MODEL}),
                )])
                .await?;
            let folder = self.folder.clone();
            spawn_blocking(move || delete(&folder)).await??;
        }
        self.unload().await;
        self.problem.send_replace(None);
        Ok(())
    }
}

fn put_in_place(folder: &Path, contents: Vec<(&str, Vec<u8>)>) -> Result<()> {
    let new = folder.with_added_extension("partial");
    delete(&new)?;
    fs::create_dir_all(&new).context(format_args!("make {}", new.display()))?;
    contents
        .into_iter()
        .try_for_each(|(name, content)| state::write(&new.join(name), &content))?;
    delete(folder)?;
    fs::rename(&new, folder).context(format_args!("make {}", folder.display()))
}

fn delete(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        deleted => deleted.context(format_args!("delete {}", folder.display())),
    }
}
