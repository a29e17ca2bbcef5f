//! The one error type. Its kind picks the HTTP status and the gRPC code; nothing reads its text.

use std::{fmt, sync::Arc};

pub type Result<T, E = Error> = std::result::Result<T, E>;

const ORPHANED: &str = "CANCELLED";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    /// Valid in itself, but not in the present state.
    Conflict,
    NotFound,
    Policy,
    /// A feature that is off, or authority that the caller does not hold.
    Forbidden,
    /// Nothing went wrong, but nothing has run: the call waits for the operator.
    Pending,
    /// There is too much waiting already.
    Busy,
    Timeout,
    /// Another machine failed, or would not do.
    Remote,
    /// An effect may or may not have happened, so the run needs review.
    Uncertain,
    Unavailable,
    Internal,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    /// The cause, in words that quote nothing private.
    pub message: String,
    /// What the cause is about. It may quote the input, so a private tool's record leaves it out.
    detail: Option<Box<str>>,
    /// The detail quotes nothing private, so a job may keep it. The record still leaves it out.
    is_detail_harmless: bool,
    /// The dotted path of the JSON field at fault.
    pub field: Option<Box<str>>,
    next_action: Option<Box<str>>,
    /// For the few causes that a caller acts on.
    pub code: Option<&'static str>,
    /// What a door answers in place of the usual failure. [`Kind::Pending`] always has one.
    pub reply: Option<Box<serde_json::Value>>,
    /// What a model said of its work when it had run out of turns.
    pub last_words: Option<Arc<String>>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            detail: None,
            is_detail_harmless: false,
            field: None,
            next_action: None,
            code: None,
            reply: None,
            last_words: None,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub fn invalid_field(field: &str, reason: impl fmt::Display) -> Self {
        Self {
            field: Some(field.into()),
            ..Self::invalid(format!("invalid `{field}`")).about(reason)
        }
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Kind::Conflict, message)
    }

    pub fn not_found(what: &str, id: impl fmt::Display) -> Self {
        Self::new(Kind::NotFound, format!("{what} not found")).about(id)
    }

    pub fn pending(message: String, reply: serde_json::Value) -> Self {
        Self::new(Kind::Pending, message).replying(reply)
    }

    pub fn replying(self, reply: serde_json::Value) -> Self {
        Self {
            reply: Some(Box::new(reply)),
            ..self
        }
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Kind::Internal, message)
    }

    pub fn shutting_down() -> Self {
        Self::new(Kind::Unavailable, "the daemon is shutting down")
            .hint("Try again once it has started.")
    }

    pub fn cancelled() -> Self {
        Self::new(Kind::Unavailable, "the run was cancelled").hint("Run it again.")
    }

    /// What the work was for has been removed, so it counts as cancelled.
    pub fn orphaned(cause: &str) -> Self {
        Self::conflict(cause).coded(ORPHANED)
    }

    pub fn is_orphaned(&self) -> bool {
        self.code == Some(ORPHANED)
    }

    pub fn coded(self, code: &'static str) -> Self {
        Self {
            code: Some(code),
            ..self
        }
    }

    /// The same error in other words.
    pub fn retold(&self, message: String) -> Self {
        Self {
            message,
            detail: None,
            ..self.clone()
        }
    }

    /// What a model is told of the cause.
    pub fn code(&self) -> &'static str {
        self.code.unwrap_or(match self.kind {
            Kind::Invalid => "INVALID_INPUT",
            Kind::NotFound => "NOT_FOUND",
            Kind::Conflict => "CONFLICT",
            Kind::Policy | Kind::Forbidden => "POLICY_DENIED",
            Kind::Timeout => "TIMED_OUT",
            _ => "TOOL_FAILED",
        })
    }

    pub fn about(self, detail: impl fmt::Display) -> Self {
        Self {
            detail: Some(detail.to_string().into()),
            is_detail_harmless: false,
            ..self
        }
    }

    /// [`Self::about`], for a detail that the owner needs even when nobody was watching.
    pub fn explained(self, detail: impl fmt::Display) -> Self {
        Self {
            is_detail_harmless: true,
            ..self.about(detail)
        }
    }

    /// Adds a sentence that quotes nothing private to the detail.
    pub fn adding(self, more: impl fmt::Display) -> Self {
        match &self.detail {
            Some(detail) => Self {
                detail: Some(format!("{}. {more}", detail.trim_end_matches('.')).into()),
                ..self
            },
            None => self.explained(more),
        }
    }

    pub fn detail(&self) -> Option<&str> {
        self.detail.as_deref()
    }

    pub fn is_explained(&self) -> bool {
        self.is_detail_harmless
    }

    pub fn with_last_words(self, words: &str) -> Self {
        Self {
            last_words: (!words.trim().is_empty()).then(|| Arc::new(words.into())),
            ..self
        }
    }

    pub fn hint(self, next_action: impl Into<Box<str>>) -> Self {
        Self {
            next_action: Some(next_action.into()),
            ..self
        }
    }

    /// Says where it happened: in which file, line or step.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    /// For an error about a field of something that is itself the field `parent`.
    pub fn under(self, parent: &str) -> Self {
        match &self.field {
            Some(field) => self.about_field(&format!("{parent}.{field}")),
            None => self.within(parent),
        }
    }

    /// The reverse. `None` if the error is about something else.
    pub fn inside(&self, parent: &str) -> Option<Self> {
        match self.field.as_ref()?.strip_prefix(parent)? {
            "" => Some(
                Self {
                    field: None,
                    ..self.retold("it is not valid".into())
                }
                .about(self.detail.as_ref()?),
            ),
            rest => Some(self.about_field(rest.strip_prefix('.')?)),
        }
    }

    fn about_field(&self, field: &str) -> Self {
        Self {
            field: Some(field.into()),
            message: format!("invalid `{field}`"),
            ..self.clone()
        }
    }

    pub fn next_action(&self) -> &str {
        self.next_action.as_deref().unwrap_or(match self.kind {
            Kind::Invalid => "Correct the request and send it again.",
            Kind::Conflict => "Read the current state, then try again.",
            Kind::NotFound => "Check the id.",
            Kind::Policy | Kind::Forbidden => {
                "Run `odinn gatewatch preview` to see the whole decision."
            }
            Kind::Pending => "`odinn approvals` lists what waits.",
            Kind::Busy | Kind::Timeout => "Try again, or ask for less at once.",
            Kind::Uncertain => "Check whether it took effect, then run `odinn job resolve`.",
            Kind::Remote => "Check the network, then try again.",
            Kind::Unavailable | Kind::Internal => "Run `odinn doctor`, and see `odinn logs`.",
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(detail) => write!(f, "{}: {detail}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_panic() {
            Self::internal("a bug in Odinn stopped this request")
        } else {
            Self::shutting_down()
        }
    }
}

/// For an edit that names the version which its author `read`. One that names none always passes.
pub fn check_version<T: PartialEq>(what: &str, read: Option<T>, present: T) -> Result<()> {
    if read.is_some_and(|read| read != present) {
        let error = Error::conflict(format!("the {what} has changed since it was read"));
        return Err(error.hint("Read it again, and apply the change to that."));
    }
    Ok(())
}

/// The end of a chain of causes, which is the one that says what to mend.
pub fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// Turns a foreign error into the daemon's own fault, saying what was being done.
pub trait Context<T> {
    fn context(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::internal(format!("cannot {doing}")).about(error))
    }
}
