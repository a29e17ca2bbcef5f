use std::io::Write;

use super::{
    mock::{Internet, answer},
    *,
};

#[tokio::test]
async fn every_hop_and_every_byte_is_held_to_the_rules() {
    let internet = Internet::start().await;
    internet.serve(|asked| match asked.url.path() {
        "/file" => answer(200, &[], "hello"),
        "/large" => answer(200, &[], "x".repeat(9000)),
        "/bomb" => {
            let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
            packed.write_all(&[0; 9000]).unwrap();
            answer(
                200,
                &[("content-encoding", "gzip")],
                packed.finish().unwrap(),
            )
        }
        "/garbled" => answer(
            200,
            &[("content-encoding", "gzip")],
            "hello, this is not gzip",
        ),
        "/to" => answer(
            302,
            &[("location", &asked.query("url").unwrap_or("/to".into()))],
            "",
        ),
        "/silent" => None,
        _ => answer(404, &[], ""),
    });
    let rules = FetchRules {
        redirects: 2,
        decompresses: true,
        max_bytes: 100,
        ..FetchRules::default()
    };
    let get = async |outbound: &Outbound, path: &str| {
        let mut body = Vec::new();
        let keep = |piece: &[u8]| body.write_all(piece).map_err(|_| bad_url());
        outbound
            .download(&format!("https://hub.test{path}"), &rules, keep)
            .await
            .map(|()| body)
    };
    assert_eq!(
        get(&internet.outbound, "/to?url=https://other.test/file")
            .await
            .unwrap(),
        b"hello"
    );
    for (path, cause) in [
        ("/large", "larger than 100 bytes"),
        ("/bomb", "larger than 100 bytes"),
        ("/garbled", "is malformed"),
        ("/to", "redirected too often"),
        (
            "/to?url=https://inner.test/file",
            "not on the public internet",
        ),
        (
            "/to?url=https://printer.LOCAL./file",
            "not on the public internet",
        ),
        ("/to?url=https://unknown.test/", "cannot be found"),
        ("/to?url=http://hub.test/file", "scheme"),
        ("/to?url=https://me@hub.test/file", "user name"),
        ("/absent", "answered 404"),
    ] {
        let error = get(&internet.outbound, path).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{path}: {error}");
    }
    let stranger = Outbound {
        roots: Internet::start().await.outbound.roots,
        clients: Arc::default(),
        ..internet.outbound.clone()
    };
    assert!(
        get(&stranger, "/file")
            .await
            .unwrap_err()
            .to_string()
            .contains("certificate")
    );
    let late = internet
        .outbound
        .within(
            Duration::from_millis(50),
            get(&internet.outbound, "/silent"),
        )
        .await;
    assert_eq!(late.unwrap_err().kind, Kind::Timeout);
}

/// It asks only for addresses, so that no connection is ever made.
#[tokio::test]
async fn a_private_address_is_refused_however_it_is_written() {
    let outbound = Outbound {
        resolve: Arc::new(|_, port| Ok(vec![([169, 254, 0, 9], port).into()])),
        ..Outbound::system()
    };
    for host in [
        "public.test",
        "0x7f.1",
        "2130706433",
        "[::ffff:10.0.0.1]",
        "[::1]",
        "a.localhost",
        "0",
    ] {
        let url = Url::parse(&format!("https://{host}/")).unwrap();
        let refusal = outbound
            .addresses(url.host_str().unwrap(), 443, Private::Host("hub.test"))
            .await;
        assert_eq!(refusal.unwrap_err().kind, Kind::Policy, "{host}");
    }
}

#[tokio::test]
#[ignore = "needs tinyproxy"]
async fn the_address_rules_hold_behind_a_proxy() {
    let internet = Internet::start().await;
    internet.serve(|asked| match asked.query("to") {
        Some(target) => answer(302, &[("location", &target)], ""),
        None => answer(200, &[], "hello"),
    });
    let proxy = odinn_tests::Proxy::to(internet.address, None);
    let section: NetworkSection =
        serde_json::from_value(serde_json::json!({"proxy": proxy.address})).unwrap();
    let resolve = internet.outbound.resolve.clone();
    // Only the proxy can find these two.
    let hidden = move |host: &str, port| {
        resolve(
            if ["api.github.com", "other.test"].contains(&host) {
                ""
            } else {
                host
            },
            port,
        )
    };
    let outbound = Outbound {
        resolve: Arc::new(hidden),
        ..internet.outbound.clone()
    };
    outbound.follow(move || Network::new(section.clone(), |_| None));
    let fixed = FetchRules {
        redirects: 1,
        max_bytes: 100,
        ..FetchRules::default()
    };
    let chosen = FetchRules {
        admits: Some(&|_| Ok(())),
        ..fixed.clone()
    };
    let fetch = async |url: &str, rules| {
        outbound
            .fetch(url.parse().unwrap(), rules)
            .await
            .map(|fetched| fetched.body)
    };

    assert_eq!(fetch("https://hub.test/", &chosen).await.unwrap(), b"hello");
    assert_eq!(
        fetch("https://api.github.com/", &fixed).await.unwrap(),
        b"hello"
    );
    for (url, cause) in [
        ("https://inner.test/", "not on the public internet"),
        ("https://10.0.0.1/", "not on the public internet"),
        (
            "https://hub.test/?to=https://inner.test/",
            "not on the public internet",
        ),
        ("https://other.test/", "cannot be found"),
    ] {
        let error = fetch(url, &chosen).await.err().unwrap().to_string();
        assert!(error.contains(cause), "{url}: {error}");
    }
    let mut tunnels = proxy.take_tunnels();
    tunnels.retain(|tunnel| tunnel != "hub.test:443");
    assert_eq!(tunnels, ["api.github.com:443"]);
}
