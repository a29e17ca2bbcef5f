//! What must hold of Odinn's own parsers, whatever they are given. `tests/fuzz` drives these with
//! libFuzzer.

use std::{
    io::{Cursor, Write},
    path::{Component, Path},
};

use jiff::{Timestamp, tz::TimeZone};
use odinn_assistant::agent::textual;
use odinn_core::{
    clock::Time,
    config,
    json::{self, Object, Written},
    paging::{PageSize, Place},
    secrets::Redactor,
    text::{
        diff::{self, Headings},
        markdown,
        merge::{self, Side},
        visible,
    },
};
use odinn_documents::Opened;
use odinn_domains::{
    files::workspace::WorkspacePath,
    memory::Period,
    models::{partial::PartialReply, wire::FORMATS},
    moment,
    outside::{calendar, mail, web::Page},
};
use odinn_engine::{cron, runs::AnswerFilter};
use zip::write::SimpleFileOptions;

use crate::{admin::lifecycle::release, extensions::capsules::archive};

pub type Target = fn(&str);

pub const TARGETS: [(&str, Target); 14] = [
    ("paths", paths),
    ("cursors", cursors),
    ("provider_streams", provider_streams),
    ("calls_in_text", calls_in_text),
    ("manifests", manifests),
    ("redaction", redaction),
    ("times", times),
    ("calendars", calendars),
    ("mails", mails),
    ("pages", pages),
    ("edits", edits),
    ("settings", settings),
    ("arguments", arguments),
    ("word_documents", word_documents),
];

const KEY: &str = "planted-key-é";

/// Two days before the clocks go forward in [`zone`].
const NOW: Time = Time(1_806_019_200_000);
const DAY: i64 = 86_400_000;

/// It parts the texts of a target that takes several.
const DIVIDER: &str = "\n--\n";

fn zone() -> TimeZone {
    TimeZone::get("Europe/Berlin").expect("the machine has tzdata")
}

fn paths(typed: &str) {
    let Ok(path) = WorkspacePath::try_from(typed.to_owned()) else {
        return;
    };
    let mut parts = Path::new(path.as_str()).components();
    assert!(path.is_root() || parts.all(|part| matches!(part, Component::Normal(_))));
    assert_eq!(WorkspacePath::try_from(path.to_string()), Ok(path));
}

fn cursors(cursor: &str) {
    let opens = |request| Place::new(request, PageSize::<1>::default(), Some(cursor)).is_ok();
    assert!(!(opens("one") && opens("another")));
}

/// Each line is the data of one event.
fn provider_streams(stream: &str) {
    for format in FORMATS {
        let mut partial = PartialReply::default();
        let mut told = String::new();
        for event in stream
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
        {
            format.0.decode(&mut partial, &event);
            told += partial.fresh_text(Some(KEY));
            // The client reads no further.
            if partial.is_closed {
                break;
            }
        }
        partial.is_closed = true;
        told += partial.fresh_text(Some(KEY));
        assert_eq!(told, partial.text);
        assert!(!told.contains(KEY));
    }
}

/// What is shown while an answer arrives starts its prose, and how it arrives changes nothing.
fn calls_in_text(answer: &str) {
    let mut scanner = textual::Scanner::new(true);
    let mut shown = String::new();
    for piece in answer.split_inclusive(|_| true) {
        let fresh = scanner.push(piece);
        if fresh.takes_back {
            shown.clear();
        }
        shown += &fresh.text;
    }
    let reading = scanner.finish();
    assert_eq!(reading, textual::read(answer, true));
    assert!(reading.prose.starts_with(&shown) || answer.contains("</") || answer.contains("[/"));
}

/// The text is taken as a release's manifest, and as a capsule's with a list of entries after it.
fn manifests(text: &str) {
    if let Ok(manifest) = serde_json::from_str::<release::Manifest>(text) {
        assert!(!manifest.artifact().is_ok_and(|name| name.contains('/')));
    }
    archive::unpack(text.as_bytes()).ok();
    let (manifest, others) = text.split_once('\n').unwrap_or((text, ""));
    let names = [
        archive::MANIFEST,
        archive::RUN,
        archive::EVENTS,
        archive::ENVIRONMENT,
    ];
    let entries: archive::Entries = names
        .into_iter()
        .chain(others.lines())
        .map(|name| (name.into(), manifest.into()))
        .collect();
    if let Ok((_, unpacked)) = archive::pack(entries).and_then(|packed| archive::unpack(&packed)) {
        assert!(
            unpacked
                .keys()
                .all(|name| !name.starts_with('/') && name.split('/').all(|part| part != ".."))
        );
    }
}

fn redaction(text: &str) {
    let redactor = Redactor::knowing([KEY]);
    assert!(!redactor.redact(text).contains(KEY));
    assert!(!redactor.redact_content(text).contains(KEY));
}

/// The text is taken as each way in which people write a time or a schedule.
fn times(text: &str) {
    for read in [cron::moment::at, cron::moment::after] {
        assert!(!read(text, NOW, &zone()).is_ok_and(|time| time < NOW));
    }
    if let Ok(pattern) = cron::Pattern::new(text, "Europe/Berlin") {
        assert!(!pattern.next_after(NOW).is_ok_and(|next| next <= NOW));
    }
    let now = Timestamp::from_millisecond(NOW.0).unwrap_or_default();
    moment::period(Some(text), Some(text), &now.to_zoned_datetime(zone())).ok();
    Period::in_query(text, NOW);
}

fn calendars(document: &str) {
    let window = NOW..Time(NOW.0 + 14 * DAY);
    let listing = calendar::occurrences::within(&[document.into()], &window, &zone(), 10);
    assert!(listing.items.len() <= 10);
}

/// Nothing that a reply takes from a mail can start a header of its own.
fn mails(text: &str) {
    let mail = mail::RawMail {
        uid: mail::Uid {
            mailbox: "INBOX".into(),
            validity: 1,
            number: 1,
        },
        received_at: None,
        is_unread: true,
        is_whole: true,
        bytes: text.into(),
    };
    mail.message("home");
    mail.attachment(1);
    let original = mail.as_original();
    let mut taken = original.reply_to.iter().chain(&original.references);
    assert!(taken.all(|value| !value.contains(['\r', '\n'])));
}

/// The text is taken as a page from the web, and as Markdown from a model.
fn pages(text: &str) {
    Page::of_html(text, None);
    let html = markdown::to_html(text);
    assert!(!html.contains("<script") && !html.contains("<img"));
}

/// A file, and what two sides have made of it.
fn edits(texts: &str) {
    let mut texts = texts.split(DIVIDER).map(str::as_bytes);
    let [base, ours, theirs] = [(); 3].map(|()| texts.next().unwrap_or_default());
    let merged =
        |sides: [&[u8]; 2]| merge::three_way(base, sides.map(|text| Side { name: "side", text }));
    assert_eq!(merged([ours, base]).text, ours);
    assert_eq!(merged([ours, ours]).text, ours);
    assert_eq!(
        merged([ours, theirs]).has_conflicts,
        merged([theirs, ours]).has_conflicts
    );
    assert_eq!(
        diff::exact_hunks(base, ours, Headings::Shown).is_empty(),
        base == ours
    );
    assert_eq!(visible::text(base) == visible::text(ours), base == ours);
}

/// A configuration as it is written, and the one that is saved over it.
fn settings(texts: &str) {
    let read = |text: &str| Written::parse("config.json", text.as_bytes())?.object();
    let (text, other) = texts.split_once(DIVIDER).unwrap_or((texts, "{}"));
    if let (Ok(old), Ok(new)) = (read(text), read(other))
        && let Ok(rewritten) = config::rewrite(text, &old, &new)
    {
        assert_eq!(read(&rewritten).ok(), Some(new));
    }
}

/// A schema, as an MCP server may send it, and what a model has written for it.
fn arguments(texts: &str) {
    json::refusal_of_rpc(texts.as_bytes());
    let (schema, input) = texts.split_once(DIVIDER).unwrap_or_default();
    let (Ok(schema), Ok(written)) = (
        serde_json::from_str(schema),
        serde_json::from_str::<Object>(input),
    ) else {
        return;
    };
    let mut read = written.clone();
    json::read_by_schema(&mut read, &schema);
    assert!(read.keys().all(|name| written.contains_key(name)));
}

/// The text is taken as the body of a DOCX file.
fn word_documents(xml: &str) {
    let mut file = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    file.start_file("word/document.xml", stored)
        .expect("memory takes it");
    file.write_all(xml.as_bytes()).expect("memory takes it");
    let file = file.finish().expect("memory takes it").into_inner();
    if let Ok(Opened::Text(text)) = odinn_documents::child::open(&file) {
        assert!(text.is_empty() || text.starts_with("[Page 1]\n"));
    }
}

#[test]
fn each_kept_case_passes() {
    for (name, target) in TARGETS {
        for case in Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../tests/fuzz/cases")
            .join(name)
            .read_dir()
            .unwrap()
        {
            target(&std::fs::read_to_string(case.unwrap().path()).unwrap());
        }
    }
}
