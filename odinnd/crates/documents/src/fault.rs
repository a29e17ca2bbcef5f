use odinn_core::error::Error;
use serde::{Deserialize, Serialize};

pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// Why a file cannot be opened. The child sends no words of its own, so a file cannot supply any.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Fault {
    Damaged,
    Encrypted,
    OldOffice,
    OtherFormat,
    Scanned,
    TooLarge,
    TooManyPixels,
    TooMuchMemory,
    TooMuchText,
    TooSlow,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        const SPLIT: &str = "Split it, or export the part that matters.";
        let (cause, hint) = match fault {
            Fault::Damaged => (
                "the file is damaged, or in a form that Odinn cannot read",
                "Open it in its own program, and save a new copy.",
            ),
            Fault::Encrypted => ("the file is encrypted", "Save a copy without the password."),
            Fault::OldOffice => (
                "the file is in the Office format from before 2007",
                "Save it as DOCX or XLSX.",
            ),
            Fault::OtherFormat => (
                "the file is neither text nor PDF, DOCX, XLSX, PNG, JPEG, WebP or GIF",
                "Convert it to one of those.",
            ),
            Fault::Scanned => (
                "the PDF has no text, so it is probably scanned",
                "Run it through OCR, or send its pages as pictures.",
            ),
            Fault::TooLarge => ("the file is larger than 32 MiB", SPLIT),
            Fault::TooManyPixels => ("the picture has over 100 million pixels", "Scale it down."),
            Fault::TooMuchMemory => ("opening the file takes more than 1 GiB of memory", SPLIT),
            Fault::TooMuchText => ("the file holds more than 16 MiB of text", SPLIT),
            Fault::TooSlow => ("opening the file takes more than 30 seconds", SPLIT),
        };
        Self::invalid(cause).hint(hint).coded("UNREADABLE_FILE")
    }
}
