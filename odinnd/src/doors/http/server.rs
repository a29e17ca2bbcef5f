//! Connections: how many there may be, and how slow.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{guard::Guard, peer::Peer};

/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 1024;
const MAX_HEAD_BYTES: usize = 64 << 10;

/// For a request's head, counted from when the connection fell idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);

/// For a client that has stopped reading.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// After an `accept` that failed, as it does while there are no file descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn serve(
    listener: TcpListener,
    guard: Arc<Guard>,
    tasks: TaskTracker,
    stop: CancellationToken,
) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept_all = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let guard = guard.clone();
                    let stop = stop.clone();
                    tasks.spawn(async move { (converse(stream, guard, stop).await, place) });
                }
                Err(error) => {
                    tracing::warn!("a connection was not accepted: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    stop.run_until_cancelled(accept_all).await;
}

/// A connection that breaks is its client's affair, so errors end it in silence.
async fn converse(stream: TcpStream, guard: Arc<Guard>, stop: CancellationToken) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let peer = Arc::new(Peer::new(
        stream.peer_addr().ok()?,
        stream.local_addr().ok()?,
    ));
    let service = hyper::service::service_fn(|request| {
        let guard = guard.clone();
        let peer = peer.clone();
        async move { Ok::<_, Infallible>(guard.answer(&peer, request).await) }
    });
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIMEOUT));
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(Box::pin(stream)), service)
    );
    if let Some(ended) = stop.run_until_cancelled(connection.as_mut()).await {
        return ended.ok();
    }
    connection.as_mut().graceful_shutdown();
    connection.await.ok()
}
