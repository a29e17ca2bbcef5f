//! What must hold of Odinn's own parsers, whatever they are given. `tests/fuzz` drives these with
//! cargo-fuzz.

use std::path::{Component, Path};

use odinn_assistant::agent::textual;
use odinn_core::{
    paging::{PageSize, Place},
    secrets::Redactor,
};
use odinn_domains::{
    files::workspace::WorkspacePath,
    models::{partial::PartialReply, wire::FORMATS},
};
use odinn_engine::runs::AnswerFilter;

use crate::{admin::lifecycle::release, extensions::capsules::archive};

const KEY: &str = "planted-key-é";

pub fn paths(typed: &str) {
    let Ok(path) = WorkspacePath::try_from(typed.to_owned()) else {
        return;
    };
    let mut parts = Path::new(path.as_str()).components();
    assert!(path.is_root() || parts.all(|part| matches!(part, Component::Normal(_))));
    assert_eq!(WorkspacePath::try_from(path.to_string()), Ok(path));
}

pub fn cursors(cursor: &str) {
    let opens = |request| Place::new(request, PageSize::<1>::default(), Some(cursor)).is_ok();
    assert!(!(opens("one") && opens("another")));
}

/// Each line is the data of one event.
pub fn provider_streams(stream: &str) {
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
pub fn calls_in_text(answer: &str) {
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
pub fn manifests(text: &str) {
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

pub fn redaction(text: &str) {
    let redactor = Redactor::knowing([KEY]);
    assert!(!redactor.redact(text).contains(KEY));
    assert!(!redactor.redact_content(text).contains(KEY));
}

#[test]
fn each_kept_case_passes() {
    let targets = [
        ("paths", paths as fn(&str)),
        ("cursors", cursors),
        ("provider_streams", provider_streams),
        ("calls_in_text", calls_in_text),
        ("manifests", manifests),
        ("redaction", redaction),
    ];
    for (name, target) in targets {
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
