//! What a container is created with, and the check that the engine kept to it. No I/O.
//!
//! An engine ignores fields that it does not know, and drops a limit that the kernel lacks.

use std::path::Path;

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
const WORKSPACE: &str = "/workspace";
const NO_PRIVILEGE_GAIN: &str = "no-new-privileges";

pub fn describe(
    name: &str,
    image: &Image,
    copy: &Path,
    command: &Command,
    limits: &Limits,
) -> ContainerCreateBody {
    // The engine refuses a share of more cores than there are.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workspace = Mount {
        typ: Some(MountType::BIND),
        source: Some(copy.to_string_lossy().into()),
        target: Some(WORKSPACE.into()),
        read_only: Some(true),
        ..Mount::default()
    };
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
                    "rw,noexec,nosuid,nodev,mode=1777,size={}",
                    limits.tmpfs_bytes
                ),
            )]
            .into(),
        ),
        mounts: Some(vec![workspace]),
        // Otherwise the engine stores the output.
        log_config: Some(HostConfigLogConfig {
            typ: Some("none".into()),
            config: None,
        }),
        ..HostConfig::default()
    };
    ContainerCreateBody {
        image: Some(image.pinned.to_string()),
        entrypoint: Some(vec![command.command.clone()]),
        cmd: Some(command.args.clone()),
        working_dir: Some(if command.cwd.is_root() {
            WORKSPACE.into()
        } else {
            format!("{WORKSPACE}/{}", command.cwd)
        }),
        user: Some("65532:65532".into()),
        hostname: Some("sandbox".into()),
        // A name without a value unsets the image's variable.
        env: Some(
            image
                .variables
                .iter()
                .filter(|name| *name != "PATH")
                .cloned()
                .collect(),
        ),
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
    asked
        .env
        .iter_mut()
        .flatten()
        .for_each(|name| name.push('='));
    let host = asked.host_config.get_or_insert_default();
    // It leaves these writable under a read-only root, and may pass over the IPC mode.
    let closed =
        ["/run", "/var/tmp", "/dev/shm"].map(|path| (path.into(), "ro,noexec,size=4096".into()));
    host.tmpfs.get_or_insert_default().extend(closed);
    host.ipc_mode = None;
    // `Z` lets this container read the copy under SELinux.
    let sources = host
        .mounts
        .take()
        .into_iter()
        .flatten()
        .filter_map(|mount| mount.source);
    host.binds = Some(
        sources
            .map(|copy| format!("{copy}:{WORKSPACE}:ro,Z"))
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
        ("network", host.network_mode == want.network_mode),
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
                .eq([(WORKSPACE, Some(false))]),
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
