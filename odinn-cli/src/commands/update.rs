//! Installing, updating and removing Odinn itself.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use odinn_proto::chore::{Chore, ReleaseSource, Uninstalled, Updated};

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input, output,
    service::Service,
};

#[derive(Args)]
pub struct Prefix {
    /// The folder of installed versions [default: the one that this program is in, else
    /// ~/.local/share/odinn]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    release: Release,
    #[command(subcommand)]
    check: Option<Check>,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Check {
    /// Say whether there is a newer release, and what it would mean for the state
    Check(Release),
}

#[derive(Args)]
pub struct Release {
    /// A path, a file: URL or an https: URL [default: update.manifestUrl in the configuration]
    #[arg(long, value_name = "PLACE")]
    manifest: Option<String>,
    /// The archive [default: beside the manifest]
    #[arg(long, value_name = "PLACE")]
    artifact: Option<String>,
    /// The list of checksums [default: SHA256SUMS.txt beside the manifest]
    #[arg(long, value_name = "PLACE")]
    checksums: Option<String>,
    #[command(flatten)]
    prefix: Prefix,
}

#[derive(Args)]
pub struct Uninstall {
    /// Also erase the state folder; its backups stay
    #[arg(long)]
    remove_state: bool,
    /// Accept that the state is erased
    #[arg(long, visible_alias = "force")]
    confirm: bool,
    #[command(flatten)]
    prefix: Prefix,
}

impl Prefix {
    fn path(&self, daemon: &Daemon) -> Result<Option<PathBuf>> {
        let prefix = self
            .prefix
            .clone()
            .or(daemon.prefix()?)
            .or_else(odinn_proto::default_prefix);
        Ok(prefix
            .as_deref()
            .map(input::absolute)
            .transpose()?
            .map(Into::into))
    }

    pub fn roll_back(self, daemon: &Daemon) -> Result {
        daemon.print_chore(&Chore::Rollback {
            prefix: self.path(daemon)?,
        })
    }
}

impl Release {
    fn source(&self) -> Result<ReleaseSource> {
        let place = |named: &Option<String>| named.as_deref().map(url_or_absolute).transpose();
        Ok(ReleaseSource {
            manifest: place(&self.manifest)?,
            artifact: place(&self.artifact)?,
            checksums: place(&self.checksums)?,
        })
    }

    /// With the flags of `other` where this has none.
    fn or(self, other: Self) -> Self {
        Self {
            manifest: self.manifest.or(other.manifest),
            artifact: self.artifact.or(other.artifact),
            checksums: self.checksums.or(other.checksums),
            prefix: Prefix {
                prefix: self.prefix.prefix.or(other.prefix.prefix),
            },
        }
    }

    pub fn install(self, daemon: &Daemon, may_be_first: bool) -> Result {
        let report: Updated = daemon.chore(&Chore::Update {
            prefix: self.prefix.path(daemon)?,
            source: self.source()?,
            installs: may_be_first,
        })?;
        if daemon.prefix()?.is_none() {
            let launchers = report.launchers.display();
            output::notices(&[format!("it is in {launchers}; put that first on your PATH")]);
        }
        output::print(&report)
    }
}

fn url_or_absolute(place: &str) -> Result<String> {
    if place.contains("://") || place.starts_with("file:") {
        Ok(place.into())
    } else {
        input::absolute(Path::new(place))
    }
}

impl Update {
    pub fn run(self, daemon: &Daemon) -> Result {
        let Some(Check::Check(after_check)) = self.check else {
            return self.release.install(daemon, false);
        };
        // The flags may stand on either side of `check`.
        let release = after_check.or(self.release);
        daemon.print_chore(&Chore::CheckUpdate {
            prefix: release.prefix.path(daemon)?,
            source: release.source()?,
        })
    }
}

impl Uninstall {
    pub fn run(self, daemon: &Daemon) -> Result {
        if self.remove_state && !self.confirm {
            return Err(Failure::new(
                "nothing was removed, as erasing the state cannot be undone",
                "Add --confirm.",
            ));
        }
        let prefix = self.prefix.path(daemon)?;
        let program = prefix
            .as_ref()
            .and_then(|prefix| prefix.canonicalize().ok())
            .map(|prefix| prefix.join("bin/odinnd"));
        let mut services = program.map_or_else(Vec::new, |program| {
            Service::running(&program, &daemon.state)
        });
        services.extend(Service::installed(&daemon.state).filter(|_| self.remove_state));
        let mut report: Uninstalled = daemon.chore(&Chore::Uninstall {
            prefix,
            remove_state: self.remove_state,
        })?;
        for service in services.iter().filter(|service| service.file.exists()) {
            service.remove()?;
            report.removed.push(service.file.clone());
        }
        output::print(&report)
    }
}
