//! Saga Archive: one run's record as a file that can be checked, and replayed, elsewhere.

pub mod archive;
mod replay;

use std::{
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use odinn_assistant::tools::records::{reads, writes};
use odinn_core::{
    clock::Time,
    digest,
    error::{Context, Error, Result},
    json,
    state::StateDir,
};
use odinn_domains::{
    experimental::Experimental,
    files::workspace::{Site, WorkspacePath},
};
use odinn_engine::{
    gate::{Declaration, Policy, Safety, Switch},
    runs::{Call, Keep, Ledger, Projection, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::archive::{Entries, MAX_PACKED_BYTES, Manifest};
use crate::extensions::proof;

const ENDING: &str = "odinn";

const SWITCH: Switch = Switch {
    is_on: |settings| settings.get::<Experimental>().capsules,
    hint: "Run `odinn experimental enable capsules --confirm-impact`.",
};

const RECORD: Projection = Projection {
    output: Keep::Bare(&["path", "digest", "valid", "mode", "executed"]),
    drops_content: true,
    ..Projection::WHOLE
};

struct Capsules {
    folder: PathBuf,
}

pub fn tools(state: &StateDir) -> Vec<Tool> {
    let capsules = Arc::new(Capsules {
        folder: odinn_core::state::real_path(&state.root().join("capsules")),
    });
    let switched = |declaration| Declaration {
        switch: SWITCH,
        ..declaration
    };
    let replaying = Declaration {
        safety: Safety::HOST,
        needs_operator: true,
        ..reads("capsule.replay", "Goes through a capsule's run again.").with_paths(&["path"])
    };
    vec![
        Tool::acting(
            switched(writes(
                "capsule.export",
                "Packs a run's record into a file.",
            )),
            RECORD,
            &capsules,
            export,
        ),
        Tool::acting(
            switched(
                reads("capsule.verify", "Checks a capsule, and lists its entries.")
                    .with_paths(&["path"]),
            ),
            RECORD,
            &capsules,
            verify,
        ),
        Tool::acting(
            switched(replaying),
            RECORD,
            &capsules,
            async |capsules, call, input| replay::replay(&capsules, call, input).await,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CapsuleExport")]
struct Export {
    run_id: String,
    /// A new `.odinn` file in the workspace's root or the state's `capsules` folder, where it goes
    /// by default.
    output: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ExportedCapsule")]
struct Exported {
    path: PathBuf,
    digest: String,
    manifest: Manifest,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// In the workspace, or in the state's `capsules` folder.
    path: PathBuf,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "VerifiedCapsule")]
struct Verified {
    valid: bool,
    manifest: Manifest,
    entries: Vec<String>,
}

async fn export(
    capsules: Arc<Capsules>,
    call: Call,
    Export { run_id, output }: Export,
) -> Result<Exported> {
    let manifest = Manifest {
        format_version: Default::default(),
        odinn_version: odinn_proto::VERSION.into(),
        run_id,
        created_at: json::word(&Time::now()),
    };
    let entries = gather(&call, &manifest).await?;
    let usual = || {
        capsules.folder.join(format!(
            "{}.{ENDING}",
            odinn_domains::records::new_id("capsule")
        ))
    };
    let (site, name) = capsules.locate(&call, &output.unwrap_or_else(usual))?;
    if name.as_str().contains('/')
        || Path::new(name.as_str())
            .extension()
            .is_none_or(|ending| ending != ENDING)
    {
        return Err(Error::invalid_field(
            "output",
            "expected a name that ends in .odinn, in the workspace's root or the state's capsules folder",
        ));
    }
    call.intent.declare(|_| Box::pin(async { Ok(()) })).await?;
    let writing = site.work(move |folder| {
        folder.refuse_protected(name.as_str())?;
        let packed = archive::pack(entries)?;
        let path = folder.path().join(name.as_str());
        let mut staged =
            tempfile::NamedTempFile::new_in(folder.path()).context("write the capsule")?;
        staged
            .write_all(&packed)
            .and_then(|()| staged.as_file().sync_all())
            .context("write the capsule")?;
        match staged.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::conflict("a capsule never replaces a file")
                    .about(path.display())
                    .hint("Choose another name."))
            }
            placed => placed.context("write the capsule").map(|_| Exported {
                path,
                digest: digest::bare(packed),
                manifest,
            }),
        }
    });
    writing.await
}

/// All of it comes from the record, which is redacted and holds no content.
async fn gather(call: &Call, manifest: &Manifest) -> Result<Entries> {
    let audit = &call.executor.audit;
    let run_id = &manifest.run_id;
    let run = audit.run(run_id).await?;
    let mut policy = json::to_value(&call.settings.get::<Policy>().filled_in());
    call.executor.secrets.redactor().redact_within(&mut policy);
    let mut texts = vec![
        (archive::MANIFEST, json::to_string(manifest)),
        (archive::RUN, json::to_string(&Ledger::retell(&run)?)),
        (
            archive::ENVIRONMENT,
            json!({"platform": odinn_proto::platform(), "commit": odinn_proto::COMMIT}).to_string(),
        ),
        (
            archive::EVENTS,
            audit
                .family_events(run_id)
                .await?
                .into_iter()
                .map(|event| event + "\n")
                .collect(),
        ),
        (
            "policy.json",
            json!({"version": 1, "invariants": policy["invariants"]}).to_string(),
        ),
    ];
    if let Some((contract, results)) = proof::latest(&call.executor.readers, run_id).await? {
        texts.extend([
            ("contract.json", contract),
            ("verification/results.json", results),
        ]);
    }
    Ok(texts
        .into_iter()
        .map(|(name, text)| (name.into(), text.into()))
        .collect())
}

async fn verify(capsules: Arc<Capsules>, call: Call, Named { path }: Named) -> Result<Verified> {
    Ok(capsules.open(&call, path).await?.0)
}

impl Capsules {
    /// The folder beneath which `path` is opened, and the rest of it.
    fn locate(&self, call: &Call, path: &Path) -> Result<(Site, WorkspacePath)> {
        // The folder may be named through a link, but the file is never followed.
        let real = |folder: &Path| odinn_core::state::real_path(&call.site.root.join(folder));
        let path = real(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default());
        let (site, rest) = match path.strip_prefix(&self.folder) {
            Ok(rest) => {
                std::fs::create_dir_all(&self.folder).context("make the capsules folder")?;
                (
                    Site {
                        root: self.folder.clone(),
                        off_limits: Arc::default(),
                        ..call.site.clone()
                    },
                    Some(rest),
                )
            }
            Err(_) => (
                call.site.clone(),
                path.strip_prefix(real(Path::new(""))).ok(),
            ),
        };
        let rest =
            rest.and_then(|rest| WorkspacePath::try_from(rest.to_string_lossy().into_owned()).ok());
        let outside = || {
            Error::invalid("a capsule lies in the workspace, or in the state's capsules folder")
                .hint("Name one there.")
        };
        Ok((site, rest.ok_or_else(outside)?))
    }

    async fn open(&self, call: &Call, path: PathBuf) -> Result<(Verified, Entries)> {
        let (site, name) = self.locate(call, &path)?;
        let reading = site.work(move |folder| {
            let packed = folder
                .start_of(&name, MAX_PACKED_BYTES + 1)?
                .ok_or_else(|| Error::not_found("capsule", &name))?;
            let (manifest, entries) = archive::unpack(&packed)?;
            Ok((
                Verified {
                    valid: true,
                    manifest,
                    entries: entries.keys().cloned().collect(),
                },
                entries,
            ))
        });
        reading.await
    }
}
