use std::time::Duration;

use odinn_core::error::Error;

/// Why a target has not taken a notice.
pub struct Setback {
    pub error: Error,
    /// It objects to this notice, and may well take the next.
    pub is_about_notice: bool,
    /// How long it has asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self {
            error,
            is_about_notice: false,
            retry_after: None,
        }
    }
}
