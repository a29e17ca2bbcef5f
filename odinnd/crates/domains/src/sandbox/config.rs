//! The `sandbox` section. An unknown key in it is an error, so a misspelt limit cannot vanish.

use std::{fmt, path::PathBuf};

use odinn_core::{
    config::Section,
    digest,
    error::{Error, Result},
    json::Bounded,
};
use serde::{Deserialize, Serialize, de::IgnoredAny};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSection {
    pub(super) backend: Backend,
    pub(super) process: Process,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backend {
    /// A path, or a `unix://` URL.
    pub socket: Option<String>,
    #[serde(rename = "enginePaths")]
    _engine_paths: IgnoredAny,
    #[serde(rename = "mode")]
    _mode: IgnoredAny,
    #[serde(rename = "preference")]
    _preference: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    pub enabled: Option<bool>,
    pub image: Option<PinnedImage>,
    pub limits: Ceilings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ceilings {
    pub timeout_ms: Bounded<100, 3_600_000, 120_000>,
    pub cpu: Option<f64>,
    pub memory_bytes: Bounded<{ 64 << 20 }, { 1 << 40 }, { 2 << 30 }>,
    pub pids: Bounded<16, 4096, 256>,
    pub tmpfs_bytes: Bounded<{ 1 << 20 }, { 64 << 30 }, { 512 << 20 }>,
    pub output_bytes: Bounded<1024, { 100 << 20 }, 1_000_000>,
}

impl Section for SandboxSection {
    const KEY: &str = "sandbox";

    fn check(&self) -> Result<()> {
        if self
            .process
            .limits
            .cpu
            .is_some_and(|cpu| !(0.1..=64.0).contains(&cpu))
        {
            return Err(Error::invalid_field(
                "sandbox.process.limits.cpu",
                "expected a number from 0.1 to 64",
            ));
        }
        let socket = self.backend.socket.as_deref().map(socket_path).transpose();
        socket
            .map(drop)
            .map_err(|error| Error::invalid_field("sandbox.backend.socket", error))
    }
}

impl SandboxSection {
    pub fn image(&self) -> Option<&PinnedImage> {
        self.process.image.as_ref()
    }

    pub fn socket(&self) -> Option<&str> {
        self.backend.socket.as_deref()
    }
}

/// Reads an engine's address as `DOCKER_HOST` gives it, or as a bare path.
pub fn socket_path(address: &str) -> Result<PathBuf> {
    let path = PathBuf::from(address.strip_prefix("unix://").unwrap_or(address));
    if !path.is_absolute() {
        return Err(Error::invalid(
            "the engine's address is not the absolute path of a Unix socket",
        )
        .about(address)
        .hint("Name one with `odinn sandbox setup --socket`."));
    }
    Ok(path)
}

/// An image named by its digest, so that no pull can change what it is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PinnedImage(String);

impl PinnedImage {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `sha256:` and 64 hex digits.
    pub fn digest(&self) -> &str {
        self.0
            .split_once('@')
            .map_or(&self.0, |(_name, digest)| digest)
    }
}

impl TryFrom<String> for PinnedImage {
    type Error = &'static str;

    fn try_from(image: String) -> Result<Self, Self::Error> {
        let image = Self(image);
        let is_pinned = is_image_name(&image.0)
            && image
                .digest()
                .strip_prefix("sha256:")
                .is_some_and(digest::is_bare);
        is_pinned
            .then_some(image)
            .ok_or("expected name@sha256:<64 hex digits>, or sha256:<64 hex digits>")
    }
}

/// A name goes into the path of a request to the engine, where it must stay a name.
pub fn is_image_name(name: &str) -> bool {
    odinn_core::text::is_name(name, "._-/:@", 1..=512) && !name.contains("..")
}

impl fmt::Display for PinnedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
