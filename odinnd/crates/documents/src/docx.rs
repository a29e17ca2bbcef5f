//! A Word document has no pages until it is laid out. They are counted by the breaks that its
//! author made, or those that Word noted when it last saved it.

use std::io::{self, Cursor};

use roxmltree::{Document, Node};
use zip::ZipArchive;

use crate::fault::Fault;

const BODY: &str = "word/document.xml";
const NOTES: [(&str, &str); 3] = [
    ("Footnotes", "word/footnotes.xml"),
    ("Endnotes", "word/endnotes.xml"),
    ("Comments", "word/comments.xml"),
];
/// Stands for a page break until the pages are numbered. XML cannot hold it.
const FORM_FEED: char = '\u{c}';

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

pub fn text(mut archive: Archive<'_>) -> Result<String, Fault> {
    let body = part(&mut archive, BODY)?;
    // After a break of the author's, Word notes the same one again.
    let pages = body
        .split(FORM_FEED)
        .map(str::trim)
        .filter(|page| !page.is_empty());
    let mut text: String = (1..)
        .zip(pages)
        .map(|(number, page)| format!("[Page {number}]\n{page}\n"))
        .collect();
    for (title, name) in NOTES {
        if archive.index_for_name(name).is_some() {
            let notes = part(&mut archive, name)?;
            if !notes.trim().is_empty() {
                text += &format!("[{title}]\n{}\n", notes.trim());
            }
        }
    }
    Ok(text)
}

fn part(archive: &mut Archive<'_>, name: &str) -> Result<String, Fault> {
    let xml = io::read_to_string(archive.by_name(name)?).map_err(|error| match error.kind() {
        io::ErrorKind::OutOfMemory => Fault::TooMuchMemory,
        _ => Fault::Damaged,
    })?;
    let document = Document::parse(&xml).map_err(|_| Fault::Damaged)?;
    Ok(text_within(document.root()))
}

fn text_within(node: Node<'_, '_>) -> String {
    node.children().map(text_of).collect()
}

fn text_of(node: Node<'_, '_>) -> String {
    let is_page_break = || {
        node.attributes()
            .any(|attribute| attribute.name() == "type" && attribute.value() == "page")
    };
    match node.tag_name().name() {
        "t" => node.text().unwrap_or_default().into(),
        "tab" => "\t".into(),
        "noBreakHyphen" => "-".into(),
        "lastRenderedPageBreak" => FORM_FEED.into(),
        "br" if is_page_break() => FORM_FEED.into(),
        "br" | "cr" => "\n".into(),
        "pPr" => paragraph_mark(node).into(),
        // What a tracked change has moved away, and a second copy for older readers.
        "moveFrom" | "Fallback" => String::new(),
        "p" => text_within(node) + "\n",
        "tc" => text_within(node).trim_end_matches('\n').replace('\n', " ") + "\t",
        "tr" => text_within(node).trim_end_matches('\t').to_owned() + "\n",
        _ => text_within(node),
    }
}

fn paragraph_mark(properties: Node<'_, '_>) -> &'static str {
    let has = |name| {
        properties
            .children()
            .any(|property| property.tag_name().name() == name)
    };
    if has("numPr") { "- " } else { "" }
}
