//! Installing, updating and removing Odinn itself.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::failure::{Failure, Result};
use crate::service::Service;
use crate::{input, output};

#[derive(Args)]
pub struct Prefix {
    /// The folder of installed versions [default: the one that this program is in, else ~/.local/share/odinn]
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
    fn path(&self, daemon: &Daemon) -> Result<Option<String>> {
        self.prefix
            .clone()
            .or(daemon.prefix()?)
            .or_else(odinn_proto::default_prefix)
            .as_deref()
            .map(input::absolute)
            .transpose()
    }

    pub fn roll_back(self, daemon: &Daemon) -> Result {
        daemon.print_chore(json!({"chore": "rollback", "prefix": self.path(daemon)?}))
    }
}

impl Release {
    fn chore(self, daemon: &Daemon, name: &str, installs: bool) -> Result<Value> {
        let place = |named: Option<String>| {
            named
                .map(|named| {
                    if named.contains("://") || named.starts_with("file:") {
                        Ok(named)
                    } else {
                        input::absolute(Path::new(&named))
                    }
                })
                .transpose()
        };
        let source = json!({"manifest": place(self.manifest)?, "artifact": place(self.artifact)?, "checksums": place(self.checksums)?});
        Ok(
            json!({"chore": name, "prefix": self.prefix.path(daemon)?, "source": source, "installs": installs}),
        )
    }

    pub fn install(self, daemon: &Daemon, may_be_first: bool) -> Result {
        let (report, _) = daemon.chore(self.chore(daemon, "update", may_be_first)?)?;
        if daemon.prefix()?.is_none() {
            output::notices(&[format!(
                "it is in {}; put that first on your PATH",
                output::text(&report["launchers"])
            )]);
        }
        output::json(report.to_string().as_bytes())
    }
}

impl Update {
    pub fn run(self, daemon: &Daemon) -> Result {
        daemon.print_chore(match self.check {
            Some(Check::Check(release)) => {
                // The flags may stand on either side of `check`.
                let Release {
                    manifest,
                    artifact,
                    checksums,
                    prefix,
                } = self.release;
                let prefix = Prefix {
                    prefix: release.prefix.prefix.or(prefix.prefix),
                };
                let (manifest, artifact) =
                    (release.manifest.or(manifest), release.artifact.or(artifact));
                Release {
                    manifest,
                    artifact,
                    checksums,
                    prefix,
                }
                .chore(daemon, "checkUpdate", false)?
            }
            None => return self.release.install(daemon, false),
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
            .and_then(|prefix| Path::new(prefix).canonicalize().ok())
            .map(|prefix| prefix.join("bin/odinnd"));
        let mut services = program.map_or_else(Vec::new, |program| {
            Service::running(&program, &daemon.state)
        });
        services.extend(Service::installed(&daemon.state).filter(|_| self.remove_state));
        let (mut report, _) = daemon.chore(
            json!({"chore": "uninstall", "prefix": prefix, "removeState": self.remove_state}),
        )?;
        for service in services.iter().filter(|service| service.file.exists()) {
            service.remove()?;
            report["removed"]
                .as_array_mut()
                .into_iter()
                .for_each(|removed| removed.push(json!(service.file)));
        }
        output::json(report.to_string().as_bytes())
    }
}
