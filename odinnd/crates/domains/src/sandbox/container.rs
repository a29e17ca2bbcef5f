//! One container's life, as calls to the engine.

use std::time::Duration;

use bollard::{
    container::LogOutput,
    errors::Error as EngineError,
    exec::{CreateExecOptions, StartExecResults},
    models::{ContainerCreateBody, ContainerState},
    query_parameters::{AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions},
};
use futures_util::TryStreamExt;
use odinn_core::error::{Error, Result};

use super::{
    command::Captured,
    confinement::{self, LABEL},
    engine::{self, Engine},
};

const EXIT_POLL: Duration = Duration::from_millis(5);

pub struct Container<'a> {
    pub engine: &'a Engine,
    pub name: &'a str,
}

pub type Output =
    std::pin::Pin<Box<dyn futures_util::Stream<Item = Result<LogOutput, EngineError>> + Send>>;

impl Container<'_> {
    /// Creates it, and refuses it unless it is confined exactly as asked.
    pub async fn create(&self, asked: ContainerCreateBody) -> Result<()> {
        let docker = &self.engine.docker;
        let fault = |error| self.engine.fault(&error);
        let asked = if self.engine.is_podman().await {
            confinement::for_podman(asked)
        } else {
            asked
        };
        let options = CreateContainerOptions {
            name: Some(self.name.into()),
            ..Default::default()
        };
        let warnings = docker
            .create_container(Some(options), asked.clone())
            .await
            .map_err(fault)?
            .warnings;
        let breaches = confinement::breaches(
            &asked,
            docker
                .inspect_container(self.name, None)
                .await
                .map_err(fault)?,
        );
        // With network, an engine also warns of trouble with that, which loosens nothing.
        let has_network = asked
            .host_config
            .is_some_and(|host| host.network_mode.is_none());
        if (warnings.is_empty() || has_network) && breaches.is_empty() {
            return Ok(());
        }
        let causes: Vec<&str> = breaches
            .into_iter()
            .chain(warnings.iter().map(String::as_str))
            .collect();
        Err(Error::invalid(format!(
            "the engine cannot enforce every limit ({})",
            causes.join("; ")
        ))
        .hint("Use an engine with cgroup limits for memory, swap, CPU and PIDs."))
    }

    /// Nothing is logged, so this has to come before the start.
    pub async fn attach(&self) -> Result<Output> {
        let options = AttachContainerOptions {
            stream: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let attached = self
            .engine
            .docker
            .attach_container(self.name, Some(options))
            .await;
        Ok(attached.map_err(|error| self.engine.fault(&error))?.output)
    }

    pub async fn start(&self) -> Result<()> {
        self.engine.docker.start_container(self.name, None).await.map_err(|error| match error {
            EngineError::DockerResponseServerError { message, .. } => {
                Error::invalid("the program could not be started").about(message).hint(
                    "Check that the image has it. `command` is one program, and its arguments go in `args`.",
                )
            }
            lost => self.engine.fault(&lost),
        })
    }

    /// The exit code, or `None` as soon as the output has passed `limit`.
    pub async fn follow(
        &self,
        mut output: Output,
        captured: &mut Captured,
        limit: usize,
    ) -> Result<Option<i64>> {
        while let Some(piece) = output
            .try_next()
            .await
            .map_err(|error| self.engine.fault(&error))?
        {
            if !captured.add(
                matches!(piece, LogOutput::StdErr { .. }),
                piece.as_ref(),
                limit,
            ) {
                return Ok(None);
            }
        }
        match self
            .engine
            .docker
            .wait_container(self.name, None)
            .try_next()
            .await
        {
            Ok(Some(exit)) => Ok(Some(exit.status_code)),
            Err(EngineError::DockerContainerWaitError { code, .. }) => Ok(Some(code)),
            Ok(None) => Err(self
                .engine
                .fault(&std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into())),
            Err(error) => Err(self.engine.fault(&error)),
        }
    }

    /// Starts another program in it. Gives its id, and what it prints.
    pub async fn start_beside(&self, program: Vec<String>) -> Result<(String, Output)> {
        let docker = &self.engine.docker;
        let fault = |error| self.engine.fault(&error);
        let options = CreateExecOptions {
            cmd: Some(program),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let id = docker
            .create_exec(self.name, options)
            .await
            .map_err(fault)?
            .id;
        match docker.start_exec(&id, None).await.map_err(fault)? {
            StartExecResults::Attached { output, .. } => Ok((id, output)),
            StartExecResults::Detached => {
                Err(Error::internal("the engine has not attached the command"))
            }
        }
    }

    /// For such a program whose output has ended. The engine may learn of its exit a moment later.
    pub async fn exit_code_of(&self, id: &str) -> Result<i64> {
        loop {
            let state = self
                .engine
                .docker
                .inspect_exec(id)
                .await
                .map_err(|error| self.engine.fault(&error))?;
            match state.exit_code.filter(|_| state.running != Some(true)) {
                Some(code) => return Ok(code),
                None => tokio::time::sleep(EXIT_POLL).await,
            }
        }
    }

    /// Succeeds only once the engine has said that it is gone. Gives its last state, if it was
    /// there. A container that has this name but not our label is somebody else's, and is left
    /// alone.
    pub async fn dismiss(&self) -> Result<Option<ContainerState>> {
        let found = match self.engine.docker.inspect_container(self.name, None).await {
            Err(error) if engine::is_absent(&error) => return Ok(None),
            found => found.map_err(|error| self.engine.fault(&error))?,
        };
        let label = found.config.and_then(|config| config.labels?.remove(LABEL));
        let Some(id) = found.id.filter(|_| label.as_deref() == Some(self.name)) else {
            return Ok(None);
        };
        let options = RemoveContainerOptions {
            force: true,
            v: true,
            ..Default::default()
        };
        match self
            .engine
            .docker
            .remove_container(&id, Some(options))
            .await
        {
            Err(error) if !engine::is_absent(&error) => Err(self.engine.fault(&error)),
            _ => Ok(Some(found.state.unwrap_or_default())),
        }
    }
}
