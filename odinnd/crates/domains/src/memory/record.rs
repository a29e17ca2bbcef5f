//! A memory, and the fields that one is made from.

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::{self, Text},
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use sqlx::SqliteConnection;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::records::{Label, Prose, ShortText, Tags, new_id, projects, sessions};

pub const SUMMARY_CHARS: usize = 280;
const MAX_NAMESPACE_SEGMENTS: usize = 32;

#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    sqlx::Type,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Project,
    Person,
    Artifact,
    Correction,
    Procedure,
    Decision,
    Preference,
    System,
}

#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    sqlx::Type,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
pub enum Tier {
    L0,
    #[default]
    L1,
    L2,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScopeType {
    #[default]
    Global,
    Project,
    Session,
}

impl ScopeType {
    /// The value of the `scope` column.
    pub fn key(self, id: Option<&str>) -> String {
        format!("{}:{}", json::word(&self), id.unwrap_or_default())
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub scope_type: ScopeType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    project_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
}

/// A scope as a caller names it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScopeFields {
    pub scope_type: Option<ScopeType>,
    pub scope_id: Option<Label>,
    pub project_id: Option<Label>,
    pub session_id: Option<Label>,
}

impl ScopeFields {
    /// Fails unless the fields agree.
    pub fn agreed(self) -> Result<Scope> {
        let [scope_id, project_id, session_id] =
            [self.scope_id, self.project_id, self.session_id].map(|id| id.map(String::from));
        let scope_type = self.scope_type.unwrap_or(match (&session_id, &project_id) {
            (Some(_), _) => ScopeType::Session,
            (None, Some(_)) => ScopeType::Project,
            (None, None) => ScopeType::Global,
        });
        let one_id = |named: Option<String>| match (named, scope_id.clone()) {
            (Some(named), Some(scope_id)) if named != scope_id => None,
            (named, scope_id) => named.or(scope_id),
        };
        let scope = match scope_type {
            ScopeType::Global => scope_id
                .as_ref()
                .or(project_id.as_ref())
                .or(session_id.as_ref())
                .is_none()
                .then(Scope::default),
            ScopeType::Project => one_id(project_id)
                .filter(|_| session_id.is_none())
                .map(|id| Scope {
                    scope_type,
                    scope_id: Some(id.clone()),
                    project_id: Some(id),
                    session_id: None,
                }),
            ScopeType::Session => one_id(session_id).map(|id| Scope {
                scope_type,
                scope_id: Some(id.clone()),
                project_id,
                session_id: Some(id),
            }),
        };
        scope.ok_or_else(|| {
            Error::invalid(
                "`scopeType`, `scopeId`, `projectId` and `sessionId` do not name one scope",
            )
            .hint("Give just `projectId`, just `sessionId`, or neither.")
        })
    }
}

impl Scope {
    pub fn key(&self) -> String {
        self.scope_type.key(self.scope_id.as_deref())
    }

    /// Fails unless its project or session exists. A session brings its project.
    pub async fn confirm(&mut self, db: &mut SqliteConnection) -> Result<()> {
        match (&self.session_id, self.project_id.as_deref()) {
            (Some(session), claimed) => {
                self.project_id = Some(sessions::project_of(db, session, claimed).await?)
            }
            (None, Some(project)) => drop(projects::status(db, project).await?),
            (None, None) => {}
        }
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub id: String,
    /// Always `memory`.
    r#type: String,
    /// Always `active`.
    status: String,
    pub kind: Kind,
    pub subject: String,
    pub namespace: String,
    pub tier: Tier,
    pub summary: String,
    pub text: String,
    pub tags: Tags<32>,
    pub source: String,
    pub authority: String,
    #[serde(serialize_with = "without_needless_point")]
    pub confidence: f64,
    pub safe_to_act: String,
    pub avoid: String,
    /// It is part of the profile.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub pinned: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(flatten)]
    pub scope: Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    schema_version: u8,
    pub at: Time,
}

impl Memory {
    /// As a model is shown it in the profile.
    pub fn with_warnings(&self) -> String {
        let warnings = [("Safe to do", &self.safe_to_act), ("Avoid", &self.avoid)];
        let stated = warnings.into_iter().filter(|(_, words)| !words.is_empty());
        stated.fold(self.text.clone(), |text, (label, words)| {
            format!("{text} ({label}: {words})")
        })
    }

    pub(super) fn characters(&self) -> usize {
        self.with_warnings().chars().count()
    }
}

/// Where a memory came from.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "MemoryOrigin")]
pub struct Origin {
    pub via: Via,
    pub run_id: String,
    /// The chat, which may have been deleted since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "MemoryVia")]
pub enum Via {
    /// You stored it yourself.
    Owner,
    /// A model took it from your words.
    Chat,
    /// A model wrote it after reading something else.
    Reading,
    /// The pass after a chat found it in your messages.
    Learning,
}

fn without_needless_point<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.fract() == 0.0 {
        serializer.serialize_i64(*number as i64)
    } else {
        serializer.serialize_f64(*number)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewMemory {
    pub text: Prose,
    /// The text's first 280 characters by default.
    pub summary: Option<ShortText>,
    #[serde(default)]
    pub kind: Kind,
    /// `general` by default.
    pub subject: Option<ShortText>,
    #[serde(default)]
    pub tier: Tier,
    /// A path such as `team/on-call`; `<kind>/<subject>` by default.
    pub namespace: Option<ShortText>,
    #[serde(default)]
    pub tags: Tags<32>,
    /// Held to 0..1; 1 by default.
    pub confidence: Option<f64>,
    /// `user-reviewed` by default.
    pub authority: Option<Label>,
    pub source: Option<Label>,
    #[serde(default)]
    pub safe_to_act: ShortText,
    #[serde(default)]
    pub avoid: ShortText,
    pub expires_at: Option<Time>,
    /// Put it in the profile, which a model gets with every request.
    #[serde(default, alias = "pin")]
    pub pinned: bool,
    #[serde(flatten)]
    pub scope: ScopeFields,
}

impl NewMemory {
    pub fn finish(self) -> Result<Memory> {
        let subject = Text::or(self.subject, "general");
        let usual = || match self.kind {
            Kind::Preference => "user/preferences".into(),
            Kind::Person => "user/persons".into(),
            kind => {
                let whole = namespace(&format!("{}/{subject}", json::word(&kind)));
                whole
                    .split('/')
                    .take(MAX_NAMESPACE_SEGMENTS)
                    .collect::<Vec<_>>()
                    .join("/")
            }
        };
        let namespace = self
            .namespace
            .as_deref()
            .map(namespace)
            .filter(|given| !given.is_empty())
            .unwrap_or_else(usual);
        if namespace.split('/').count() > MAX_NAMESPACE_SEGMENTS {
            return Err(Error::invalid_field(
                "namespace",
                format_args!("it has over {MAX_NAMESPACE_SEGMENTS} parts"),
            ));
        }
        Ok(Memory {
            id: new_id("mem"),
            r#type: "memory".into(),
            status: "active".into(),
            kind: self.kind,
            subject,
            namespace,
            tier: self.tier,
            summary: Text::or(self.summary, text::first_chars(&self.text, SUMMARY_CHARS)),
            text: self.text.into(),
            tags: self.tags,
            source: Text::or(self.source, "local"),
            authority: Text::or(self.authority, "user-reviewed"),
            confidence: self.confidence.unwrap_or(1.0).clamp(0.0, 1.0),
            safe_to_act: self.safe_to_act.into(),
            avoid: self.avoid.into(),
            pinned: self.pinned,
            origin: None,
            scope: self.scope.agreed()?,
            expires_at: self.expires_at,
            supersedes: None,
            reason: None,
            schema_version: 1,
            at: Time::now(),
        })
    }
}

/// The one spelling of a namespace.
pub fn namespace(typed: &str) -> String {
    let is_kept =
        |c: char| c.is_alphanumeric() || is_combining_mark(c) || matches!(c, '.' | '_' | '-');
    let typed: String = typed
        .strip_prefix("memory://")
        .unwrap_or(typed)
        .nfc()
        .collect();
    let segments = typed.split(['/', '\\']).map(|segment| {
        segment
            .replace(|c| !is_kept(c), "-")
            .trim_matches('-')
            .to_owned()
    });
    segments
        .filter(|segment| !segment.is_empty())
        .collect::<Vec<_>>()
        .join("/")
}

/// Text as it is compared where case does not count.
pub fn caseless(text: &str) -> String {
    text.nfc()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use odinn_core::testing::seeded;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn namespaces() {
        for (typed, expected) in [
            ("memory://team\\on call/", "team/on-call"),
            ("/-a-//!/日本 語", "a/日本-語"),
            ("e\u{301}", "é"),
        ] {
            assert_eq!(namespace(typed), expected);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_namespace_is_its_own_spelling(typed in "(\\PC|[/\\\\ a-]){0,20}") {
            prop_assert_eq!(namespace(&namespace(&typed)), namespace(&typed));
        }
    }
}
