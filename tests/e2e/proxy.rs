//! A provider that can be reached only through a proxy, and whose certificate only the owner
//! trusts.

use odinn_tests::{
    Home, Proxy, TlsFront,
    provider::{Provider, say},
};

use crate::assert_mentions;

const PASSWORD: &str = "open-sesame_1";

/// A user whose default model is at `https://provider.test`, and whose other, `near:small`, is on
/// loopback.
fn user_behind(
    provider: &Provider,
    front: &TlsFront,
    env: Vec<(&'static str, String)>,
) -> (Home, String) {
    let mut home = Home::default();
    home.env = env;
    home.json(&[
        "config",
        "provider",
        "add",
        "far",
        "--base-url",
        "https://provider.test/v1",
        "--model",
        "small",
    ]);
    home.json(&["config", "set", "runtime.modelRetries", "0"]);
    provider.add_to(&home, "near", &[]);
    provider.always(say("Hi"));
    // As Windows saves it.
    let authority = home.write(
        "corp.pem",
        format!("\u{feff}{}", front.authority_pem.replace('\n', "\r\n")),
    );
    (home, authority.to_string_lossy().into())
}

#[test]
#[ignore = "needs tinyproxy"]
fn the_variable_names_the_proxy_and_loopback_goes_past_it() {
    let provider = Provider::start();
    let front = TlsFront::to(provider.address, "provider.test");
    let proxy = Proxy::to(front.address, Some(("me", PASSWORD)));
    let url = format!("http://me:{PASSWORD}@{}", proxy.address);
    let (home, authority) = user_behind(
        &provider,
        &front,
        vec![("HTTPS_PROXY", url.clone()), ("http_proxy", url)],
    );

    let untrusted = home.fails(&["ask", "Hello"]);
    assert_mentions(&untrusted, "network.caFile");
    assert!(!untrusted.contains(PASSWORD), "{untrusted}");
    home.json(&["config", "set", "network.caFile", &authority]);
    assert_eq!(home.text(&["ask", "Hello"]), "Hi\n");
    assert_eq!(proxy.take_tunnels(), ["provider.test:443"; 2]);

    assert_eq!(
        home.text(&["ask", "--model", "near:small", "Hello"]),
        "Hi\n"
    );
    assert_eq!(proxy.take_tunnels(), [""; 0]);
}

#[test]
#[ignore = "needs tinyproxy"]
fn the_setting_names_the_proxy_and_its_password_is_a_secret() {
    let provider = Provider::start();
    let front = TlsFront::to(provider.address, "provider.test");
    let proxy = Proxy::to(front.address, Some(("me", PASSWORD)));
    let (home, authority) = user_behind(
        &provider,
        &front,
        vec![("HTTPS_PROXY", "http://127.0.0.1:1".into())],
    );
    home.json(&["config", "set", "network.caFile", &authority]);
    assert_mentions(
        home.fails(&["ask", "Hello"]),
        "through the proxy 127.0.0.1:1",
    );

    let with_password = format!("http://me:{PASSWORD}@{}", proxy.address);
    assert_mentions(
        home.fails(&["config", "set", "network.proxy", &with_password]),
        "network.proxyPasswordEnv",
    );
    home.json(&[
        "config",
        "set",
        "network.proxy",
        &format!("me@{}", proxy.address),
    ]);
    assert_mentions(home.fails(&["ask", "Hello"]), "its password");
    home.json(&[
        "config",
        "set",
        "network.proxyPasswordEnv",
        "PROXY_PASSWORD",
    ]);
    assert_mentions(
        home.fails(&["ask", "Hello"]),
        "odinn config secret set PROXY_PASSWORD",
    );
    assert!(
        home.piped(&["config", "secret", "set", "PROXY_PASSWORD"], PASSWORD)
            .status
            .success()
    );
    assert_eq!(home.text(&["ask", "Hello"]), "Hi\n");

    home.write("corp.pem", "not a certificate");
    assert_mentions(home.fails(&["ask", "Hello"]), "no certificate in PEM form");
    assert_mentions(home.text(&["doctor"]), "network.caFile cannot be used");
}
