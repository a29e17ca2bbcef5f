//! Writing a mail, to keep as a draft or to send.

use lettre::message::{
    Attachment, Mailbox, MessageBuilder, MultiPart, SinglePart, header::ContentType,
};
use odinn_core::{
    digest,
    error::{Error, Result},
    json::{self, Text},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Source, imap::Imap, mime::Original, reading, smtp};
use crate::{
    files::workspace::WorkspacePath,
    outside::{
        RemoteContext,
        accounts::{FromAccount, Id, Login, config::Mail, server::Provider},
    },
    records::new_id,
};

const MAX_RECIPIENTS: usize = 50;
const MAX_REFERENCES: usize = 20;
const HEADER_BYTES: usize = 128 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Letter {
    /// Needed if there are several, unless this is a reply.
    account_id: Option<String>,
    /// Addresses. A draft of a reply goes to the sender by default.
    #[serde(default)]
    to: Vec<Text<320>>,
    #[serde(default)]
    cc: Vec<Text<320>>,
    #[serde(default)]
    bcc: Vec<Text<320>>,
    /// For a reply, that of the mail with "Re:" by default.
    subject: Option<Text<900>>,
    /// Plain text.
    #[serde(alias = "text", alias = "bodyText")]
    body: Text<500_000>,
    /// The `messageId` of the mail that this answers.
    in_reply_to: Option<Id>,
    /// Up to 20 paths in the workspace, of 18 MiB together.
    #[serde(default)]
    pub attachments: Vec<WorkspacePath>,
}

pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// A mail with all that it will hold.
pub struct Outgoing<'a> {
    login: Login<'a, Mail>,
    from: Mailbox,
    /// To, Cc and Bcc.
    recipients: [Vec<Mailbox>; 3],
    subject: String,
    references: Vec<String>,
    body: String,
    files: Vec<File>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WrittenMail")]
pub struct Written {
    /// `drafted` or `sent`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<&'static str>,
}

impl Letter {
    /// The recipients of what is sent stand in the call, where the owner is shown their sources.
    pub fn check_recipients(&self) -> Result<()> {
        if self.to.is_empty() {
            return Err(Error::invalid_field(
                "to",
                "expected a list with an address",
            ));
        }
        Ok(())
    }
}

impl<'a> Outgoing<'a> {
    pub async fn new(context: &'a RemoteContext, letter: Letter, files: Vec<File>) -> Result<Self> {
        let answered_in = letter
            .in_reply_to
            .as_ref()
            .and_then(|id| Some(id.0.split_once(':')?.0));
        let login = Source::only_own(Source::choose(
            context,
            letter.account_id.as_deref().or(answered_in),
        )?)?;
        let original = match &letter.in_reply_to {
            Some(id) => Some(
                login
                    .attempt(reading::start(&login, id, HEADER_BYTES))
                    .await?
                    .as_original(),
            ),
            None => None,
        };
        let mut recipients = [
            mailboxes("to", &letter.to)?,
            mailboxes("cc", &letter.cc)?,
            mailboxes("bcc", &letter.bcc)?,
        ];
        if let Some(original) = original.as_ref().filter(|_| letter.to.is_empty()) {
            recipients[0] = original
                .reply_to
                .iter()
                .flat_map(|address| address.parse())
                .collect();
        }
        let subject = letter
            .subject
            .map(String::from)
            .or(original.as_ref().map(reply_subject));
        let unfit = |_| {
            Error::invalid("the account's address is no mail address")
                .hint("Add it again with --address.")
        };
        Ok(Self {
            from: login.place.address.parse().map_err(unfit)?,
            login,
            recipients,
            subject: subject.unwrap_or_default().replace(char::is_control, " "),
            references: original
                .map(|original| original.references)
                .unwrap_or_default(),
            body: letter.body.into(),
            files,
        })
    }

    /// Its headers and its attachments, as the owner is shown them.
    pub fn envelope(&self) -> String {
        let mut lines = vec![format!("From: {}", self.from)];
        for (header, parties) in ["To", "Cc", "Bcc"].iter().zip(&self.recipients) {
            lines.extend(parties.iter().map(|party| format!("{header}: {party}")));
        }
        lines.push(format!("Subject: {}", self.subject));
        lines.extend(
            self.files
                .iter()
                .map(|file| format!("Attached: {} ({} bytes)", file.name, file.bytes.len())),
        );
        lines.join("\n")
    }

    /// It changes with whatever the call's own input does not fix.
    pub fn digest(&self) -> String {
        let files = Vec::from_iter(self.files.iter().map(|file| digest::bare(&file.bytes)));
        digest::bare(json::to_string(&(self.envelope(), files)))
    }

    /// `declare` is awaited once nothing is left that could fail without an effect.
    pub async fn keep_as_draft(
        self,
        declare: impl Future<Output = Result<()>>,
    ) -> Result<FromAccount<Written>> {
        let mail = self.build(true)?.formatted();
        let opening = async {
            let mut imap = Imap::open(&self.login).await?;
            Ok((imap.mailboxes().await?, imap))
        };
        let (mailboxes, mut imap) = self.login.attempt(opening).await?;
        declare.await?;
        let drafts = mailboxes.find("drafts").unwrap_or("Drafts");
        imap.append(drafts, r"(\Draft \Seen)", &mail).await?;
        imap.close().await;
        Ok(Source::Own(self.login).reply(Written {
            status: "drafted",
            notice: None,
        }))
    }

    pub async fn send(
        self,
        declare: impl Future<Output = Result<()>>,
    ) -> Result<FromAccount<Written>> {
        let mail = self.build(false)?;
        let connection = self.login.attempt(smtp::open(&self.login)).await?;
        declare.await?;
        smtp::send(connection, &mail).await?;

        let is_filed = Provider::of_server(&self.login.place.imap)
            .is_some_and(Provider::files_sent_mail)
            || self.login.attempt(self.file_as_sent(&mail)).await.is_ok();
        let notice = (!is_filed).then_some("It was sent, but no copy could be put in Sent.");
        Ok(Source::Own(self.login).reply(Written {
            status: "sent",
            notice,
        }))
    }

    async fn file_as_sent(&self, mail: &lettre::Message) -> Result<()> {
        let mut imap = Imap::open(&self.login).await?;
        let mailboxes = imap.mailboxes().await?;
        imap.append(
            mailboxes.find("sent").unwrap_or("Sent"),
            r"(\Seen)",
            &mail.formatted(),
        )
        .await
    }

    fn build(&self, is_draft: bool) -> Result<lettre::Message> {
        let own_id = format!("<{}@{}>", new_id("odinn"), self.from.email.domain());
        let mut builder = lettre::Message::builder()
            .from(self.from.clone())
            .subject(&self.subject)
            .message_id(Some(own_id));
        let adders = [MessageBuilder::to, MessageBuilder::cc, MessageBuilder::bcc];
        for (add, parties) in adders.into_iter().zip(&self.recipients) {
            builder = parties.iter().cloned().fold(builder, add);
        }
        if let [first, .., last] | [first @ last] = &self.references[..] {
            let latest =
                &self.references[self.references.len().saturating_sub(MAX_REFERENCES).max(1)..];
            let chain = Vec::from_iter(
                [first]
                    .into_iter()
                    .chain(latest)
                    .map(|id| format!("<{id}>")),
            );
            builder = builder
                .in_reply_to(format!("<{last}>"))
                .references(chain.join(" "));
        }
        if is_draft {
            // It may have no recipient yet, and is not sent from here.
            let nowhere = lettre::address::Envelope::new(None, vec![self.from.email.clone()]);
            builder = builder
                .keep_bcc()
                .envelope(nowhere.expect("it has a recipient"));
        }

        let text = SinglePart::plain(self.body.clone());
        let attach = |parts: MultiPart, file: &File| {
            parts.singlepart(
                Attachment::new(file.name.clone()).body(file.bytes.clone(), media_type(&file.name)),
            )
        };
        let built = if self.files.is_empty() {
            builder.singlepart(text)
        } else {
            builder.multipart(
                self.files
                    .iter()
                    .fold(MultiPart::mixed().singlepart(text), attach),
            )
        };
        built.map_err(|error| Error::invalid("the mail cannot be written").about(error))
    }
}

fn mailboxes(field: &str, typed: &[Text<320>]) -> Result<Vec<Mailbox>> {
    let read = |typed: &Text<320>| {
        typed
            .trim()
            .parse()
            .ok()
            .filter(|_| !typed.contains(char::is_control))
    };
    let all = typed
        .iter()
        .map(read)
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.len() <= MAX_RECIPIENTS);
    all.ok_or_else(|| Error::invalid_field(field, "expected up to 50 addresses, one in each item"))
}

fn reply_subject(Original { subject, .. }: &Original) -> String {
    if subject.to_lowercase().starts_with("re:") {
        subject.clone()
    } else {
        format!("Re: {subject}")
    }
}

/// Those that a mail program shows in place. It tells the rest by their names.
fn media_type(name: &str) -> ContentType {
    let media_type = match name
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .to_lowercase()
        .as_str()
    {
        "pdf" => "application/pdf",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        _ => "application/octet-stream",
    };
    media_type.parse().expect("it is a media type")
}
