//! Replacing literal text in a file.

use std::num::NonZeroUsize;

use odinn_core::error::{Error, Result};
use odinn_proto::replies::ConflictCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Applied, Proposal,
    mutate::{self, ChangePath, Terms, required},
    plan::{self, ChangePlan, Planner},
    report::Report,
};

const MAX_PATCHES: usize = 16;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// `edit` takes `find` and `replace`, and `applyPatch` takes `patches`.
    operation: Operation,
    path: ChangePath,
    /// The old text, exactly as the file has it now. It must occur once.
    find: Option<String>,
    /// The new text.
    replace: Option<String>,
    /// Replace every occurrence.
    replace_all: Option<bool>,
    /// In place of `find` and `replace`, 1 to 16 edits. Each sees the result of the one before.
    patches: Option<Vec<Edit>>,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Operation {
    Edit,
    ApplyPatch,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Edit {
    find: String,
    replace: String,
    replace_all: Option<bool>,
    /// Which one to replace, from 1.
    occurrence: Option<NonZeroUsize>,
}

impl Patch {
    fn edits(&self) -> Result<Vec<Edit>> {
        let (field, edits) = match self.operation {
            Operation::ApplyPatch => ("patches", required("patches", &self.patches)?.clone()),
            Operation::Edit => {
                let find = required("find", &self.find)?.clone();
                let replace = required("replace", &self.replace)?.clone();
                (
                    "find",
                    vec![Edit {
                        find,
                        replace,
                        replace_all: self.replace_all,
                        occurrence: None,
                    }],
                )
            }
        };
        let fault = if !(1..=MAX_PATCHES).contains(&edits.len()) {
            "expected 1 to 16 patches"
        } else if edits.iter().any(|edit| edit.find.is_empty()) {
            "the text to find may not be empty"
        } else if edits
            .iter()
            .any(|edit| edit.replace_all == Some(true) && edit.occurrence.is_some())
        {
            "give `replaceAll` or `occurrence`, not both"
        } else if edits
            .iter()
            .enumerate()
            .any(|(index, edit)| edits[..index].contains(edit))
        {
            "a patch is listed twice"
        } else {
            return Ok(edits);
        };
        Err(Error::invalid_field(field, fault))
    }

    fn edited(&self, content: Vec<u8>, edits: &[Edit]) -> Result<String, ConflictCode> {
        let text = String::from_utf8(content).map_err(|_| ConflictCode::TypeMismatch)?;
        let edited = edits.iter().try_fold(text, |text, edit| {
            edit.apply(&text, self.terms.max_bytes.get())
        });
        edited.map_err(|code| match (self.operation, code) {
            (Operation::Edit, ConflictCode::PatchMiss) => ConflictCode::EditNotFound,
            (Operation::Edit, ConflictCode::PatchAmbiguous) => ConflictCode::EditAmbiguous,
            _ => code,
        })
    }
}

impl Edit {
    fn apply(&self, text: &str, max_bytes: usize) -> Result<String, ConflictCode> {
        // In a file whose lines all end in CRLF, an edit that is silent about CR means such lines.
        let all_crlf =
            text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
        let ending = if all_crlf && !self.find.contains('\r') && !self.replace.contains('\r') {
            "\r\n"
        } else {
            "\n"
        };
        let [find, replace] = [&self.find, &self.replace].map(|side| side.replace('\n', ending));

        let count = text.matches(&find).count();
        let index = match self.occurrence {
            _ if count == 0 => return Err(ConflictCode::PatchMiss),
            None if self.replace_all == Some(true) => {
                let bytes = (text.len() - count * find.len())
                    .saturating_add(count.saturating_mul(replace.len()));
                return if bytes > max_bytes {
                    Err(ConflictCode::BudgetExceeded)
                } else {
                    Ok(text.replace(&find, &replace))
                };
            }
            None if count > 1 => return Err(ConflictCode::PatchAmbiguous),
            occurrence => occurrence.map_or(0, |occurrence| occurrence.get() - 1),
        };
        let (start, _) = text
            .match_indices(&find)
            .nth(index)
            .ok_or(ConflictCode::PatchOccurrenceMiss)?;
        Ok([&text[..start], &replace, &text[start + find.len()..]].concat())
    }
}

impl Proposal for Patch {
    type Report = Report;

    fn applies(&self) -> bool {
        self.terms.applies()
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let ChangePath(path) = &self.path;
        let edits = self.edits()?;
        self.terms.plan(planner, path, false, |before| {
            let edited = match &before[path] {
                state if state.is_folder() => Err(ConflictCode::TypeMismatch),
                state if state.exists() => {
                    self.edited(plan::content(planner.workspace, path, state)?, &edits)
                }
                _ => Err(ConflictCode::StateMissing),
            };
            Ok(match edited {
                Ok(text) => mutate::rewrite(before, path, text.into(), None),
                Err(code) => ChangePlan::conflicting(code, path),
            })
        })
    }

    fn report(
        &self,
        _: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Report> {
        Ok(self.terms.report(&self.operation, plan, applied))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_replaces_what_it_names_and_keeps_line_endings() {
        for (text, edit, expected) in [
            ("a b", json!({"find": "b", "replace": "$0"}), Ok("a $0")),
            (
                "a a",
                json!({"find": "a", "replace": "b"}),
                Err(ConflictCode::PatchAmbiguous),
            ),
            (
                "a a",
                json!({"find": "a", "replace": "b", "occurrence": 2}),
                Ok("a b"),
            ),
            (
                "a a",
                json!({"find": "a", "replace": "b", "occurrence": 3}),
                Err(ConflictCode::PatchOccurrenceMiss),
            ),
            (
                "aaaa",
                json!({"find": "a", "replace": "too long", "replaceAll": true}),
                Err(ConflictCode::BudgetExceeded),
            ),
            (
                "\u{feff}a\r\nb\r\n",
                json!({"find": "a\nb", "replace": "c\nd"}),
                Ok("\u{feff}c\r\nd\r\n"),
            ),
            (
                "a\r\nb\r\n",
                json!({"find": "\r\n", "replace": "\n", "replaceAll": true}),
                Ok("a\nb\n"),
            ),
            (
                "a\r\nb\n",
                json!({"find": "b", "replace": "c\nd"}),
                Ok("a\r\nc\nd\n"),
            ),
        ] {
            assert_eq!(
                Edit::deserialize(&edit).unwrap().apply(text, 20),
                expected.map(String::from),
                "{edit}"
            );
        }
    }
}
