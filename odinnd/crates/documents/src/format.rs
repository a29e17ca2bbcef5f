use image::ImageFormat;

/// What a file's first bytes say that it is. Its name is never asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pdf,
    /// DOCX and XLSX are ZIP archives.
    Zip,
    /// The container of Office files before 2007, and of encrypted ones since.
    Compound,
    Picture,
}

impl Format {
    /// So many bytes are enough for [`Self::of`].
    pub const SIGNATURE_BYTES: usize = 64;

    /// `None` for text, and for all that Odinn cannot open.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        use ImageFormat::{Gif, Jpeg, Png, WebP};

        if bytes.trim_ascii_start().starts_with(b"%PDF-") {
            Some(Self::Pdf)
        } else if bytes.starts_with(b"PK\x03\x04") {
            Some(Self::Zip)
        } else if bytes.starts_with(b"\xd0\xcf\x11\xe0") {
            Some(Self::Compound)
        } else {
            matches!(image::guess_format(bytes), Ok(Gif | Jpeg | Png | WebP))
                .then_some(Self::Picture)
        }
    }
}
