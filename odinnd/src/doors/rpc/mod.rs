//! The control socket: gRPC for the operator's own commands. It decodes, calls one service and
//! encodes.

mod accounts;
mod assistant;
mod control;
mod convert;
mod ecosystem;
mod effects;
mod memory;
mod modules;
mod work;

use std::sync::Arc;

use futures_util::{StreamExt, future};
use odinn_core::error::{Context, Result};
use odinn_proto::{
    MAX_REQUEST_BYTES,
    assistant_server::{self, AssistantServer},
    control_server::ControlServer,
    ecosystem_server::{self, EcosystemServer},
    effects_server::{self, EffectsServer},
    modules_server::{self, ModulesServer},
    work_server::{self, WorkServer},
};
use tokio::{
    net::{UnixListener, UnixStream},
    sync::Notify,
};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{body::Body, transport::Server};
use tower::Service;

use crate::{doors::http::Gateway, services::Services};

/// Room for the fields that travel beside the largest input.
const MAX_MESSAGE_BYTES: usize = MAX_REQUEST_BYTES + (1 << 20);

pub struct RpcDoor {
    pub services: Arc<Services>,
    pub gateway: Arc<Gateway>,

    /// Told of every call.
    pub activity: Arc<Notify>,
    pub started_on_demand: bool,
}

impl RpcDoor {
    /// Binds the socket. The task serves until `stop`.
    pub fn listen(self) -> Result<impl Future<Output = ()> + Send> {
        let bind = || {
            let listener = odinn_proto::listen(self.services.state.paths())?;
            listener.set_nonblocking(true)?;
            UnixListener::from_std(listener)
        };
        let connections = UnixListenerStream::new(bind().context("open the control socket")?)
            .filter(|accepted| future::ready(accepted.as_ref().map_or(true, is_own_user)));
        let stop = self.services.stop.clone().cancelled_owned();
        let activity = self.activity.clone();
        let door = Arc::new(self);
        let control =
            ControlServer::from_arc(door.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let effects = EffectsServer::from_arc(door.clone());
        let assistant =
            AssistantServer::from_arc(door.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let modules =
            ModulesServer::from_arc(door.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let ecosystem =
            EcosystemServer::from_arc(door.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let work = WorkServer::from_arc(door).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let control = tower::service_fn(move |request: tonic::codegen::http::Request<Body>| {
            activity.notify_one();
            match request.uri().path().split('/').nth(1) {
                Some(work_server::SERVICE_NAME) => work.clone().call(request),
                Some(effects_server::SERVICE_NAME) => effects.clone().call(request),
                Some(assistant_server::SERVICE_NAME) => assistant.clone().call(request),
                Some(modules_server::SERVICE_NAME) => modules.clone().call(request),
                Some(ecosystem_server::SERVICE_NAME) => ecosystem.clone().call(request),
                _ => control.clone().call(request),
            }
        });
        Ok(async move {
            if let Err(error) = Server::builder()
                .serve_with_incoming_shutdown(control, connections, stop)
                .await
            {
                tracing::error!("the control socket failed: {error}");
            }
        })
    }
}

fn is_own_user(stream: &UnixStream) -> bool {
    stream
        .peer_cred()
        .is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}
