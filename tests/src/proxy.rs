//! A real proxy on loopback, and a server behind it whose certificate no system trusts.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use tempfile::TempDir;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

/// tinyproxy. Whatever host it is asked for, it looks up no name and reaches one address alone.
pub struct Proxy {
    pub address: SocketAddr,
    tunnels: Arc<Mutex<Vec<String>>>,
    process: Child,
    _folder: TempDir,
}

/// Ends TLS for one name, and passes on what is inside.
pub struct TlsFront {
    pub address: SocketAddr,
    pub authority_pem: String,
}

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let address = listener.local_addr().expect("its address");
    (listener, address)
}

impl Proxy {
    /// `login` is the user and the password that it demands.
    pub fn to(server: SocketAddr, login: Option<(&str, &str)>) -> Self {
        let tunnels = Arc::default();
        let upstream = tunnel_to(server, Arc::clone(&tunnels));
        let (_, address) = listen();
        let login = login
            .map(|(user, password)| format!("BasicAuth {user} {password}\n"))
            .unwrap_or_default();
        let folder = TempDir::new().expect("a temporary folder");
        let config = folder.path().join("tinyproxy.conf");
        let settings = format!(
            "Listen 127.0.0.1\nPort {}\nMaxClients 20\nTimeout 60\nUpstream http {upstream}\n{login}",
            address.port()
        );
        std::fs::write(&config, settings).expect("write the settings");
        let mut command = Command::new("tinyproxy");
        command
            .arg("-d")
            .arg("-c")
            .arg(config)
            .stdout(Stdio::null());
        let mut process = command.spawn().expect("tinyproxy is installed");
        crate::wait_for("the proxy to listen", || {
            assert!(matches!(process.try_wait(), Ok(None)), "the proxy ended");
            TcpStream::connect(address).ok()
        });
        Self {
            address,
            tunnels,
            process,
            _folder: folder,
        }
    }

    /// Each `host:port` that it was asked for since last time.
    pub fn take_tunnels(&self) -> Vec<String> {
        std::mem::take(&mut self.tunnels.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// What tinyproxy takes for the next proxy on the way. It answers every `CONNECT` with a way to
/// `server`.
fn tunnel_to(server: SocketAddr, tunnels: Arc<Mutex<Vec<String>>>) -> SocketAddr {
    let (listener, address) = listen();
    let connect = move |mut client: TcpStream| -> std::io::Result<()> {
        let head: Vec<_> = BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let target = head
            .first()
            .and_then(|line| line.split(' ').nth(1))
            .unwrap_or_default();
        tunnels
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(target.into());
        let server = TcpStream::connect(server)?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            std::thread::spawn(move || {
                std::io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Write))
            });
        }
        Ok(())
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|client| drop(connect(client)))
    });
    address
}

impl TlsFront {
    pub fn to(server: SocketAddr, name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([name.into()]).expect("make a certificate");
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config
                    .with_no_client_auth()
                    .with_single_cert(vec![made.cert.der().clone()], key.into())
            });
        let acceptor = TlsAcceptor::from(Arc::new(config.expect("the certificate is usable")));
        let (listener, address) = listen();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_io()
                .build()?;
            runtime.block_on(pass_on(listener, acceptor, server))
        });
        Self {
            address,
            authority_pem: pem(made.cert.der()),
        }
    }
}

async fn pass_on(
    listener: TcpListener,
    acceptor: TlsAcceptor,
    server: SocketAddr,
) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let handshake = acceptor.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let mut client = handshake.await?;
            tokio::io::copy_bidirectional(
                &mut client,
                &mut tokio::net::TcpStream::connect(server).await?,
            )
            .await
        });
    }
}

fn pem(certificate: &[u8]) -> String {
    let encoded = STANDARD.encode(certificate);
    let lines: Vec<_> = encoded
        .as_bytes()
        .chunks(64)
        .map(String::from_utf8_lossy)
        .collect();
    format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        lines.join("\n")
    )
}
