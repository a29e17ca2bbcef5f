//! Where a mail or calendar server is, and whose servers an address has.

use odinn_core::{
    error::{self, Error},
    net,
};
use reqwest::Url;
use serde::{Deserialize, Serialize};

/// Written as `imaps://host:993`, or as `imap://host:143` for one that starts without TLS.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Server(Url);

pub struct Protocol {
    scheme: &'static str,
    /// Those on which a server starts without TLS, the usual one first.
    plain_ports: &'static [u16],
    tls_port: u16,
}

pub const IMAP: Protocol = Protocol {
    scheme: "imap",
    plain_ports: &[143],
    tls_port: 993,
};
pub const SMTP: Protocol = Protocol {
    scheme: "smtp",
    plain_ports: &[587, 25],
    tls_port: 465,
};

pub struct Provider {
    domains: &'static str,
    pub imap: &'static str,
    pub smtp: &'static str,
    pub wants_app_password: bool,
}

const fn provider(
    domains: &'static str,
    imap: &'static str,
    smtp: &'static str,
    wants_app_password: bool,
) -> Provider {
    Provider {
        domains,
        imap,
        smtp,
        wants_app_password,
    }
}

const GMAIL: &str = "imap.gmail.com";

#[rustfmt::skip]
static PROVIDERS: [Provider; 14] = [
    provider("gmail.com googlemail.com", GMAIL, "smtp.gmail.com", true),
    provider("icloud.com me.com mac.com", "imap.mail.me.com", "smtp.mail.me.com:587", true),
    provider("yahoo.com ymail.com yahoo.co.uk yahoo.de yahoo.fr", "imap.mail.yahoo.com", "smtp.mail.yahoo.com", true),
    provider("aol.com", "imap.aol.com", "smtp.aol.com", true),
    provider("fastmail.com fastmail.fm", "imap.fastmail.com", "smtp.fastmail.com", true),
    provider("yandex.ru yandex.com", "imap.yandex.com", "smtp.yandex.com", true),
    provider("mail.ru", "imap.mail.ru", "smtp.mail.ru", true),
    provider("qq.com", "imap.qq.com", "smtp.qq.com", true),
    provider("zoho.com zohomail.com", "imap.zoho.com", "smtp.zoho.com", false),
    provider("gmx.de gmx.net gmx.at gmx.ch", "imap.gmx.net", "mail.gmx.net", false),
    provider("gmx.com", "imap.gmx.com", "mail.gmx.com", false),
    provider("web.de", "imap.web.de", "smtp.web.de:587", false),
    provider("mailbox.org", "imap.mailbox.org", "smtp.mailbox.org", false),
    provider("posteo.de posteo.net", "posteo.de", "posteo.de", false),
];

impl Provider {
    pub fn of_address(address: &str) -> Option<&'static Self> {
        let (_, domain) = address.rsplit_once('@')?;
        PROVIDERS.iter().find(|provider| {
            provider
                .domains
                .split(' ')
                .any(|known| known.eq_ignore_ascii_case(domain))
        })
    }

    pub fn of_server(imap: &Server) -> Option<&'static Self> {
        PROVIDERS
            .iter()
            .find(|provider| provider.imap == imap.host())
    }

    /// It keeps a copy of what is sent by itself.
    pub fn files_sent_mail(&self) -> bool {
        self.imap == GMAIL
    }
}

impl Server {
    /// Of a host, a host and a port, or a whole address, which may name a user too.
    pub fn read(protocol: &Protocol, typed: &str) -> Option<(Self, Option<String>)> {
        let Protocol {
            scheme,
            plain_ports,
            tls_port,
        } = *protocol;
        let (named, rest) = typed.trim().split_once("://").unwrap_or(("", typed.trim()));
        let url = Url::parse(&format!("{scheme}://{rest}"))
            .ok()
            .filter(|url| url.password().is_none())?;
        let is_plain = match (named.to_lowercase().strip_prefix(scheme), url.port()) {
            (Some(""), _) => true,
            (Some("s"), _) => false,
            _ if !named.is_empty() => return None,
            (_, Some(port)) => {
                plain_ports.contains(&port) || port != tls_port && net::is_loopback(&url)
            }
            (_, None) => false,
        };
        let (mark, usual_port) = if is_plain {
            ("", plain_ports[0])
        } else {
            ("s", tls_port)
        };
        let host = url.host_str()?.to_lowercase();
        let server = Url::parse(&format!(
            "{scheme}{mark}://{host}:{}",
            url.port().unwrap_or(usual_port)
        ))
        .ok()?;
        let user = percent_encoding::percent_decode_str(url.username()).decode_utf8_lossy();
        Some((
            Self(server),
            Some(user.into_owned()).filter(|user| !user.is_empty()),
        ))
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.0.port().unwrap_or_default()
    }

    pub fn starts_with_tls(&self) -> bool {
        self.0.scheme().ends_with('s')
    }

    /// Only on this machine may a password go in the clear.
    pub fn needs_upgrade(&self) -> bool {
        !self.starts_with_tls() && !net::is_loopback(&self.0)
    }
}

impl TryFrom<String> for Server {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let read = [IMAP, SMTP]
            .iter()
            .find_map(|protocol| Self::read(protocol, &written));
        read.filter(|_| written.contains("://"))
            .map(|(server, _)| server)
            .ok_or("expected an address such as imaps://host:993")
    }
}

impl From<Server> for String {
    fn from(server: Server) -> Self {
        server.0.into()
    }
}

/// `webcal:` is HTTPS by another name.
pub fn calendar_url(typed: &str) -> error::Result<Url> {
    let url = Url::parse(&typed.trim().replacen("webcal://", "https://", 1)).ok();
    let is_secure = |url: &Url| {
        !net::has_user(url)
            && (url.scheme() == "https" || url.scheme() == "http" && net::is_loopback(url))
    };
    url.filter(is_secure).ok_or_else(|| {
        Error::invalid(
            "a calendar needs TLS, except on this machine, and an address without a user in it",
        )
        .hint("Use its https:// address, and --user.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_left_out_only_on_this_machine() {
        for (typed, written, needs_upgrade) in [
            (
                " Mail.Example.test ",
                "imaps://mail.example.test:993",
                false,
            ),
            ("a.test:143", "imap://a.test:143", true),
            ("a.test:1143", "imaps://a.test:1143", false),
            ("imap://ada@a.test", "imap://a.test:143", true),
            ("127.0.0.1:1143", "imap://127.0.0.1:1143", false),
            ("imaps://[::1]:1143/", "imaps://[::1]:1143", false),
        ] {
            let (server, _) = Server::read(&IMAP, typed).unwrap();
            assert_eq!(
                (server.needs_upgrade(), &*String::from(server)),
                (needs_upgrade, written)
            );
        }
        for typed in ["", "https://a.test", "ada:password@a.test", "a.test:port"] {
            assert!(Server::read(&IMAP, typed).is_none(), "{typed}");
        }
    }
}
