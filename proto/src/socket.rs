use std::{
    io,
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
};

use hyper_util::rt::TokioIo;
use tonic::transport::{Channel, Endpoint};

use crate::{
    StatePaths, assistant_client::AssistantClient, control_client::ControlClient,
    ecosystem_client::EcosystemClient, effects_client::EffectsClient,
    modules_client::ModulesClient, work_client::WorkClient,
};

pub(crate) const FILE_NAME: &str = "control.sock";

/// `sun_path` holds 104 bytes on macOS and 108 on Linux.
const MAX_ADDRESS_BYTES: usize = 100;

pub type Client = ControlClient<Channel>;

/// A connection to a daemon.
#[derive(Clone)]
pub struct Connection(Channel);

impl Connection {
    pub fn control(self) -> Client {
        ControlClient::new(self.0).max_decoding_message_size(usize::MAX)
    }

    pub fn assistant(self) -> AssistantClient<Channel> {
        AssistantClient::new(self.0).max_decoding_message_size(usize::MAX)
    }

    pub fn effects(self) -> EffectsClient<Channel> {
        EffectsClient::new(self.0).max_decoding_message_size(usize::MAX)
    }

    pub fn modules(self) -> ModulesClient<Channel> {
        ModulesClient::new(self.0).max_decoding_message_size(usize::MAX)
    }

    pub fn ecosystem(self) -> EcosystemClient<Channel> {
        EcosystemClient::new(self.0).max_decoding_message_size(usize::MAX)
    }

    pub fn work(self) -> WorkClient<Channel> {
        WorkClient::new(self.0).max_decoding_message_size(usize::MAX)
    }
}

/// Binds the control socket. The caller holds the state lock, so a socket left there is stale.
pub fn listen(state: &StatePaths) -> io::Result<UnixListener> {
    match std::fs::remove_file(state.socket()) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => with_short_address(state, |address| UnixListener::bind(address)),
    }
}

/// Connects to the daemon that serves `state`, or gives `None` if none does.
pub async fn connect(state: &StatePaths) -> io::Result<Option<Connection>> {
    use io::ErrorKind::{ConnectionRefused, NotFound};
    let stream = match with_short_address(state, |address| UnixStream::connect(address)) {
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => return Ok(None),
        connected => connected?,
    };
    stream.set_nonblocking(true)?;
    let mut stream = Some(TokioIo::new(tokio::net::UnixStream::from_std(stream)?));
    let once = tower::service_fn(move |_| {
        std::future::ready(
            stream
                .take()
                .ok_or_else(|| io::Error::from(io::ErrorKind::NotConnected)),
        )
    });
    // The handshake fails only when the daemon went away just after accepting.
    let channel = Endpoint::from_static("http://odinnd")
        .connect_with_connector(once)
        .await
        .ok();
    Ok(channel.map(Connection))
}

/// Reaches a socket with too long a path through a link that lasts only for the call.
fn with_short_address<T>(
    state: &StatePaths,
    call: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let address = state.socket();
    if address.as_os_str().len() <= MAX_ADDRESS_BYTES {
        return call(&address);
    }
    // Not `TMPDIR`, which may be just as long.
    let link = tempfile::Builder::new()
        .prefix("odinn-")
        .make_in("/tmp", |link| {
            std::os::unix::fs::symlink(state.root(), link)
        })?;
    call(&link.path().join(FILE_NAME))
}
