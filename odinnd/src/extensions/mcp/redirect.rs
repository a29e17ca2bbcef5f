//! The port on loopback that a browser comes back to, once, after a sign-in.

use futures_util::StreamExt;
use odinn_core::error::{Context, Result};
use reqwest::Url;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_stream::wrappers::TcpListenerStream;

const MAX_HEAD_BYTES: u64 = 64 << 10;
/// A browser opens connections that it never uses.
const MAX_CONNECTIONS: usize = 32;

pub struct Redirect {
    listener: TcpListener,
    pub address: Url,
}

/// The browser, which waits to be told how it went.
pub struct Visitor {
    stream: TcpStream,
    pub url: Url,
}

impl Redirect {
    /// 0 is any free port.
    pub async fn listen(port: u16) -> Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port))
            .await
            .context("listen for the browser")?;
        let local = listener.local_addr().context("listen for the browser")?;
        let address =
            Url::parse(&format!("http://{local}/callback")).expect("a socket's address is a host");
        Ok(Self { listener, address })
    }

    /// The first request that has the `state` of `page`. Any other gets no answer.
    pub async fn visitor(self, page: &Url) -> Option<Visitor> {
        let state_of = |url: &Url| {
            url.query_pairs()
                .find(|(name, _)| name == "state")
                .map(|(_, state)| state.into_owned())
        };
        let address = &self.address;
        let mut visitors = TcpListenerStream::new(self.listener)
            .map(|stream| async { Visitor::read(stream.ok()?, address).await })
            .buffer_unordered(MAX_CONNECTIONS);
        loop {
            let visitor = visitors.next().await?;
            if let Some(visitor) =
                visitor.filter(|visitor| state_of(&visitor.url) == state_of(page))
            {
                return Some(visitor);
            }
        }
    }
}

impl Visitor {
    async fn read(mut stream: TcpStream, address: &Url) -> Option<Self> {
        let mut head = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).lines();
        let request = head.next_line().await.ok()??;
        while !head.next_line().await.ok()??.is_empty() {}
        let url = address.join(request.split(' ').nth(1)?).ok()?;
        Some(Self { stream, url })
    }

    pub async fn tell(mut self, words: &str) {
        let reply = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: text/plain; charset=utf-8\r\n\
             x-content-type-options: nosniff\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{words}",
            words.len()
        );
        self.stream.write_all(reply.as_bytes()).await.ok();
    }
}
