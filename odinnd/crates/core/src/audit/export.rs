//! A copy of the audit that anyone with the public key can check.
//!
//! The file is the events, one a line, and then one line with a manifest and its Ed25519 signature.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;

use super::{Audit, Event, EventType, rows::Stretch};
use crate::{
    clock::Time,
    error::{Error, Result},
    json, text,
};

const KIND: &str = "odinn-audit-export";

/// Far more than any event holds.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    schema_version: u8,
    kind: String,
    created_at: Time,
    events: i64,
    first_seq: i64,
    pub(super) last_seq: i64,
    /// Of all the lines before the manifest's, each with a line feed.
    sha256: String,
    public_key: String,
}

#[derive(Serialize, Deserialize)]
struct LastLine<'a> {
    #[serde(borrow)]
    manifest: &'a RawValue,
    /// Over the manifest's JSON, exactly as it stands here.
    #[serde(with = "hex")]
    signature: Vec<u8>,
}

#[derive(Serialize)]
pub struct Exported {
    ok: bool,
    path: String,
    #[serde(flatten)]
    manifest: Manifest,
}

#[derive(Serialize)]
pub struct ExportCheck {
    pub valid: bool,
    events: i64,
    failures: Vec<Fault>,
    /// Present if its signature holds.
    manifest: Option<Manifest>,
}

#[derive(Serialize)]
struct Fault {
    reason: &'static str,
}

impl Audit {
    /// Writes every event to a new file. An audit that does not verify is not vouched for.
    pub async fn export(&self, path: PathBuf, actor: &str) -> Result<Exported> {
        let _steady = self.pruning.read().await;
        let (after, end) = self.verified_span().await?;
        let key = SigningKey::from_bytes(&self.private_key().sign("export", &[]));
        let readers = self.readers.clone();
        let target = path.clone();
        let read = move |after| Handle::current().block_on(Stretch::read(&readers, after, end));
        let manifest =
            tokio::task::spawn_blocking(move || write(&target, &key, after, read)).await??;
        self.record(vec![Event::standalone(
            EventType::Exported,
            actor,
            &manifest,
        )])
        .await?;
        Ok(Exported {
            ok: true,
            path: path.to_string_lossy().into(),
            manifest,
        })
    }
}

/// The file appears whole or not at all, and never in place of another.
fn write(
    path: &Path,
    key: &SigningKey,
    after: i64,
    read: impl Fn(i64) -> Result<Option<Stretch>>,
) -> Result<Manifest> {
    let unwritable = |error: std::io::Error| {
        Error::invalid(format!("cannot write {}", path.display()))
            .about(error)
            .hint("Name a new file in a folder that exists.")
    };
    let folder = path.parent().unwrap_or(path);
    let staged = NamedTempFile::new_in(folder).map_err(unwritable)?;
    let mut file = BufWriter::new(staged.as_file());
    let mut digest = Sha256::new();
    let mut last_seq = after;
    while let Some(stretch) = read(last_seq)? {
        for piece in stretch.rows().flatten().flat_map(|row| [row.body, b"\n"]) {
            digest.update(piece);
            file.write_all(piece).map_err(unwritable)?;
        }
        last_seq = stretch.last;
    }
    let manifest = Manifest {
        schema_version: 1,
        kind: KIND.into(),
        created_at: Time::now(),
        events: last_seq - after,
        first_seq: after + 1,
        last_seq,
        sha256: hex::encode(digest.finalize()),
        public_key: hex::encode(key.verifying_key()),
    };
    let signed = serde_json::value::to_raw_value(&manifest).expect("a manifest has string keys");
    let last_line = json::to_string(&LastLine {
        manifest: &signed,
        signature: key.sign(signed.get().as_bytes()).to_bytes().into(),
    });
    writeln!(file, "{last_line}")
        .and_then(|()| file.flush())
        .and_then(|()| staged.as_file().sync_all())
        .map_err(unwritable)?;
    drop(file);
    staged
        .persist_noclobber(path)
        .map_err(|refused| unwritable(refused.error))?;
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .map_err(unwritable)?;
    Ok(manifest)
}

/// Needs no state folder. A copy whose line ends were converted on the way still passes.
pub fn check_export(path: &Path, public_key: &str) -> Result<ExportCheck> {
    let key = <[u8; 32] as hex::FromHex>::from_hex(public_key.trim())
        .ok()
        .and_then(|key| VerifyingKey::from_bytes(&key).ok());
    let key = key.ok_or_else(|| {
        Error::invalid("the public key is not the 64 hex digits that `odinn audit export` prints")
    })?;
    let unreadable = |error| {
        Error::invalid(format!("cannot read {}", path.display()))
            .about(error)
            .hint("Check the path.")
    };
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let mut digest = Sha256::new();
    let mut events = 0;
    let mut last = Vec::new();
    let mut line = Vec::new();
    while file
        .by_ref()
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .map_err(unreadable)?
        > 0
    {
        let text = text::without_bom(&line).trim_ascii();
        if !text.is_empty() {
            if !last.is_empty() {
                digest.update(&last);
                digest.update(b"\n");
                events += 1;
            }
            text.clone_into(&mut last);
        }
        line.clear();
    }
    let manifest = signed_manifest(&last, &key);
    let fault = match &manifest {
        Err(reason) => Some(*reason),
        Ok(manifest) if manifest.events != events => Some("events were added or removed"),
        Ok(manifest) if manifest.sha256 != hex::encode(digest.finalize()) => {
            Some("events were altered or moved")
        }
        Ok(_) => None,
    };
    let failures = Vec::from_iter(fault.map(|reason| Fault { reason }));
    Ok(ExportCheck {
        valid: fault.is_none(),
        events,
        failures,
        manifest: manifest.ok(),
    })
}

fn signed_manifest(line: &[u8], key: &VerifyingKey) -> Result<Manifest, &'static str> {
    let absent = "the file does not end with a manifest: it is cut short, or is no export";
    let LastLine {
        manifest,
        signature,
    } = serde_json::from_slice(line).map_err(|_| absent)?;
    let signed = Signature::from_slice(&signature)
        .and_then(|signature| key.verify_strict(manifest.get().as_bytes(), &signature));
    signed.map_err(|_| "the manifest was altered, or signed with another key")?;
    serde_json::from_str(manifest.get())
        .ok()
        .filter(|manifest: &Manifest| manifest.kind == KIND)
        .ok_or(absent)
}
