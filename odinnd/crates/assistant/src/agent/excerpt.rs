//! Showing the start and the end of a text that is too long, and saying what lies between.

use odinn_core::text;
use serde_json::Value;

/// A longer line is broken, so that paging by lines reaches all of it.
const MAX_LINE_BYTES: usize = 1000;

/// `how` says how the rest is reached. It is in the first line, which outlasts a later clearing.
pub fn start_and_end(whole: &str, max_bytes: usize, how: &str) -> String {
    if whole.len() <= max_bytes {
        return whole.into();
    }
    let line_count = whole.lines().count();
    let heading = format!(
        "[{line_count} lines, {} bytes: too long to show whole. {how}]",
        whole.len()
    );
    let half = max_bytes.saturating_sub(heading.len() + 64) / 2;

    let start = text::first_bytes(whole, half);
    let start = start
        .rfind('\n')
        .map_or(start, |last_break| &start[..=last_break]);
    let end = text::last_bytes(whole, half);
    let end = end
        .trim_end()
        .find('\n')
        .map_or(end, |first_break| &end[first_break + 1..]);

    let first_missing = start.matches('\n').count() + 1;
    let last_missing = (line_count - end.lines().count()).max(first_missing);
    let start = start.strip_suffix('\n').unwrap_or(start);
    format!("{heading}\n{start}\n[Lines {first_missing} to {last_missing} are not shown.]\n{end}")
}

pub fn with_short_lines(whole: &str) -> String {
    let mut broken = String::with_capacity(whole.len());
    for mut line in whole.split_inclusive('\n') {
        while line.len() > MAX_LINE_BYTES + 1 {
            let most = text::first_bytes(line, MAX_LINE_BYTES);
            // After a space, where there is one, so that a search still finds each word.
            let end = most
                .rfind(' ')
                .filter(|&space| space > MAX_LINE_BYTES / 2)
                .map_or(most.len(), |space| space + 1);
            broken.extend([&line[..end], "\n"]);
            line = &line[end..];
        }
        broken += line;
    }
    broken
}

/// A result as lines that can be paged and searched. Its texts keep their own line breaks.
pub fn as_lines(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_lines)).join("\n"),
        Value::Object(fields) => {
            let lines = fields
                .iter()
                .map(|(name, value)| format!("{name}: {}", as_lines(value)));
            Vec::from_iter(lines).join("\n")
        }
        plain => plain.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(odinn_core::testing::seeded())]

        #[test]
        fn an_excerpt_fits_and_owns_up(whole in "[a \n界]{0,2000}", max in 200..3000_usize) {
            let shown = start_and_end(&whole, max, "Read on.");
            prop_assert!(shown.len() <= max);
            prop_assert!(shown == whole || shown.contains("are not shown"));
        }

        #[test]
        fn breaking_lines_loses_nothing(whole in "([a界]{0,600}[ \n]){0,6}") {
            let broken = with_short_lines(&whole);
            prop_assert!(broken.lines().all(|line| line.len() <= MAX_LINE_BYTES + 1));
            prop_assert_eq!(broken.replace('\n', ""), whole.replace('\n', ""));
        }
    }

    #[test]
    fn the_missing_lines_are_numbered_exactly() {
        let whole: String = (1..=1000).map(|number| format!("{number}\n")).collect();
        let shown = start_and_end(&whole, 160, "");
        let (start, end) = shown.split_once(" are not shown.]\n").unwrap();
        let (start, missing) = start.rsplit_once("\n[Lines ").unwrap();
        let number = |line: Option<&str>| line.unwrap().parse::<usize>().unwrap();
        let first = number(start.lines().last()) + 1;
        let last = number(end.lines().next()) - 1;
        assert_eq!(missing, format!("{first} to {last}"));
    }
}
