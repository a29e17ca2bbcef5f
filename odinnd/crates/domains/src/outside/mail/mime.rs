//! What a mail says, whatever program has written it.

use mail_parser::{Address, HeaderValue, MessageParser, MessagePart, MimeHeaders, PartType};
use odinn_core::{clock::Time, text};

use super::{Attachment, Message, Summary};
use crate::outside::{
    accounts::Id,
    remote::{MAX_BODY_BYTES, clean},
    web::Page,
};

const SNIPPET_CHARS: usize = 200;
const MAX_ADDRESSES: usize = 64;
const MAX_THREAD_ID_BYTES: usize = 900;

/// Where a mail lies.
pub struct Uid {
    pub mailbox: String,
    pub validity: u32,
    pub number: u32,
}

/// A mail, or its start, as the server holds it.
pub struct RawMail {
    pub uid: Uid,
    pub received_at: Option<Time>,
    pub is_unread: bool,
    pub is_whole: bool,
    pub bytes: Vec<u8>,
}

/// What a reply takes from a mail.
pub struct Original {
    pub subject: String,
    pub reply_to: Vec<String>,
    /// The ids of its thread's mails, oldest first, and last its own.
    pub references: Vec<String>,
}

impl Uid {
    pub fn id(&self, account: &str) -> Id {
        Id(format!(
            "{account}:{}:{}:{}",
            self.validity, self.number, self.mailbox
        ))
    }

    pub fn in_id(id: &Id) -> Option<Self> {
        let mut parts = id.0.splitn(4, ':').skip(1);
        Some(Self {
            validity: parts.next()?.parse().ok()?,
            number: parts.next()?.parse().ok()?,
            mailbox: parts.next()?.into(),
        })
    }
}

impl RawMail {
    /// The parser takes a part that has no end for an attachment, and does not decode it.
    pub fn close_last_part(&mut self) {
        let end_of_lines = memchr::memrchr(b'\n', &self.bytes).map_or(0, |place| place + 1);
        // A longer line is no base64, and so can be cut anywhere.
        if self.bytes.len() - end_of_lines < 1000 {
            self.bytes.truncate(end_of_lines);
        }
        let mail = self.parsed();
        let kinds = mail
            .parts
            .iter()
            .rev()
            .filter_map(MimeHeaders::content_type);
        let boundaries = kinds.filter_map(|kind| kind.attribute("boundary"));
        let endings = String::from_iter(boundaries.map(|name| format!("\r\n--{name}--\r\n")));
        self.bytes.extend(endings.bytes());
    }

    /// What cannot be parsed at all is an empty mail.
    fn parsed(&self) -> mail_parser::Message<'_> {
        MessageParser::default()
            .parse(&self.bytes)
            .unwrap_or_else(|| mail_parser::Message {
                parts: vec![MessagePart::default()],
                ..Default::default()
            })
    }

    pub fn message(&self, account: &str) -> Message {
        let mail = self.parsed();
        let message_id = self.uid.id(account);
        let root = references(&mail)
            .into_iter()
            .next()
            .filter(|root| root.len() <= MAX_THREAD_ID_BYTES);
        let body = body_text(&mail);
        let snippet =
            Vec::from_iter(text::first_chars(&body, 4 * SNIPPET_CHARS).split_whitespace())
                .join(" ");
        let attachments = Vec::from_iter((1..).zip(mail.attachments()).map(describe));
        let may_have_more = !self.is_whole && mail.is_content_type("multipart", "mixed");
        Message {
            summary: Summary {
                thread_id: root.map_or(message_id.0.clone(), |root| format!("{account}:<{root}>")),
                message_id,
                subject: clean(mail.subject().unwrap_or_default(), 8192),
                from: addresses(mail.from())
                    .into_iter()
                    .next()
                    .unwrap_or_default(),
                received_at: self.received_at,
                snippet: Some(clean(
                    text::first_chars(&snippet, SNIPPET_CHARS),
                    usize::MAX,
                ))
                .filter(|snippet| !snippet.is_empty()),
                has_attachments: !attachments.is_empty() || may_have_more,
                unread: Some(self.is_unread),
            },
            to: addresses(mail.to()),
            cc: addresses(mail.cc()),
            truncated: !self.is_whole || body.len() > MAX_BODY_BYTES,
            body_text: clean(&body, MAX_BODY_BYTES),
            attachments,
        }
    }

    /// Its name and content. Text is in UTF-8, whatever it was sent in.
    pub fn attachment(&self, number: usize) -> Option<(String, Vec<u8>)> {
        let mail = self.parsed();
        let part = mail.attachments().nth(number - 1)?;
        Some((describe((number, part)).name, part.contents().into()))
    }

    pub fn own_id(&self) -> Option<String> {
        self.parsed().message_id().map(Into::into)
    }

    pub fn as_original(&self) -> Original {
        let mail = self.parsed();
        Original {
            subject: mail.subject().unwrap_or_default().into(),
            reply_to: addresses(mail.reply_to().or(mail.from())),
            references: references(&mail),
        }
    }
}

fn references(mail: &mail_parser::Message<'_>) -> Vec<String> {
    let earlier = match mail.references() {
        HeaderValue::Empty => mail.in_reply_to(),
        listed => listed,
    };
    let ids = earlier
        .as_text_list()
        .into_iter()
        .flatten()
        .map(|id| &**id)
        .chain(mail.message_id());
    ids.filter(|id| {
        !id.is_empty()
            && id
                .chars()
                .all(|c| c.is_ascii_graphic() && !"<>".contains(c))
    })
    .map(Into::into)
    .collect()
}

fn addresses(header: Option<&Address<'_>>) -> Vec<String> {
    let all = header
        .into_iter()
        .flat_map(Address::iter)
        .filter_map(|party| party.address());
    all.take(MAX_ADDRESSES)
        .map(|address| clean(address, 320))
        .collect()
}

fn body_text(mail: &mail_parser::Message<'_>) -> String {
    let in_words = |part: &MessagePart<'_>| match &part.body {
        PartType::Text(text) => Some(text.to_string()),
        PartType::Html(html) => Some(Page::of_html(html, None).text),
        _ => None,
    };
    let mut text = Vec::from_iter(mail.text_bodies().filter_map(in_words)).join("\n");
    // Some senders add a plain alternative, and leave it blank.
    if text.trim().is_empty() {
        text = Vec::from_iter(mail.html_bodies().filter_map(in_words)).join("\n");
    }
    // Where the parts are broken, what stands in their place is better than nothing.
    let root = mail.root_part();
    match mail.parts.len() {
        1 if text.is_empty()
            && mail
                .content_type()
                .is_some_and(|kind| kind.ctype() == "multipart") =>
        {
            String::from_utf8_lossy(
                mail.raw_message()
                    .get(root.raw_body_offset() as usize..)
                    .unwrap_or_default(),
            )
            .into()
        }
        _ => text,
    }
}

fn describe((number, part): (usize, &MessagePart<'_>)) -> Attachment {
    let media_type = part
        .content_type()
        .map(|kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()));
    Attachment {
        number,
        name: clean(part.attachment_name().unwrap_or_default(), 1024),
        media_type: clean(&media_type.unwrap_or_default(), 256),
        bytes: part.len(),
    }
}
