//! `<state>/config.json`: loading it, following edits, and changing it without losing comments.
//!
//! This module knows no setting. Each feature declares its own [`Section`], and the daemon lists
//! them.

mod reorder;
mod rewrite;
mod sections;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::{OwnedRwLockWriteGuard, RwLock, watch};

pub use self::{
    rewrite::rewrite,
    sections::{Section, Sections, Settings, VERSION, section_in},
};
use crate::{
    digest,
    error::{Error, Result},
    json::{Object, Written},
    state::{self, MAX_WATCHED_BYTES, Watched},
};

const INITIAL: &str = include_str!("initial.json");

pub struct Config {
    sections: Sections,
    file: Watched<Arc<LoadedConfig>>,
    /// Makes reading, comparing and writing the file one step.
    editing: Mutex<()>,
    changes: watch::Sender<()>,
    unsettled: Arc<RwLock<()>>,
}

/// The file as last seen, and the settings in force.
pub struct LoadedConfig {
    /// From the last version of the file that was valid.
    pub settings: Arc<Settings>,
    /// The last version of the file that parsed.
    pub saved: Arc<Saved>,
    /// Why the file as it stands is not in force.
    pub problem: Option<Error>,
    parses: bool,
}

#[derive(Default)]
pub struct Saved {
    pub document: Object,
    pub fingerprint: String,
    text: String,
}

impl Config {
    /// Writes the initial document if there is none. Fails if the file is not valid.
    pub fn open(path: PathBuf, sections: Sections) -> Result<Self> {
        if !path.exists() {
            state::write(&path, INITIAL.as_bytes())?;
        }
        let settings = Arc::new(sections.read(&Object::new())?);
        let defaults = LoadedConfig {
            settings,
            saved: Arc::default(),
            problem: None,
            parses: false,
        };
        let config = Self {
            sections,
            file: Watched::new(path, Arc::new(defaults)),
            editing: Mutex::default(),
            changes: watch::Sender::new(()),
            unsettled: Arc::default(),
        };
        config.current().problem.clone().map_or(Ok(config), Err)
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Whether a top-level key means anything to this version.
    pub fn knows(&self, key: &str) -> bool {
        self.sections.knows(key)
    }

    /// The document that a new state folder starts with.
    pub fn initial() -> Object {
        serde_json::from_str(INITIAL).expect("the initial document is an object")
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.current().settings.clone()
    }

    pub fn current(&self) -> Arc<LoadedConfig> {
        self.file.get(|content, last| {
            self.announce();
            Arc::new(self.load(content, last))
        })
    }

    /// Told of each change, once it has been noticed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Also for a change to what the settings refer to, such as a credential.
    pub fn announce(&self) {
        self.changes.send_replace(());
    }

    /// To be held from before a change is recorded until it is written.
    pub async fn begin_change(&self) -> OwnedRwLockWriteGuard<()> {
        self.unsettled.clone().write_owned().await
    }

    /// A change is on the record before it is in force. Whoever may have heard of it there waits
    /// here, and so never reads what it replaces.
    pub async fn settled(&self) {
        drop(self.unsettled.read().await);
    }

    fn load(&self, content: std::io::Result<&[u8]>, last: &LoadedConfig) -> LoadedConfig {
        let origin = self.path().display().to_string();
        let mut next = LoadedConfig {
            settings: last.settings.clone(),
            saved: last.saved.clone(),
            problem: None,
            parses: false,
        };
        let read = || {
            let content = content
                .map_err(|error| Error::invalid(format!("cannot read {origin}")).about(error))?;
            let written = Written::parse(&origin, content)?;
            let document = written.object()?;
            let text = String::from_utf8_lossy(content).into_owned();
            next.saved = Arc::new(Saved {
                document,
                fingerprint: digest::bare(content),
                text,
            });
            next.parses = true;
            let settings = self.sections.read(&next.saved.document);
            next.settings = Arc::new(settings.map_err(|error| written.locate(error))?);
            Ok(())
        };
        let problem = { read }()
            .err()
            .map(|error: Error| error.hint(format!("Correct {origin} in an editor.")));
        match &problem {
            Some(problem) => tracing::warn!("the configuration is not in force: {problem}"),
            None => tracing::info!(
                "configuration {} is in force",
                &next.saved.fingerprint[..12]
            ),
        }
        LoadedConfig { problem, ..next }
    }

    /// Saves what `change` makes of the document, if that is valid and `approve` accepts the
    /// settings that it gives. Only the values that differ are rewritten. Blocks on the disk.
    pub fn edit(
        &self,
        change: impl FnOnce(&LoadedConfig, &mut Object) -> Result<()>,
        approve: impl FnOnce(&Edit) -> Result<()>,
    ) -> Result<Arc<LoadedConfig>> {
        let _editing = self.editing.lock().unwrap_or_else(PoisonError::into_inner);
        let before = self.current();
        if let (Some(problem), false) = (&before.problem, before.parses) {
            let refusal =
                Error::conflict("the configuration file was left as it is").about(problem);
            return Err(refusal.hint(problem.next_action()));
        }
        let mut document = before.saved.document.clone();
        change(&before, &mut document)?;
        let settings = self.sections.read(&document)?;
        if document == before.saved.document {
            return Ok(before);
        }
        let text = rewrite(&before.saved.text, &before.saved.document, &document)?;
        if text.len() > MAX_WATCHED_BYTES {
            return Err(Error::invalid(
                "the configuration would be larger than 1 MiB",
            ));
        }
        approve(&Edit {
            before: &before,
            document: &document,
            settings: &settings,
            fingerprint: digest::bare(&text),
        })?;
        state::write(self.path(), text.as_bytes())?;
        Ok(self.current())
    }
}

/// A valid change that is about to be saved.
pub struct Edit<'a> {
    pub before: &'a LoadedConfig,
    pub document: &'a Object,
    pub settings: &'a Settings,
    pub fingerprint: String,
}

/// What a file says, unchecked, for a process that must not make one. No file says nothing.
pub fn document_at(path: &Path) -> Result<Object> {
    state::read(path)?.map_or(Ok(Object::new()), |content| {
        Written::parse(&path.display().to_string(), &content)?.object()
    })
}
