//! Every picture is drawn anew as PNG or JPEG, which all providers take. That also drops its
//! metadata, such as where a photo was taken.

use std::io::Cursor;

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage,
    codecs::jpeg::JpegEncoder,
};
use odinn_proto::replies::Picture;

use crate::fault::Fault;

/// The least of what the providers look at. A larger picture costs more, and shows no more.
const MAX_EDGE: u32 = 1568;
const MAX_PIXELS: u64 = 100_000_000;
/// A larger PNG is a photo, which JPEG suits better.
const MAX_PNG_BYTES: usize = 1 << 20;
const JPEG_QUALITY: u8 = 85;

/// Of an animation, the first frame.
pub fn scaled(bytes: &[u8]) -> Result<Picture, Fault> {
    let format = image::guess_format(bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(Fault::TooManyPixels);
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    if width.max(height) > MAX_EDGE {
        image = image.thumbnail(MAX_EDGE, MAX_EDGE);
    }
    image.apply_orientation(orientation);
    encode(&on_white(image), format)
}

/// Providers draw what is transparent as black, on which black text is lost.
fn on_white(image: DynamicImage) -> RgbImage {
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|colour| (colour * alpha / 255 + 255 - alpha) as u8))
    })
}

fn encode(image: &RgbImage, source: ImageFormat) -> Result<Picture, Fault> {
    let picture = |format: ImageFormat, bytes| Picture {
        media_type: format.to_mime_type().into(),
        data: STANDARD.encode(bytes),
    };
    if source != ImageFormat::Jpeg {
        let mut png = Vec::new();
        image.write_to(&mut Cursor::new(&mut png), ImageFormat::Png)?;
        if png.len() <= MAX_PNG_BYTES {
            return Ok(picture(ImageFormat::Png, png));
        }
    }
    let mut jpeg = Vec::new();
    image.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY))?;
    Ok(picture(ImageFormat::Jpeg, jpeg))
}

impl From<ImageError> for Fault {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Limits(_) => Self::TooManyPixels,
            _ => Self::Damaged,
        }
    }
}
