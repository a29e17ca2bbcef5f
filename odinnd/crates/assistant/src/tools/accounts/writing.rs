//! Drafting and sending mail, and adding events.

use std::sync::Arc;

use odinn_core::{
    config::Settings,
    error::{Error, Result},
    text::visible,
};
use odinn_domains::outside::{
    RemoteContext, World,
    accounts::{
        self, FromAccount, Resource,
        config::{Calendar, Mail},
    },
    calendar::{Booking, Created, NewEvent},
    mail::{File, Letter, Outgoing, Written},
};
use odinn_engine::{
    gate::{Capability, Content, Declaration, Safety},
    runs::{Call, Explanation, Offer, Tool},
};

use super::{NOISE, reading};
use crate::tools::outside::{RECORD, remote_context};

const MAX_FILES: usize = 20;

/// In base64 that is the 25 MB which the big providers take.
const MAX_ATTACHED_BYTES: usize = 18 << 20;

const LETTER: &[&str] = &[
    "to",
    "cc",
    "subject",
    "body",
    "inReplyTo",
    "attachments",
    "accountId",
];

pub fn tools(world: &Arc<World>) -> [Tool; 3] {
    let offer = |fields| Offer::of(fields).without_noise(&NOISE[..2]);
    let drafting = writing::<Mail>(
        "email.draft",
        "Puts a mail or a reply in the owner's Drafts, unsent.",
        &[Capability::EMAIL_DRAFT, Capability::NETWORK_ACCESS],
    );
    let sending = writing::<Mail>(
        "email.send",
        "Sends a mail.",
        &[Capability::EMAIL_SEND, Capability::NETWORK_ACCESS],
    );
    let mut creating = writing::<Calendar>(
        "calendar.create",
        "Adds an event to a calendar.",
        &[Capability::CALENDAR_CREATE, Capability::NETWORK_ACCESS],
    );
    creating.switch.is_on = |settings| {
        accounts::usable::<Calendar>(settings, false)
            .any(|(_, account)| account.place.provider() == "caldav")
    };
    let with_files = |mut declaration: Declaration| {
        declaration.switch.is_on =
            |settings: &Settings| accounts::usable::<Mail>(settings, false).next().is_some();
        declaration.with_paths(&["attachments"])
    };
    [
        Tool::acting(
            with_files(Declaration {
                safety: Safety::REMOTE_WRITE,
                ..drafting
            }),
            RECORD,
            world,
            draft,
        )
        .explained(world, |world, call, letter| {
            explain_mail(world, call, letter, "put this mail in your Drafts")
        })
        .offered(offer(LETTER)),
        Tool::acting(with_files(sending), RECORD, world, send)
            .explained(world, |world, call, letter: Letter| async {
                letter.check_recipients()?;
                explain_mail(world, call, letter, "send this mail").await
            })
            .offered(offer(LETTER)),
        Tool::acting(creating, RECORD, world, create)
            .explained(world, explain_event)
            .offered(offer(&[
                "subject",
                "start",
                "end",
                "location",
                "description",
                "calendarId",
                "accountId",
            ])),
    ]
}

fn writing<T: Resource>(
    name: &'static str,
    description: &'static str,
    capabilities: &'static [Capability],
) -> Declaration {
    Declaration {
        safety: Safety::OUTWARD,
        content: Content::Private,
        ..reading::<T>(name, description, capabilities)
    }
}

async fn explain_mail(
    world: Arc<World>,
    call: Call,
    letter: Letter,
    summary: &str,
) -> Result<Explanation> {
    let context = remote_context(&world, &call);
    let mail = outgoing(&context, &call, letter).await?;
    Ok(Explanation {
        summary: summary.into(),
        account: Some(visible::text(mail.envelope().as_bytes())),
        binding: Some(mail.digest()),
        ..Explanation::default()
    })
}

async fn draft(world: Arc<World>, call: Call, letter: Letter) -> Result<FromAccount<Written>> {
    let context = remote_context(&world, &call);
    outgoing(&context, &call, letter)
        .await?
        .keep_as_draft(declare(&call))
        .await
}

async fn send(world: Arc<World>, call: Call, letter: Letter) -> Result<FromAccount<Written>> {
    let context = remote_context(&world, &call);
    outgoing(&context, &call, letter)
        .await?
        .send(declare(&call))
        .await
}

async fn outgoing<'a>(
    context: &'a RemoteContext,
    call: &Call,
    letter: Letter,
) -> Result<Outgoing<'a>> {
    let files = attached(call, &letter).await?;
    let mail = Outgoing::new(context, letter, files).await?;
    require_approved(call, &mail.digest()).map(|()| mail)
}

async fn attached(call: &Call, letter: &Letter) -> Result<Vec<File>> {
    let paths = letter.attachments.clone();
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let unfit = |reason: &str| Error::invalid_field("attachments", reason);
    if !call.may_use("workspace.read") {
        return Err(unfit("policy lets no file be read"));
    }
    let reading = call.site.work(move |workspace| {
        let mut room = MAX_ATTACHED_BYTES;
        let mut files = Vec::new();
        for path in paths {
            let bytes = workspace
                .start_of(&path, room + 1)?
                .filter(|bytes| !bytes.is_empty());
            let bytes =
                bytes.ok_or_else(|| unfit("one is missing, empty or no file").about(&path))?;
            let left = room
                .checked_sub(bytes.len())
                .filter(|_| files.len() < MAX_FILES);
            room = left.ok_or_else(|| unfit("expected up to 20, of 18 MiB together"))?;
            files.push(File {
                name: path.as_str().rsplit('/').next().unwrap_or_default().into(),
                bytes,
            });
        }
        Ok(files)
    });
    reading.await
}

async fn explain_event(world: Arc<World>, call: Call, event: NewEvent) -> Result<Explanation> {
    let words = Booking::new(&remote_context(&world, &call), event)
        .await?
        .in_words();
    Ok(Explanation {
        summary: "add this event".into(),
        account: Some(visible::text(words.as_bytes())),
        binding: Some(words),
        ..Explanation::default()
    })
}

async fn create(world: Arc<World>, call: Call, event: NewEvent) -> Result<FromAccount<Created>> {
    let context = remote_context(&world, &call);
    let booking = Booking::new(&context, event).await?;
    require_approved(&call, &booking.in_words())?;
    declare(&call).await?;
    booking.add().await
}

fn require_approved(call: &Call, now: &str) -> Result<()> {
    if call.approved.as_deref().is_some_and(|shown| shown != now) {
        let error = Error::conflict(
            "an attachment or the account has changed since you were asked, so nothing was done",
        );
        return Err(error.coded("APPROVAL_STALE").hint("Ask for it again."));
    }
    Ok(())
}

/// From here on, a crash leaves the call for review, and it is never made again.
async fn declare(call: &Call) -> Result<()> {
    call.intent.declare(|_| Box::pin(async { Ok(()) })).await
}
