//! What a file has, where an edit expected something else.

use odinn_core::text;

const MAX_LINES: usize = 20;
const MAX_OCCURRENCES: usize = 5;
const MAX_LINE_BYTES: usize = 300;
/// Below this, two lines have only chance in common.
const MIN_LIKENESS: f64 = 0.3;

/// The lines at which `find` starts, or else those that are most like it. Each has its number.
pub fn lines(content: &str, find: &str) -> Option<String> {
    let lines: Vec<&str> = content.lines().collect();
    let starts = content.match_indices(find).take(MAX_OCCURRENCES);
    let mut indices: Vec<usize> = starts
        .map(|(start, _)| content[..start].matches('\n').count())
        .collect();
    indices.dedup();
    if indices.is_empty() {
        indices = likest_stretch(&lines, find)?.collect();
    }
    let numbered = indices
        .into_iter()
        .filter_map(|index| Some(format!("{}\t{}", index + 1, clipped(lines.get(index)?))));
    Some(numbered.collect::<Vec<_>>().join("\n"))
}

/// It is placed by the longest line of `find`, which is the least likely to occur elsewhere.
fn likest_stretch(lines: &[&str], find: &str) -> Option<std::ops::Range<usize>> {
    let (place, longest) = find
        .lines()
        .take(MAX_LINES)
        .enumerate()
        .max_by_key(|(_, line)| line.trim().len())?;
    let likenesses = lines
        .iter()
        .map(|line| strsim::sorensen_dice(clipped(line), clipped(longest)));
    let (index, likeness) = likenesses
        .enumerate()
        .rev()
        .max_by(|(_, one), (_, other)| one.total_cmp(other))?;
    let start = index.saturating_sub(place);
    let length = find.lines().count().min(MAX_LINES);
    (likeness >= MIN_LIKENESS).then_some(start.saturating_sub(1)..start + length + 1)
}

fn clipped(line: &str) -> &str {
    text::first_bytes(line, MAX_LINE_BYTES)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_miss_shows_the_likest_lines_and_an_ambiguity_each_place() {
        let content = "use a;\n\nfn total() {\n\tsum(prices)\n}\nsum(taxes)\n";
        for (find, expected) in [
            (
                "    sum(prices)\n}",
                Some("3\tfn total() {\n4\t\tsum(prices)\n5\t}\n6\tsum(taxes)"),
            ),
            ("sum(", Some("4\t\tsum(prices)\n6\tsum(taxes)")),
            ("qqqq", None),
        ] {
            assert_eq!(super::lines(content, find).as_deref(), expected);
        }
    }
}
