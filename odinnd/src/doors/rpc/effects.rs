//! The `Effects` service: undo, the sandbox and the workbench.

use futures_util::{FutureExt, StreamExt, stream, stream::BoxStream};
use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::sandbox::{Engine, SandboxSection};
use odinn_engine::runs;
use odinn_proto::{self as proto, Empty, ImageProgress, SandboxSetup, effects_server::Effects};
use serde_json::json;
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response, Status};

use super::{
    RpcDoor,
    convert::{self, ACTOR, RpcResult},
};
use crate::admin::{
    reports::{SandboxStatus, WorkbenchStatus},
    settings,
};

#[tonic::async_trait]
impl Effects for RpcDoor {
    type PinImageStream = BoxStream<'static, Result<ImageProgress, Status>>;

    async fn undo(&self, request: Request<proto::UndoRequest>) -> RpcResult {
        self.answer(self.undo_as_asked(request.into_inner())).await
    }

    async fn pin_image(
        &self,
        request: Request<proto::ImageRequest>,
    ) -> RpcResult<Self::PinImageStream> {
        let proto::ImageRequest {
            name,
            pull,
            socket,
            docker_host,
        } = request.into_inner();
        let configured = self
            .services
            .config
            .settings()
            .get::<SandboxSection>()
            .socket()
            .map(String::from);
        let engine = Engine::find(socket.or(configured).or(docker_host).as_deref())
            .map_err(|error| self.refuse(error))?;
        let secrets = self.services.secrets.clone();
        let activity = self.activity.clone();
        let (report, reports) = watch::channel(ImageProgress::default());
        let pinning = async move {
            let tell = move |done, total| {
                activity.notify_one();
                report.send_replace(ImageProgress {
                    done,
                    total,
                    found: None,
                });
            };
            let image = settings::pin_image(&engine, &name, pull.then_some(tell)).await;
            let image = image
                .map_err(|error| convert::status(&error, &secrets))?
                .to_string();
            let found = SandboxSetup {
                socket: engine.socket.to_string_lossy().into(),
                image,
                trial: String::new(),
            };
            Ok(ImageProgress {
                found: Some(found),
                ..ImageProgress::default()
            })
        };
        Ok(Response::new(
            stream::select(
                WatchStream::from_changes(reports).map(Ok),
                pinning.into_stream(),
            )
            .boxed(),
        ))
    }

    async fn enable_sandbox(&self, request: Request<SandboxSetup>) -> RpcResult {
        let SandboxSetup {
            socket,
            image,
            trial,
        } = request.into_inner();
        self.answer(async {
            let image = image
                .try_into()
                .map_err(|reason| Error::invalid_field("image", reason))?;
            settings::enable_sandbox(&self.services, convert::editor(false), socket, image, trial)
                .await
        })
        .await
    }

    async fn enable_workbench(&self, request: Request<proto::WorkbenchSetup>) -> RpcResult {
        // Its caller has shown the `prepare` command, and has asked.
        self.answer(settings::enable_workbench(
            &self.services,
            convert::editor(true),
            request.into_inner(),
        ))
        .await
    }

    async fn workbench_status(&self, request: Request<proto::WorkbenchPlace>) -> RpcResult {
        self.answer(WorkbenchStatus::of(
            &self.services,
            request.get_ref().workspace.as_ref(),
        ))
        .await
    }

    async fn sandbox_status(&self, _: Request<Empty>) -> RpcResult {
        self.answer(SandboxStatus::of(&self.services)).await
    }

    async fn reconcile_sandbox(&self, request: Request<proto::Reconciliation>) -> RpcResult {
        let reconciling = self.services.sandbox.clone().reconcile(
            self.services.audit.clone(),
            ACTOR,
            request.get_ref().forget,
        );
        self.verdict(self.services.executor.detach(reconciling), |report| {
            report.ok
        })
        .await
    }
}

impl RpcDoor {
    async fn undo_as_asked(&self, request: proto::UndoRequest) -> Result<runs::TaskResult> {
        let proto::UndoRequest {
            run,
            last,
            folder,
            is_exact,
            manifest_digest,
        } = request;
        if run.as_ref().is_some_and(|run| run.trim().is_empty()) {
            return Err(Error::invalid("the run's id is blank")
                .hint("Leave it out to undo the last change."));
        }
        let workspace = if is_exact && run.is_none() {
            folder
        } else {
            self.services
                .changes
                .workspace_to_undo_in(run.as_deref(), folder.as_ref())
                .await?
        };
        let input = json::to_object(&json!({
            "runId": run,
            "last": last,
            "apply": manifest_digest.is_some(),
            "manifestDigest": manifest_digest,
        }));
        let caller = convert::caller(workspace).composed();
        let request = runs::Request::new("restore.undo", json::tidy(&input), caller);
        self.services.executor.run(request).await
    }
}
