//! One connection to an IMAP server. It opens mailboxes read-only and only peeks, so nothing is ever
//! marked as read.

use std::{fmt::Debug, time::Duration};

use async_imap::{
    Client, Session,
    error::Error as ImapError,
    imap_proto::{MailboxDatum, Response, Status},
    types::{Fetch, Flag},
};
use futures_util::TryStreamExt;
use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use super::{
    mailboxes::Mailboxes,
    mime::{RawMail, Uid},
};
use crate::outside::accounts::{Fault, Login, config::Mail, server::Provider};

const GOODBYE: Duration = Duration::from_millis(200);
const STORING_DEADLINE: Duration = Duration::from_secs(300);

/// Too few to nest mails so deep that the parser runs out of stack.
const HARMLESS_BYTES: usize = 4 << 10;

trait Stream: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Stream for T {}

pub struct Imap<'a> {
    login: &'a Login<'a, Mail>,
    session: Session<Box<dyn Stream>>,
    /// It takes a literal without being asked for it first.
    takes_literals: bool,
    /// The mailbox that is open, and the number under which its UIDs hold.
    mailbox: String,
    pub validity: u32,
}

impl<'a> Imap<'a> {
    pub async fn open(login: &'a Login<'a, Mail>) -> Result<Self> {
        let client = connect(login).await?;
        let mut session = client
            .login(&login.place.user, login.secret()?)
            .await
            .map_err(|(error, _)| match error {
                ImapError::No(words) | ImapError::Bad(words) => refusal(login, &words),
                _ => login.fault(Fault::Garbled),
            })?;
        let offered = session
            .capabilities()
            .await
            .map_err(|_| login.fault(Fault::Garbled))?;
        let takes_literals = offered.has_str("LITERAL+") || offered.has_str("LITERAL-");
        Ok(Self {
            login,
            session,
            takes_literals,
            mailbox: String::new(),
            validity: 0,
        })
    }

    pub async fn close(mut self) {
        tokio::time::timeout(GOODBYE, self.session.logout())
            .await
            .ok();
    }

    pub async fn mailboxes(&mut self) -> Result<Mailboxes> {
        let listing = async {
            self.session
                .list(None, Some("*"))
                .await?
                .try_collect::<Vec<_>>()
                .await
        };
        listing
            .await
            .map(|names| Mailboxes::of(&names))
            .map_err(|error| self.broken(error))
    }

    pub async fn examine(&mut self, mailbox: &str) -> Result<()> {
        let opened = self
            .session
            .examine(mailbox)
            .await
            .map_err(|error| match error {
                ImapError::No(_) => {
                    Error::new(Kind::NotFound, "there is no such mailbox").hint("Search again.")
                }
                error => self.broken(error),
            })?;
        self.mailbox = mailbox.into();
        self.validity = opened.uid_validity.unwrap_or_default();
        Ok(())
    }

    /// `text` as one argument, whatever is in it.
    pub fn string(&self, text: &str) -> String {
        let text = text.replace(char::is_control, " ");
        if self.takes_literals && !text.is_ascii() {
            format!("{{{}+}}\r\n{text}", text.len())
        } else {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', r#"\""#))
        }
    }

    /// In the order of their arrival.
    pub async fn search(&mut self, keys: &str) -> Result<Vec<u32>> {
        let charset = if keys.is_ascii() {
            ""
        } else {
            "CHARSET UTF-8 "
        };
        let command = format!("UID SEARCH {charset}{keys}");
        match self.try_search(&command).await {
            Ok(Some(mut uids)) => {
                uids.sort_unstable();
                Ok(uids)
            }
            Ok(None) => Err(
                Error::new(Kind::Remote, "the mail server refused the search")
                    .hint("Try again later, or with fewer words and none but ASCII letters."),
            ),
            Err(error) => Err(self.broken(error)),
        }
    }

    /// `None` for a refusal, which the library's own search would give as no mail.
    async fn try_search(&mut self, command: &str) -> Result<Option<Vec<u32>>, ImapError> {
        self.session.run_command(command).await?;
        let mut uids = Vec::new();
        loop {
            let response = self.session.read_response().await?;
            match response.ok_or(ImapError::ConnectionLost)?.parsed() {
                Response::MailboxData(MailboxDatum::Search(found)) => uids.extend(found),
                Response::Done { status, .. } => return Ok((*status == Status::Ok).then_some(uids)),
                _ => {}
            }
        }
    }

    pub async fn dates(&mut self, uids: &[u32]) -> Result<Vec<(Time, u32)>> {
        let date = |fetch: &Fetch| date_of(fetch).zip(fetch.uid);
        self.fetch(uids, "(UID INTERNALDATE)", date).await
    }

    /// Up to `bytes` of each.
    pub async fn peek(&mut self, uids: &[u32], bytes: usize) -> Result<Vec<RawMail>> {
        let (mailbox, validity) = (self.mailbox.clone(), self.validity);
        let mail = |fetch: &Fetch| {
            Some(RawMail {
                uid: Uid {
                    mailbox: mailbox.clone(),
                    validity,
                    number: fetch.uid?,
                },
                received_at: date_of(fetch),
                is_unread: !fetch.flags().any(|flag| flag == Flag::Seen),
                is_whole: fetch.size? as usize <= bytes,
                bytes: fetch.body().unwrap_or_default().into(),
            })
        };
        let items = format!("(UID FLAGS INTERNALDATE RFC822.SIZE BODY.PEEK[]<0.{bytes}>)");
        let mut mails = self.fetch(uids, &items, mail).await?;
        let opener = &self.login.context.world.opener;
        for mail in &mut mails {
            if mail.bytes.len() > HARMLESS_BYTES && !opener.survives_mail(&mail.bytes).await? {
                mail.bytes.truncate(HARMLESS_BYTES);
                mail.is_whole = false;
            }
            if !mail.is_whole {
                mail.close_last_part();
            }
        }
        Ok(mails)
    }

    /// The mailbox is made if it is not there.
    pub async fn append(&mut self, mailbox: &str, flags: &str, mail: &[u8]) -> Result<()> {
        let storing = async {
            self.session.create(mailbox).await.ok();
            self.session.append(mailbox, Some(flags), None, mail).await
        };
        match tokio::time::timeout(STORING_DEADLINE, storing).await {
            Ok(Ok(())) => Ok(()),
            Err(_) | Ok(Err(ImapError::Io(_) | ImapError::ConnectionLost)) => Err(Error::new(
                Kind::Uncertain,
                "the connection broke while the mail was being stored",
            )),
            Ok(Err(_)) => Err(
                Error::new(Kind::Remote, "the server would not store the mail")
                    .hint("Check that the account has room."),
            ),
        }
    }

    /// Only mails that have been deleted meanwhile are left out.
    async fn fetch<T>(
        &mut self,
        uids: &[u32],
        items: &str,
        read: impl Fn(&Fetch) -> Option<T>,
    ) -> Result<Vec<T>> {
        if uids.is_empty() {
            return Ok(Vec::new());
        }
        let set = Vec::from_iter(uids.iter().map(u32::to_string)).join(",");
        let fetching = async {
            self.session
                .uid_fetch(&set, items)
                .await?
                .try_collect()
                .await
        };
        let fetched: Vec<Fetch> = fetching.await.map_err(|error| self.broken(error))?;
        let fetched = Vec::from_iter(fetched.iter().filter_map(read));
        // The library hides a refusal, which then looks just like a deletion.
        if fetched.len() < uids.len()
            && fetched.len() < self.search(&format!("UID {set}")).await?.len()
        {
            return Err(
                Error::new(Kind::Remote, "the mail server would not hand over a mail")
                    .hint("Try again later, or with a narrower search."),
            );
        }
        Ok(fetched)
    }

    fn broken(&self, error: ImapError) -> Error {
        self.login
            .fault(if matches!(error, ImapError::ConnectionLost) {
                Fault::Unreachable
            } else {
                Fault::Garbled
            })
    }
}

async fn connect(login: &Login<'_, Mail>) -> Result<Client<Box<dyn Stream>>> {
    let server = &login.place.imap;
    let outbound = &login.context.world.outbound;
    let unreachable = || login.fault(Fault::Unreachable);
    let addresses = outbound
        .addresses_of_configured(server.host(), server.port())
        .await
        .map_err(|_| unreachable())?;
    let mut stream = TcpStream::connect(&addresses[..])
        .await
        .map_err(|_| unreachable())?;
    stream.set_nodelay(true).ok();
    if server.needs_upgrade() {
        let mut plain = Client::new(stream);
        plain
            .read_response()
            .await
            .map_err(|_| login.fault(Fault::Garbled))?;
        plain
            .run_command_and_check_ok("STARTTLS", None)
            .await
            .map_err(|_| login.fault(Fault::NoTls))?;
        stream = plain.into_inner();
    } else if !server.starts_with_tls() {
        return Ok(Client::new(Box::new(stream)));
    }
    // A greeting that is still to come is passed over with the reply to the first command.
    match outbound.secure(stream, server.host()).await? {
        Ok(secure) => Ok(Client::new(Box::new(secure))),
        Err(error) if matches!(Fault::of_connecting(&error), Fault::Certificate) => {
            Err(login.fault(Fault::Certificate).about(error))
        }
        Err(_) => Err(login.fault(Fault::NoTls)),
    }
}

/// For a sign-in that a server has refused with these `words`.
pub fn refusal(login: &Login<'_, Mail>, words: &str) -> Error {
    let words = words.to_lowercase();
    let says_so = ["application-specific", "app password", "app-specific"]
        .iter()
        .any(|phrase| words.contains(phrase));
    let is_known_to =
        Provider::of_server(&login.place.imap).is_some_and(|provider| provider.wants_app_password);
    login.fault(if says_so || is_known_to {
        Fault::AppPassword
    } else {
        Fault::Password
    })
}

fn date_of(fetch: &Fetch) -> Option<Time> {
    fetch
        .internal_date()
        .map(|date| Time(date.timestamp_millis()))
}
