//! What must hold of the command's own parser, whatever it is given. `tests/fuzz` drives it with
//! libFuzzer.

use crate::{
    failure::{is_unsafe, printable},
    markdown::Markdown,
};

/// A model's answer looks the same however it arrives, and sends the terminal no code of its own.
pub fn terminal_markdown(answer: &str) {
    let answer = printable(answer);
    let shown = |pieces: &mut dyn Iterator<Item = &str>| {
        let mut markdown = Markdown::default();
        let mut rows = Vec::from_iter(pieces.flat_map(|piece| markdown.add(piece)));
        markdown.preview();
        rows.extend(markdown.finish());
        rows.join("\n")
    };
    console::set_colors_enabled(false);
    let at_once = shown(&mut [answer.as_str()].into_iter());
    assert_eq!(at_once, shown(&mut answer.split_inclusive(|_| true)));
    assert!(!at_once.contains(is_unsafe));
}

#[test]
fn each_kept_case_passes() {
    let cases = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/fuzz/cases/terminal_markdown"
    );
    for case in std::fs::read_dir(cases).unwrap() {
        terminal_markdown(&std::fs::read_to_string(case.unwrap().path()).unwrap());
    }
}
