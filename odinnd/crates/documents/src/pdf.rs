use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, PlainTextOutput};

use crate::fault::Fault;

/// A page that cannot be read is named, and does not cost the others.
pub fn text(bytes: &[u8]) -> Result<String, Fault> {
    // Loading tries the empty password, which is all that a merely restricted file has.
    let document = Document::load_mem(bytes).map_err(|error| match error {
        pdf_extract::Error::Decryption(_) => Fault::Encrypted,
        _ => Fault::Damaged,
    })?;
    if document.is_encrypted() {
        return Err(Fault::Encrypted);
    }
    let pages: Vec<_> = document
        .get_pages()
        .into_keys()
        .map(|number| page(&document, number))
        .collect();
    if pages.iter().all(Option::is_none) {
        return Err(Fault::Damaged);
    }
    if pages.iter().flatten().all(String::is_empty) {
        return Err(Fault::Scanned);
    }
    let labelled = (1..).zip(&pages).map(|(number, page)| {
        let text = match page.as_deref() {
            None => "(This page cannot be read.)",
            Some("") => "(This page has no text. It is empty, or scanned.)",
            Some(text) => text,
        };
        format!("[Page {number}]\n{text}\n")
    });
    Ok(labelled.collect())
}

fn page(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let extract =
        || pdf_extract::output_doc_page(document, &mut PlainTextOutput::new(&mut text), number);
    // The library panics at fonts that it does not know.
    catch_unwind(AssertUnwindSafe(extract)).ok()?.ok()?;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Some(without_ligatures(&lines.collect::<Vec<_>>().join("\n")))
}

/// Or a search for `file` would miss `ﬁle`.
fn without_ligatures(text: &str) -> String {
    let ligatures = [
        ('ﬀ', "ff"),
        ('ﬁ', "fi"),
        ('ﬂ', "fl"),
        ('ﬃ', "ffi"),
        ('ﬄ', "ffl"),
    ];
    ligatures
        .into_iter()
        .fold(text.into(), |text, (ligature, letters)| {
            text.replace(ligature, letters)
        })
}
