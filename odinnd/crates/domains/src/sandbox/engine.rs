//! A container engine, reached on its Unix socket.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use bollard::{
    API_DEFAULT_VERSION, Docker, errors::Error as EngineError, models::ImageInspect,
    query_parameters::CreateImageOptions,
};
use futures_util::TryStreamExt;
use odinn_core::error::{Error, Kind, Result};

use super::config::{self, PinnedImage};

/// For the start of any reply.
const PATIENCE_SECONDS: u64 = 25;
/// For a question that a healthy engine answers at once.
const GLANCE: Duration = Duration::from_secs(5);

pub struct Engine {
    pub(super) docker: Docker,
    pub socket: PathBuf,
}

/// An image that is present, and fit to run.
pub struct Image {
    pub pinned: PinnedImage,
    /// The names of the variables that it would set.
    pub(super) variables: Vec<String>,
}

impl Engine {
    /// The engine at `named`, else at `DOCKER_HOST`, else at the first usual socket that exists.
    /// One that is named never gives way to another.
    pub fn find(named: Option<&str>) -> Result<Self> {
        let named = named
            .map(String::from)
            .or(env::var("DOCKER_HOST").ok())
            .filter(|address| !address.is_empty());
        let usual = || {
            usual_sockets()
                .find(|socket| socket.exists())
                .ok_or_else(|| {
                    Error::new(Kind::Remote, "no socket of Docker or Podman was found").hint(
                        "Start one of them, or name its socket with `odinn sandbox setup \
                         --socket`.",
                    )
                })
        };
        Self::at(&named.as_deref().map_or_else(usual, config::socket_path)?)
    }

    pub fn at(socket: &Path) -> Result<Self> {
        let docker = Docker::connect_with_unix(
            &socket.to_string_lossy(),
            PATIENCE_SECONDS,
            API_DEFAULT_VERSION,
        );
        Ok(Self {
            docker: docker.map_err(|error| unreachable(socket, &error))?,
            socket: socket.into(),
        })
    }

    pub fn backend(&self) -> &'static str {
        let real = self.socket.canonicalize().unwrap_or_default();
        if real.to_string_lossy().contains("podman") {
            "podman"
        } else {
            "docker"
        }
    }

    /// By its own word, as its socket may have any name.
    pub(super) async fn is_podman(&self) -> bool {
        let parts = self
            .docker
            .version()
            .await
            .ok()
            .and_then(|version| version.components);
        parts
            .into_iter()
            .flatten()
            .any(|part| part.name.starts_with("Podman"))
    }

    /// The user who, in a container, is the daemon's own on the host.
    pub(super) async fn own_user(&self) -> Result<String> {
        let options = self
            .docker
            .info()
            .await
            .map_err(|error| self.fault(&error))?
            .security_options;
        if options
            .iter()
            .flatten()
            .any(|option| option.contains("rootless"))
        {
            return Ok("0:0".into());
        }
        Ok(format!(
            "{}:{}",
            rustix::process::getuid().as_raw(),
            rustix::process::getgid().as_raw()
        ))
    }

    /// `None` if the engine does not have it.
    pub async fn image(&self, name: &str) -> Result<Option<Image>> {
        if !config::is_image_name(name) {
            return Err(Error::invalid_field(
                "image",
                "expected a name such as debian:13-slim",
            ));
        }
        let inspected = tokio::time::timeout(GLANCE, self.docker.inspect_image(name)).await;
        match inspected.unwrap_or(Err(EngineError::RequestTimeoutError)) {
            Err(error) if is_absent(&error) => Ok(None),
            inspected => Image::of(name, inspected.map_err(|error| self.fault(&error))?).map(Some),
        }
    }

    /// `progress` is told the bytes that have come, and those known to be coming.
    pub async fn pull(&self, name: &str, progress: impl Fn(u64, u64)) -> Result<()> {
        // Without a tag, the engine would pull every one.
        let is_specific = name
            .rsplit('/')
            .next()
            .is_some_and(|last| last.contains(':'));
        let tag = (!is_specific).then(|| "latest".into());
        let options = CreateImageOptions {
            from_image: Some(name.into()),
            tag,
            ..Default::default()
        };
        let mut reports = self.docker.create_image(Some(options), None, None);
        let mut layers = std::collections::HashMap::new();
        while let Some(report) = reports
            .try_next()
            .await
            .map_err(|error| self.fault(&error).within("the pull failed"))?
        {
            if let (Some("Downloading"), Some(detail)) =
                (report.status.as_deref(), report.progress_detail)
            {
                layers.insert(
                    report.id,
                    [detail.current, detail.total].map(|bytes| bytes.unwrap_or(0).unsigned_abs()),
                );
                progress(
                    layers.values().map(|[done, _]| done).sum(),
                    layers.values().map(|[_, total]| total).sum(),
                );
            }
        }
        Ok(())
    }

    /// What the engine refused is [`Kind::Invalid`], and has certainly not happened. Anything else
    /// is [`Kind::Remote`].
    pub(super) fn fault(&self, error: &EngineError) -> Error {
        match error {
            EngineError::DockerResponseServerError { message, .. }
            | EngineError::DockerStreamError { error: message } => {
                Error::invalid("the container engine refused")
                    .about(message)
                    .hint("See `odinn sandbox status`.")
            }
            _ => unreachable(&self.socket, error),
        }
    }
}

impl Image {
    fn of(
        name: &str,
        ImageInspect {
            id,
            repo_digests,
            config,
            os,
            ..
        }: ImageInspect,
    ) -> Result<Self> {
        let unfit = |why| {
            Error::invalid(format!("the image {name} {why}"))
                .hint("Choose another with `odinn sandbox setup`.")
        };
        let config = config.unwrap_or_default();
        if config.volumes.is_some_and(|volumes| !volumes.is_empty()) {
            return Err(unfit("declares volumes, which would be writable"));
        }
        if os.is_some_and(|os| os != "linux") {
            return Err(unfit("is not for Linux"));
        }
        let mut digests = repo_digests
            .into_iter()
            .flatten()
            .chain(id)
            .filter_map(|one| PinnedImage::try_from(one).ok());
        let pinned = match PinnedImage::try_from(name.to_owned()) {
            Ok(asked) => digests
                .any(|one| one.digest() == asked.digest())
                .then_some(asked),
            Err(_) => digests.next(),
        };
        let variables = config
            .env
            .into_iter()
            .flatten()
            .filter_map(|pair| Some(pair.split_once('=')?.0.into()))
            .collect();
        Ok(Self {
            pinned: pinned.ok_or_else(|| unfit("does not have the expected digest"))?,
            variables,
        })
    }
}

pub fn is_absent(error: &EngineError) -> bool {
    matches!(
        error,
        EngineError::DockerResponseServerError {
            status_code: 404,
            ..
        }
    )
}

fn unreachable(socket: &Path, error: &EngineError) -> Error {
    Error::new(
        Kind::Remote,
        format!(
            "the container engine at {} does not answer",
            socket.display()
        ),
    )
    .about(odinn_core::error::root_cause(error))
    .hint(
        "Start it and check that you may use its socket, or name another with `odinn sandbox \
         setup --socket`.",
    )
}

/// Rootless ones first.
fn usual_sockets() -> impl Iterator<Item = PathBuf> {
    let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let runtime = runtime
        .unwrap_or_else(|| format!("/run/user/{}", rustix::process::getuid().as_raw()).into());
    let home = env::home_dir().unwrap_or_default();
    [
        runtime.join("docker.sock"),
        runtime.join("podman/podman.sock"),
        home.join(".docker/run/docker.sock"),
        home.join(".docker/desktop/docker.sock"),
        home.join(".colima/default/docker.sock"),
        "/var/run/docker.sock".into(),
        "/run/podman/podman.sock".into(),
    ]
    .into_iter()
}
