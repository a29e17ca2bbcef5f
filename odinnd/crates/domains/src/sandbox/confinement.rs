//! What a container is created with, and the check that the engine kept to it. No I/O.
//!
//! An engine ignores fields that it does not know, and drops a limit that the kernel lacks.

use std::{collections::BTreeSet, path::Path};

use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, HealthConfig, HostConfig, HostConfigLogConfig,
    Mount, MountType,
};

use super::{
    command::{Command, Limits},
    engine::Image,
};

/// Its value is the container's own name, which nobody else can have guessed.
pub const LABEL: &str = "odinn.sandbox";
pub const WORKSPACE: &str = "/workspace";
const NO_PRIVILEGE_GAIN: &str = "no-new-privileges";

/// A folder of the host's, at `target`.
pub fn bind(source: &Path, target: &str, is_writable: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into()),
        target: Some(target.into()),
        read_only: Some(!is_writable),
        ..Mount::default()
    }
}

/// For `process.exec`.
pub fn describe(
    name: &str,
    image: &Image,
    copy: &Path,
    command: &Command,
    limits: &Limits,
) -> ContainerCreateBody {
    ContainerCreateBody {
        entrypoint: Some(vec![command.command.clone()]),
        cmd: Some(command.args.clone()),
        working_dir: Some(if command.cwd.is_root() {
            WORKSPACE.into()
        } else {
            format!("{WORKSPACE}/{}", command.cwd)
        }),
        user: Some("65532:65532".into()),
        // A name without a value unsets the image's variable.
        env: Some(
            image
                .variables
                .iter()
                .filter(|name| *name != "PATH")
                .cloned()
                .collect(),
        ),
        ..confined(
            name,
            image,
            limits,
            "noexec",
            vec![bind(copy, WORKSPACE, false)],
        )
    }
}

/// What every container has. `execution` is `/tmp`'s mount option for it.
pub fn confined(
    name: &str,
    image: &Image,
    limits: &Limits,
    execution: &str,
    mounts: Vec<Mount>,
) -> ContainerCreateBody {
    // The engine refuses a share of more cores than there are.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let host_config = HostConfig {
        memory: Some(limits.memory_bytes as i64),
        memory_swap: Some(limits.memory_bytes as i64),
        nano_cpus: Some((limits.cpu.min(cores as f64) * 1000.0).round() as i64 * 1_000_000),
        pids_limit: Some(limits.pids as i64),
        network_mode: Some("none".into()),
        // Otherwise /dev/shm is a second place to write.
        ipc_mode: Some("none".into()),
        readonly_rootfs: Some(true),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec![NO_PRIVILEGE_GAIN.into()]),
        tmpfs: Some(
            [(
                "/tmp".into(),
                format!(
                    "rw,{execution},nosuid,nodev,mode=1777,size={}",
                    limits.tmpfs_bytes
                ),
            )]
            .into(),
        ),
        mounts: Some(mounts),
        // Otherwise the engine stores the output.
        log_config: Some(HostConfigLogConfig {
            typ: Some("none".into()),
            config: None,
        }),
        ..HostConfig::default()
    };
    ContainerCreateBody {
        image: Some(image.pinned.to_string()),
        hostname: Some("sandbox".into()),
        healthcheck: Some(HealthConfig {
            test: Some(vec!["NONE".into()]),
            ..HealthConfig::default()
        }),
        labels: Some([(LABEL.into(), name.into())].into()),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        host_config: Some(host_config),
        ..ContainerCreateBody::default()
    }
}

/// The same confinement, in the terms in which Podman keeps to it.
pub fn for_podman(mut asked: ContainerCreateBody) -> ContainerCreateBody {
    // To Podman, a bare name means the engine's own value.
    let bare_names = asked
        .env
        .iter_mut()
        .flatten()
        .filter(|name| !name.contains('='));
    bare_names.for_each(|name| name.push('='));
    let host = asked.host_config.get_or_insert_default();
    // It leaves these writable under a read-only root, and may pass over the IPC mode.
    let closed =
        ["/run", "/var/tmp", "/dev/shm"].map(|path| (path.into(), "ro,noexec,size=4096".into()));
    let has_no_ipc = host.ipc_mode.take().is_some();
    let closed = closed
        .into_iter()
        .filter(|(path, _): &(String, _)| has_no_ipc || path != "/dev/shm");
    host.tmpfs.get_or_insert_default().extend(closed);
    // Under SELinux, `Z` lets this container alone use a folder, and `z` lets those that follow it.
    let is_reused = host
        .mounts
        .iter()
        .flatten()
        .any(|mount| mount.read_only == Some(false));
    let label = if is_reused { 'z' } else { 'Z' };
    let spelt_out = |mount: Mount| {
        let access = if mount.read_only == Some(false) {
            "rw"
        } else {
            "ro"
        };
        Some(format!(
            "{}:{}:{access},{label}",
            mount.source?, mount.target?
        ))
    };
    host.binds = Some(
        host.mounts
            .take()
            .into_iter()
            .flatten()
            .filter_map(spelt_out)
            .collect(),
    );
    asked
}

/// The parts of `asked` that the container does not have.
pub fn breaches(asked: &ContainerCreateBody, made: ContainerInspectResponse) -> Vec<&'static str> {
    let want = asked.host_config.clone().unwrap_or_default();
    let host = made.host_config.unwrap_or_default();
    let config = made.config.unwrap_or_default();
    let wanted_tmpfs = want.tmpfs.unwrap_or_default();
    let tmpfs = host.tmpfs.unwrap_or_default();
    let has_tmpfs = |(path, wanted): (&String, &String)| {
        tmpfs.get(path).is_some_and(|given| {
            wanted
                .split(',')
                .all(|option| given.split(',').any(|one| one == option))
        })
    };
    let mounts = made.mounts.unwrap_or_default();
    let mounts = mounts
        .iter()
        .map(|mount| (mount.destination.as_deref().unwrap_or_default(), mount.rw));
    let named = want.mounts.iter().flatten().map(|mount| {
        (
            mount.target.as_deref().unwrap_or_default(),
            mount.read_only.map(|is_read_only| !is_read_only),
        )
    });
    let spelt_out = want.binds.iter().flatten().filter_map(|bind| {
        let (paths, options) = bind.rsplit_once(':')?;
        Some((paths.rsplit_once(':')?.1, Some(options.starts_with("rw"))))
    });
    let wanted_mounts: BTreeSet<_> = named.chain(spelt_out).collect();
    let wanted_command: Vec<&String> = [&asked.entrypoint, &asked.cmd]
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    let command: Vec<&String> = made.path.iter().chain(made.args.iter().flatten()).collect();
    // Podman names a program that has no arguments twice.
    let is_named_twice =
        wanted_command.len() == 1 && command == wanted_command.repeat(2) && is_empty(&config.cmd);
    let checks = [
        (
            "memory",
            (host.memory, host.memory_swap) == (want.memory, want.memory_swap),
        ),
        ("CPU", host.nano_cpus == want.nano_cpus),
        ("PIDs", host.pids_limit == want.pids_limit),
        ("tmpfs", wanted_tmpfs.iter().all(has_tmpfs)),
        (
            "network",
            want.network_mode.is_none() || host.network_mode == want.network_mode,
        ),
        (
            "shared memory",
            want.ipc_mode.is_none() || host.ipc_mode == want.ipc_mode,
        ),
        (
            "read-only root",
            host.readonly_rootfs == want.readonly_rootfs,
        ),
        // Podman spells out what `ALL` stands for.
        (
            "capabilities",
            !is_empty(&host.cap_drop) && is_empty(&host.cap_add) && host.privileged != Some(true),
        ),
        (
            "privilege gain",
            host.security_opt
                .iter()
                .flatten()
                .any(|option| option == NO_PRIVILEGE_GAIN),
        ),
        ("devices", is_empty(&host.devices)),
        (
            "logging",
            host.log_config.and_then(|log| log.typ).as_deref() == Some("none"),
        ),
        (
            "mounts",
            mounts
                .filter(|(at, _)| !wanted_tmpfs.contains_key(*at))
                .collect::<BTreeSet<_>>()
                == wanted_mounts,
        ),
        ("user", config.user == asked.user),
        ("command", command == wanted_command || is_named_twice),
    ];
    checks
        .into_iter()
        .filter_map(|(part, holds)| (!holds).then_some(part))
        .collect()
}

fn is_empty<T>(list: &Option<Vec<T>>) -> bool {
    list.as_ref().is_none_or(Vec::is_empty)
}
