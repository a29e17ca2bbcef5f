//! A published release: its manifest, and getting its archive verified.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use ed25519_dalek::{Signature, VerifyingKey};
use odinn_core::{
    config::{self, Section},
    digest,
    error::{Context, Error, Result},
    net::{FetchRules, Network, NetworkSection, Outbound, Private},
    secrets::Secrets,
    state::StateDir,
    text,
};
use odinn_proto::chore::ReleaseSource;
use reqwest::Url;
use semver::Version;
use serde::Deserialize;

use super::{formats::Versions, progress, staging::Digesting};

const MAX_METADATA_BYTES: u64 = 2 << 20;
const MAX_ARCHIVE_BYTES: u64 = 1 << 30;
const DEADLINE: Duration = Duration::from_secs(3600);
const PROGRESS_BYTES: u64 = 5_000_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UpdateSection {
    manifest_url: Option<String>,
    /// Ed25519, as 64 hex digits.
    public_key: Option<String>,
}

impl Section for UpdateSection {
    const KEY: &str = "update";

    fn check(&self) -> Result<()> {
        self.key().map(drop)
    }
}

impl UpdateSection {
    fn key(&self) -> Result<Option<VerifyingKey>> {
        let read = |digits: &String| {
            let key = hex::decode(digits.trim())
                .ok()
                .and_then(|bytes| VerifyingKey::try_from(bytes.as_slice()).ok());
            key.ok_or_else(|| {
                Error::invalid_field(
                    "update.publicKey",
                    "expected an Ed25519 key as 64 hex digits",
                )
            })
        };
        self.public_key.as_ref().map(read).transpose()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    name: String,
    pub version: Version,
    pub commit: String,
    artifacts: Vec<String>,
    archive_sha256: BTreeMap<String, String>,
    pub state_schemas: Option<Versions>,
    pub minimum_application_version_for_target_state: Option<Version>,
}

pub struct Release {
    pub manifest: Manifest,
    pub location: Location,
    pub channel: &'static str,
    /// The name of the archive for this machine.
    pub artifact: String,
    archive: Location,
    checksums: Location,
    outbound: Outbound,
}

#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Https(Url),
}

impl Release {
    pub async fn find(state: &StateDir, source: ReleaseSource) -> Result<Self> {
        // A file that cannot be read may hold a key, so it must not pass for one without.
        let document = config::document_at(&state.config())?;
        let settings: UpdateSection = config::section_in(&document)?;
        let outbound = outbound_for(state, config::section_in(&document)?);
        let nowhere = || {
            Error::invalid("no source of releases is known")
                .hint("Give --manifest, or set update.manifestUrl.")
        };
        let location = Location::parse(
            source
                .manifest
                .as_ref()
                .or(settings.manifest_url.as_ref())
                .ok_or_else(nowhere)?,
        )?;
        let content = location.metadata(&outbound).await?;
        if let Some(key) = settings.key()? {
            let signature = location
                .beside(&format!("{}.sig", location.name()))?
                .metadata(&outbound)
                .await
                .map_err(|error| error.within("update.publicKey asks for a signature"))?;
            let verified = Signature::from_slice(&signature)
                .and_then(|signature| key.verify_strict(&content, &signature));
            verified.map_err(|_| untrusted("the manifest was not signed with update.publicKey"))?;
        }
        let invalid = |cause: String| {
            Error::invalid(format!("{location} is not a manifest of Odinn"))
                .about(cause)
                .hint("Name a release's manifest.json.")
        };
        let manifest: Manifest = serde_json::from_slice(text::without_bom(&content))
            .map_err(|error| invalid(error.to_string()))?;
        let artifact = manifest
            .artifact()
            .map_err(|cause| invalid(cause.into()))?
            .to_owned();
        let place = |named: Option<String>, usual: &str| {
            named.map_or_else(|| location.beside(usual), |named| Location::parse(&named))
        };
        Ok(Self {
            channel: if source.manifest.is_some() {
                "local"
            } else if manifest.version.pre.is_empty() {
                "stable"
            } else {
                "prerelease"
            },
            archive: place(source.artifact, &artifact)?,
            checksums: place(source.checksums, "SHA256SUMS.txt")?,
            outbound,
            manifest,
            location,
            artifact,
        })
    }

    /// Known only of a local archive.
    pub fn download_size(&self) -> Option<u64> {
        let Location::File(path) = &self.archive else {
            return None;
        };
        path.metadata().ok().map(|file| file.len())
    }

    /// Gives the archive's digest.
    pub async fn download(&self, to: &Path) -> Result<String> {
        let list = String::from_utf8_lossy(text::without_bom(
            &self.checksums.metadata(&self.outbound).await?,
        ))
        .into_owned();
        let mut lines = list
            .lines()
            .filter_map(|line| line.trim().split_once(char::is_whitespace));
        let listed = lines.find(|(_, name)| {
            name.trim_start_matches([' ', '*']).trim_start_matches("./") == self.artifact
        });
        let (listed, _) = listed.ok_or_else(|| {
            untrusted(&format!(
                "{} does not list {}",
                self.checksums, self.artifact
            ))
        })?;

        progress(format_args!("Fetching {}", self.artifact));
        let mut copy = Digesting::new(File::create_new(to).context("store the archive")?);
        self.archive
            .copy(&self.outbound, &mut copy, MAX_ARCHIVE_BYTES, "1 GiB")
            .await?;
        let (_, digest) = copy.finish(io::empty()).context("store the archive")?;
        for (expected, source) in [
            (listed, "its list of checksums"),
            (
                &self.manifest.archive_sha256[&self.artifact],
                "its manifest",
            ),
        ] {
            if !digest.eq_ignore_ascii_case(expected) {
                return Err(untrusted(&format!(
                    "the archive's checksum differs from the one in {source}"
                )));
            }
        }
        Ok(digest)
    }
}

/// This runs without a daemon, whose way out it would otherwise share.
fn outbound_for(state: &StateDir, section: NetworkSection) -> Outbound {
    let outbound = Outbound::system();
    let state = state.clone();
    outbound.follow(move || {
        Network::new(section.clone(), |variable| {
            Secrets::open(&state).ok()?.value(variable)
        })
    });
    outbound
}

pub fn untrusted(cause: &str) -> Error {
    Error::invalid(format!("nothing was changed, as {cause}"))
        .hint("Get the release again, from a source that you trust.")
}

impl Manifest {
    pub fn artifact(&self) -> Result<&str, &'static str> {
        if self.name != "odinn" || self.commit.len() != 40 || hex::decode(&self.commit).is_err() {
            return Err("its name is not odinn, or its commit is not 40 hex digits");
        }
        let suitable = [format!("-{}", odinn_proto::platform()), String::new()]
            .map(|platform| format!("odinn-v{}{platform}.tar.gz", self.version));
        let artifact = suitable
            .iter()
            .find_map(|name| self.artifacts.iter().find(|listed| *listed == name));
        let artifact = artifact.ok_or("it lists no archive for this machine")?;
        let has_checksum = self
            .archive_sha256
            .get(artifact)
            .is_some_and(|digest| digest::is_bare(&digest.to_lowercase()));
        if has_checksum {
            Ok(artifact)
        } else {
            Err("it gives no checksum for its archive")
        }
    }
}

impl Location {
    fn parse(named: &str) -> Result<Self> {
        let location = match Url::parse(named) {
            Ok(url) if url.scheme() == "https" => Some(Self::Https(url)),
            Ok(url) if url.scheme() == "file" => url.to_file_path().ok().map(Self::File),
            _ => named.starts_with('/').then(|| Self::File(named.into())),
        };
        location.ok_or_else(|| {
            Error::invalid("a release comes from a path, a file: URL or an https: URL")
                .hint("Plain HTTP is not accepted.")
        })
    }

    fn name(&self) -> String {
        self.to_string()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .into()
    }

    fn beside(&self, name: &str) -> Result<Self> {
        match self {
            Self::File(path) => Ok(Self::File(path.with_file_name(name))),
            Self::Https(url) => url
                .join(name)
                .map(Self::Https)
                .context("find a file beside the manifest"),
        }
    }

    async fn metadata(&self, outbound: &Outbound) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.copy(outbound, &mut content, MAX_METADATA_BYTES, "2 MiB")
            .await
            .map(|()| content)
    }

    async fn copy(
        &self,
        outbound: &Outbound,
        to: &mut impl Write,
        max_bytes: u64,
        limit: &str,
    ) -> Result<()> {
        let unreadable = |cause: String| {
            Error::invalid(format!("cannot read {self}"))
                .about(cause)
                .hint("Check where the release is.")
        };
        match self {
            Self::File(path) => match path
                .metadata()
                .map_err(|error| unreadable(error.to_string()))?
            {
                file if !file.is_file() => Err(unreadable("it is not a file".into())),
                file if file.len() > max_bytes => {
                    Err(unreadable(format!("it is larger than {limit}")))
                }
                _ => File::open(path)
                    .and_then(|file| io::copy(&mut file.take(max_bytes), to))
                    .map(drop)
                    .map_err(|error| unreadable(error.to_string())),
            },
            Self::Https(url) => {
                // The operator named the host, so it may be on their own network.
                let private = Private::Host(url.host_str().unwrap_or_default());
                let rules = FetchRules {
                    redirects: 5,
                    private,
                    max_bytes,
                    ..FetchRules::default()
                };
                let mut total = 0;
                let keep = |piece: &[u8]| {
                    let before = total / PROGRESS_BYTES;
                    total += piece.len() as u64;
                    if total / PROGRESS_BYTES > before {
                        progress(format_args!("{} MB", total / 1_000_000));
                    }
                    to.write_all(piece).context("store the download")
                };
                outbound
                    .within(DEADLINE, outbound.download(url.as_str(), &rules, keep))
                    .await
                    .map_err(|error| error.within(self))
            }
        }
    }
}

/// A URL is shown without its query, which may hold a credential.
impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Https(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}
