//! Against an HTTPS server on loopback, with a resolver and a root of the test's own.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use super::*;

fn reply_to(path: &str, port: u16) -> Option<String> {
    let redirect = |target: &str| format!("302 Found\r\nLocation: {target}\r\n\r\n");
    Some(match path {
        "/file" => "200 OK\r\nContent-Length: 5\r\n\r\nhello".into(),
        "/cut" => "200 OK\r\nContent-Length: 5\r\n\r\nhe".into(),
        "/large" => "200 OK\r\nContent-Length: 9000\r\n\r\n".into(),
        "/endless" => format!("200 OK\r\n\r\n{}", "x".repeat(9000)),
        "/moved" => redirect("/file"),
        "/circle" => redirect("/circle"),
        "/elsewhere" => redirect(&format!("https://other.test:{port}/file")),
        "/plain" => redirect(&format!("http://hub.test:{port}/file")),
        "/silent" => return None,
        _ => "404 Not Found\r\n\r\n".into(),
    })
}

async fn serve() -> (u16, Certificate) {
    let made = rcgen::generate_simple_self_signed(["hub.test".to_owned(), "other.test".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = builder.with_single_cert(vec![made.cert.der().clone()], key.into());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let mut kept_waiting = Vec::new();
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = acceptor.accept(stream).await else { continue };
            let mut head = [0; 1024];
            let length = stream.read(&mut head).await.unwrap();
            match reply_to(str::from_utf8(&head[..length]).unwrap().split(' ').nth(1).unwrap(), port) {
                Some(reply) => {
                    stream.write_all(format!("HTTP/1.1 {reply}").as_bytes()).await.ok();
                    stream.shutdown().await.ok();
                }
                None => kept_waiting.push(stream),
            }
        }
    });
    (port, Certificate::from_der(made.cert.der()).unwrap())
}

#[tokio::test]
async fn every_hop_and_every_byte_is_held_to_the_rules() {
    let (port, root) = serve().await;
    let trusting = |root| Outbound {
        resolve: |_, port| Ok(vec![([127, 0, 0, 1], port).into()]),
        roots: Some(vec![root]),
    };
    let (outbound, url) = (trusting(root), |path| format!("https://hub.test:{port}{path}"));
    let rules = Rules {
        redirects: 2,
        private_host: Some("hub.test"),
        deadline: Duration::from_secs(60),
        max_bytes: 100,
    };

    assert_eq!(outbound.get(&url("/moved"), &rules, drop).await.unwrap(), b"hello");
    for (path, cause) in [
        ("/cut", "the request failed"),
        ("/large", "larger than 100 bytes"),
        ("/endless", "larger than 100 bytes"),
        ("/circle", "redirected too often"),
        ("/elsewhere", "other.test is not on the public internet"),
        ("/plain", "not a plain HTTPS URL"),
        ("/absent", "answered 404"),
    ] {
        let error = outbound.get(&url(path), &rules, drop).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{path}: {error}");
    }
    let stranger = trusting(serve().await.1).get(&url("/file"), &rules, drop).await;
    assert!(stranger.unwrap_err().to_string().contains("certificate"));
    let hurried = Rules { deadline: Duration::from_millis(50), ..rules };
    assert_eq!(outbound.get(&url("/silent"), &hurried, drop).await.unwrap_err().kind, Kind::Timeout);
}
