//! Puts the elements of a hand-written list in a new order, each with its comments.

use std::ops::Range;

use jsonc_parser::{CollectOptions, ast, common::Ranged, parse_to_ast};
use serde_json::Value;

use crate::json::Written;

/// `text` with its lists in the order that they have in `new`, and `old` to match. Nothing is added
/// or removed.
pub fn reorder(text: &str, old: &mut Value, new: &Value) -> String {
    let mut moves = Vec::new();
    if let Some(root) = parse_to_ast(text, &CollectOptions::default(), &Written::SYNTAX)
        .ok()
        .and_then(|parsed| parsed.value)
    {
        plan(text, &root, old, new, &mut moves);
    }
    moves.sort_by_key(|(to, _)| (to.start, to.end));
    let mut reordered = String::new();
    let mut copied = 0;
    for (to, from) in moves {
        reordered.extend([&text[copied..to.start], &text[from]]);
        copied = to.end;
    }
    reordered + &text[copied..]
}

/// Each move is a place in the text, and the part of the text that goes there.
fn plan(
    text: &str,
    node: &ast::Value<'_>,
    old: &mut Value,
    new: &Value,
    moves: &mut Vec<(Range<usize>, Range<usize>)>,
) {
    match (node, old, new) {
        (ast::Value::Object(object), Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                if let Some((property, new)) = object.get(key).zip(new.get(key)) {
                    plan(text, &property.value, old, new, moves);
                }
            }
        }
        (ast::Value::Array(array), Value::Array(old), Value::Array(new))
            if array.elements.len() == old.len() =>
        {
            let Some(parts) = parts(text, array) else {
                return;
            };
            let rank = |&index: &usize| new.iter().position(|value| *value == old[index]);
            let slots: Vec<usize> = (0..old.len())
                .filter(|index| rank(index).is_some())
                .collect();
            let mut sources = slots.clone();
            sources.sort_by_key(rank);
            let before = old.clone();
            for (slot, source) in slots.into_iter().zip(sources) {
                moves.extend(parts[slot].clone().into_iter().zip(parts[source].clone()));
                old[slot] = before[source].clone();
            }
        }
        _ => {}
    }
}

/// For each element: the lines above it, itself, and what follows its comma. `None` unless each has
/// lines of its own.
fn parts(text: &str, array: &ast::Array<'_>) -> Option<Vec<[Range<usize>; 3]>> {
    let line_end = |from: usize| Some(from + text[from..].find(['\r', '\n'])?);
    let mut start = line_end(array.start())?;
    let parts_of = |element: &ast::Value<'_>| {
        let end =
            line_end(element.end()).filter(|&end| start < element.start() && end < array.end())?;
        let remark = element.end() + usize::from(text[element.end()..].starts_with(','));
        let above = std::mem::replace(&mut start, end)..element.start();
        let after = text[remark..end].trim_start();
        let is_plain = (after.is_empty() || after.starts_with("//"))
            && !text[above.clone()].trim_start().starts_with(',');
        is_plain.then_some([above, element.start()..element.end(), remark..end])
    };
    array.elements.iter().map(parts_of).collect()
}
