//! Why a command ends early, and how that is told.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use odinn_proto::NEXT_ACTION;
use tonic::{Code, Status};

const KEY_PREFIXES: [&str; 9] = [
    "sk-",
    "sk_",
    "gsk_",
    "xai-",
    "AIza",
    "hf_",
    "ghp_",
    "github_pat_",
    "eyJ",
];

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    Error {
        cause: String,
        next_action: Option<String>,
    },
    /// The command line does not parse, or asks for help.
    Usage(clap::Error),
    /// A report was printed, and it says that its check did not pass.
    CheckFailed,
    /// The person pressed Ctrl-C.
    Stopped,
    /// Whoever reads the output has all that they want.
    ClosedPipe,
}

impl Failure {
    pub fn new(cause: impl Display, next_action: impl Into<String>) -> Self {
        Self::Error {
            cause: cause.to_string(),
            next_action: Some(next_action.into()),
        }
    }

    pub fn report(self) -> ExitCode {
        match self {
            Self::ClosedPipe => return ExitCode::SUCCESS,
            Self::Usage(error) if error.use_stderr() => {
                tell(without_keys(&error.to_string()).trim_end());
                return ExitCode::from(2);
            }
            Self::Usage(help) => help.exit(),
            Self::CheckFailed => {}
            Self::Stopped => {
                tell("Stopped.");
                return ExitCode::from(130);
            }
            Self::Error { cause, next_action } => {
                tell(format_args!("odinn: {}", without_keys(&cause)));
                next_action.into_iter().for_each(tell);
            }
        }
        ExitCode::FAILURE
    }
}

/// The daemon redacts its own errors. This is for a key that was typed where an argument belongs.
fn without_keys(text: &str) -> String {
    let is_key = |word: &&str| {
        word.len() >= 20 && KEY_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
    };
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_'));
    words
        .filter(is_key)
        .fold(text.into(), |text, key| text.replace(key, "[redacted]"))
}

/// Writes a line for the person at the terminal.
pub fn tell(text: impl Display) {
    writeln!(io::stderr(), "{}", printable(&text.to_string())).ok();
}

/// Text that may quote anything, without the codes that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(is_unsafe, "\u{fffd}")
}

/// Control codes, and the marks that reorder text so that it reads as something else.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            io::ErrorKind::Interrupted => Self::Stopped,
            _ => Self::Error {
                cause: error.to_string(),
                next_action: None,
            },
        }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        match status
            .metadata()
            .get_bin(NEXT_ACTION)
            .and_then(|text| text.to_bytes().ok())
        {
            Some(next_action) => Self::new(status.message(), String::from_utf8_lossy(&next_action)),
            None if status.code() == Code::Unimplemented => Self::new(
                "the running daemon is older than this command",
                "Run `odinn restart`.",
            ),
            None => Self::new(
                format_args!("the daemon did not answer: {}", status.message()),
                "See `odinn logs`. `odinn runs` shows whether the work was done.",
            ),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::new(
            format_args!("the daemon's reply is not one that this command knows: {error}"),
            "Run `odinn restart`, so that both are of one version.",
        )
    }
}
