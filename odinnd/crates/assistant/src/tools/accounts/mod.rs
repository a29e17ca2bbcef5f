//! Reading mail and calendars. Nothing that is asked or found is stored.

mod times;
mod writing;

use odinn_core::config::Settings;
use odinn_domains::outside::{
    accounts::{
        self, Resource,
        config::{Calendar, Mail},
    },
    calendar, mail,
};
use odinn_engine::{
    gate::{Capability, Content, Declaration, Safety, Switch},
    runs::{Assessed, Assessment, Call, Offer, Tool},
};

use super::{
    Domains,
    outside::{External, RECORD, external, remote_context},
};

const NOISE: &[&str] = &["type", "providerId", "health", "status"];
const NETWORK: [Capability; 2] = [Capability::NETWORK_ACCESS, Capability::SECRET_USE];

pub fn tools(domains: &Domains) -> Vec<Tool> {
    let world = &domains.world;
    let of_mail = |name, description| {
        reading::<Mail>(
            name,
            description,
            &[Capability::EMAIL_READ, NETWORK[0], NETWORK[1]],
        )
    };
    let of_calendar = |name, description| {
        reading::<Calendar>(
            name,
            description,
            &[Capability::CALENDAR_READ, NETWORK[0], NETWORK[1]],
        )
    };

    let opening = world.clone();
    let open = move |call: Call, input| {
        let context = remote_context(&opening, &call);
        async move {
            let document = mail::attachment(context, input).await?;
            let assessment = Assessment {
                pictures: Vec::from_iter(document.picture.clone()),
                ..Assessment::default()
            };
            Ok(Assessed {
                output: External::of("email.attachment", document),
                assessment,
            })
        }
    };
    let window = offer(&["start", "end", "calendarId"])
        .hinting(&[
            ("start", "A date, or a local time"),
            ("end", "The same, excluded"),
            ("calendarId", "All by default"),
        ])
        .completed_by(times::with_offsets);
    let readers = [
        external(
            world,
            of_mail("email.accounts", "Names the mail accounts."),
            RECORD,
            mail::accounts,
        )
        .offered(offer(&[])),
        external(
            world,
            of_mail("email.search", "Finds mail, newest first."),
            RECORD,
            mail::search,
        )
        .offered(offer(&[
            "query",
            "unread",
            "from",
            "since",
            "until",
            "mailbox",
            "accountId",
            "limit",
        ])),
        external(
            world,
            of_mail("email.read", "Reads one mail."),
            RECORD,
            mail::read,
        )
        .offered(offer(&["messageId"])),
        external(
            world,
            of_mail("email.thread", "Reads a thread of mail, oldest first."),
            RECORD,
            mail::thread,
        )
        .offered(offer(&["threadId"])),
        Tool::reading(
            of_mail(
                "email.attachment",
                "Reads a document or a picture that is attached to a mail.",
            ),
            RECORD,
            open,
        )
        .offered(offer(&["messageId", "number"]).shown_by(super::without_picture)),
        external(
            world,
            of_calendar("calendar.calendars", "Lists the calendars."),
            RECORD,
            calendar::calendars,
        )
        .offered(offer(&[])),
        external(
            world,
            of_calendar("calendar.events", "Lists the events between two times."),
            RECORD,
            calendar::events,
        )
        .offered(window),
        external(
            world,
            of_calendar("calendar.read", "Reads one event."),
            RECORD,
            calendar::read,
        )
        .offered(offer(&["calendarId", "eventId"])),
    ];
    readers.into_iter().chain(writing::tools(world)).collect()
}

fn offer(fields: &'static [&'static str]) -> Offer {
    Offer::of(fields)
        .transient()
        .without_noise(NOISE)
        .viewed_by(times::in_owners_zone)
}

fn reading<T: Resource>(
    name: &'static str,
    description: &'static str,
    capabilities: &'static [Capability],
) -> Declaration {
    Declaration {
        safety: Safety::REMOTE_READ,
        content: Content::PrivateAndUntrusted,
        switch: Switch {
            is_on: |settings| accounts::has_any::<T>(settings, false),
            hint: "Add an account with `odinn config mail add` or `odinn config calendar add`, and --confirm-impact.",
        },
        is_live_only: true,
        serves_schedules: Some(|settings: &Settings| accounts::has_any::<T>(settings, true)),
        ..Declaration::reading(name, description, capabilities)
    }
}
