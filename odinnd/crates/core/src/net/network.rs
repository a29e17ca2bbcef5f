//! The `network` section and the proxy variables: which way a request goes, and whose certificates
//! are trusted.

use std::{
    fs::File,
    io::Read,
    net::IpAddr,
    path::{Path, PathBuf},
    time::SystemTime,
};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Certificate, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::{
    config::Section,
    error::{Error, Result},
    secrets::CredentialName,
    text,
};

/// Some ten times a whole system's authorities.
const MAX_CA_FILE_BYTES: u64 = 4 << 20;
const PROXY_FORM: &str = "expected an HTTP proxy, such as http://proxy.example:3128";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NetworkSection {
    /// In place of the variables, for both HTTPS and HTTP.
    proxy: String,
    /// For the user whom `proxy` names.
    proxy_password_env: CredentialName,
    /// Added to `NO_PROXY`, and written as that is.
    no_proxy: String,
    /// Authorities to trust beside the system's.
    ca_file: PathBuf,
}

impl Section for NetworkSection {
    const KEY: &str = "network";

    fn check(&self) -> Result<()> {
        if !self.proxy.trim().is_empty() {
            let proxy = parse_proxy(&self.proxy)
                .ok_or_else(|| Error::invalid_field("network.proxy", PROXY_FORM))?;
            if proxy.password().is_some() {
                return Err(Error::invalid_field(
                    "network.proxy",
                    "a password belongs in the state folder's .env; name its variable in network.proxyPasswordEnv",
                ));
            }
        }
        if !self.ca_file.as_os_str().is_empty() && !self.ca_file.is_absolute() {
            return Err(Error::invalid_field(
                "network.caFile",
                "expected an absolute path",
            ));
        }
        Ok(())
    }
}

/// The section, with the password that it refers to.
#[derive(Default)]
pub struct Network {
    section: NetworkSection,
    proxy_password: Option<SecretString>,
}

/// As the process was started with them.
#[derive(Default)]
pub struct ProxyVariables {
    https: String,
    http: String,
    no_proxy: String,
}

/// One version of the file, so that a client is made anew when it changes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CaFile {
    setting: &'static str,
    path: PathBuf,
    modified: Option<SystemTime>,
}

impl ProxyVariables {
    pub fn inherited() -> Self {
        let read = |name: &str| {
            let values = [name.to_lowercase(), name.into()]
                .into_iter()
                .filter_map(|name| std::env::var(name).ok());
            { values }
                .find(|value| !value.trim().is_empty())
                .unwrap_or_default()
        };
        Self {
            https: read("HTTPS_PROXY"),
            http: read("HTTP_PROXY"),
            no_proxy: read("NO_PROXY"),
        }
    }

    pub fn name_a_proxy(&self) -> bool {
        !self.https.is_empty() || !self.http.is_empty()
    }
}

impl Network {
    /// `password` looks a variable up.
    pub fn new(
        section: NetworkSection,
        password: impl FnOnce(&str) -> Option<SecretString>,
    ) -> Self {
        let variable = Some(&*section.proxy_password_env).filter(|variable| !variable.is_empty());
        Self {
            proxy_password: variable.and_then(password),
            section,
        }
    }

    /// The proxy for a request to `url`, with its password. `None` if the request goes there
    /// directly.
    pub(super) fn proxy_for(&self, url: &Url, variables: &ProxyVariables) -> Result<Option<Url>> {
        let (source, written) = match (self.section.proxy.trim(), url.scheme()) {
            ("", "https") => ("HTTPS_PROXY", variables.https.as_str()),
            ("", _) => ("HTTP_PROXY", variables.http.as_str()),
            (setting, _) => ("network.proxy", setting),
        };
        let exemptions = [&variables.no_proxy, &self.section.no_proxy];
        if written.is_empty()
            || names_this_machine(url)
            || exemptions.iter().any(|list| is_listed(list, url))
        {
            return Ok(None);
        }
        // The value may hold a password, so the error leaves it out.
        let mut proxy = parse_proxy(written).ok_or_else(|| {
            Error::invalid(format!("{source} is not valid: {PROXY_FORM}"))
                .hint("Correct it, or run `odinn config set network.proxy URL`.")
        })?;
        let variable = &*self.section.proxy_password_env;
        if !variable.is_empty() {
            let password = self.proxy_password.as_ref().ok_or_else(|| {
                Error::invalid(format!("{variable}, the proxy's password, is not set"))
                    .hint(format!("Run `odinn config secret set {variable}`."))
            })?;
            let escaped = percent_encoding::utf8_percent_encode(
                password.expose_secret(),
                percent_encoding::NON_ALPHANUMERIC,
            );
            proxy
                .set_password(Some(&escaped.to_string()))
                .expect("an HTTP URL can have a password");
        }
        Ok(Some(proxy))
    }

    pub fn ca_file(&self) -> Option<CaFile> {
        let path = Some(&self.section.ca_file).filter(|path| !path.as_os_str().is_empty())?;
        Some(CaFile::named_by("network.caFile", path))
    }
}

impl CaFile {
    pub fn named_by(setting: &'static str, path: &Path) -> Self {
        Self {
            setting,
            path: path.into(),
            modified: path.metadata().and_then(|file| file.modified()).ok(),
        }
    }

    /// Blocks on the disk.
    pub fn certificates(&self) -> Result<Vec<Certificate>> {
        Ok(self
            .read()?
            .iter()
            .flat_map(|der| Certificate::from_der(der))
            .collect())
    }

    pub(super) fn read(&self) -> Result<Vec<CertificateDer<'static>>> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("{} cannot be used", self.setting))
                .explained(format_args!("{}: {cause}", self.path.display()))
                .hint(
                    "Name a PEM file. `openssl x509 -inform der -in FILE` makes one of a .cer or .der file.",
                )
        };
        let metadata = self.path.metadata().map_err(|error| unusable(&error))?;
        if !metadata.is_file() || metadata.len() > MAX_CA_FILE_BYTES {
            return Err(unusable(&"it is not a file of up to 4 MiB"));
        }
        let mut pem = Vec::new();
        File::open(&self.path)
            .and_then(|mut file| file.read_to_end(&mut pem))
            .map_err(|error| unusable(&error))?;
        match CertificateDer::pem_slice_iter(text::without_bom(&pem)).collect::<Result<Vec<_>, _>>()
        {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => Err(unusable(&"it holds no certificate in PEM form")),
        }
    }
}

/// In any of the spellings that a proxy would take for its own machine.
fn names_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

/// As curl does, it takes a bare `host:port` for HTTP.
fn parse_proxy(written: &str) -> Option<Url> {
    let written = written.trim();
    let url = if written.contains("://") {
        Url::parse(written)
    } else {
        Url::parse(&format!("http://{written}"))
    };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// `list` has names, which cover what is below them, addresses and ranges, or `*`.
fn is_listed(list: &str, url: &Url) -> bool {
    let entries: Vec<_> = list
        .split([',', ' '])
        .map(|entry| entry.strip_prefix("*.").unwrap_or(entry))
        .collect();
    // The crate has no matcher of lists alone, so this asks whether some proxy would be passed
    // over.
    let matcher = Matcher::builder()
        .all("http://proxy.invalid")
        .no(entries.join(","))
        .build();
    let origin = url.origin().ascii_serialization().parse();
    entries.contains(&"*") || origin.is_ok_and(|origin| matcher.intercept(&origin).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_the_listed_go_directly() {
        let variables = ProxyVariables {
            https: "secure.test:1".into(),
            http: "http://me:pw@plain.test:2".into(),
            no_proxy: "*.corp.test, 10.0.0.0/8".into(),
        };
        let mut network = Network::default();
        network.section.no_proxy = "lab.test".into();
        for (url, proxy) in [
            ("https://api.test/v1", Some("secure.test")),
            ("http://api.test/v1", Some("plain.test")),
            ("https://notcorp.test", Some("secure.test")),
            ("https://a.corp.test:8443", None),
            ("http://10.1.2.3", None),
            ("https://gpu.lab.test", None),
            ("http://127.0.0.9:8080", None),
            ("http://[::1]", None),
            ("http://[::ffff:127.0.0.1]", None),
            ("http://0.0.0.0:11434", None),
            ("http://model.LOCALHOST.", None),
        ] {
            let chosen = network
                .proxy_for(&url.parse().unwrap(), &variables)
                .unwrap();
            assert_eq!(chosen.as_ref().and_then(Url::host_str), proxy, "{url}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_passed_over() {
        let variables = ProxyVariables {
            https: "socks5://me:hunter2@a.test".into(),
            ..ProxyVariables::default()
        };
        let error = Network::default()
            .proxy_for(&"https://api.test".parse().unwrap(), &variables)
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("HTTPS_PROXY is not valid: {PROXY_FORM}")
        );
    }
}
