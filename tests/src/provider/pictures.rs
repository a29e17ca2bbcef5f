//! The pictures in a request of any format, held to what the strictest service takes.

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{GenericImageView, ImageFormat};
use serde_json::Value;

use super::rules::{Verdict, require, text};

const MAX_BASE64_BYTES: usize = 4 << 20;
const MAX_EDGE: u32 = 2000;

/// Each one's media type and data.
pub fn all_in(value: &Value) -> Vec<(&str, &str)> {
    let url = match text(&value["type"]) {
        "image" => {
            return vec![(
                text(&value["source"]["media_type"]),
                text(&value["source"]["data"]),
            )];
        }
        "image_url" => text(&value["image_url"]["url"]),
        "input_image" => text(&value["image_url"]),
        _ => {
            let fields = value
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.values());
            return value
                .as_array()
                .into_iter()
                .flatten()
                .chain(fields)
                .flat_map(all_in)
                .collect();
        }
    };
    vec![
        url.trim_start_matches("data:")
            .split_once(";base64,")
            .unwrap_or_default(),
    ]
}

pub fn size((media_type, data): (&str, &str)) -> Result<(u32, u32), &'static str> {
    let format = ImageFormat::from_mime_type(media_type)
        .filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg));
    let bytes = STANDARD
        .decode(data)
        .map_err(|_| "a picture is not base64")?;
    let image =
        image::load_from_memory_with_format(&bytes, format.ok_or("a picture is no PNG or JPEG")?);
    image
        .map(|image| image.dimensions())
        .map_err(|_| "a picture is not of its media type")
}

pub fn judge(request: &Value) -> Verdict {
    all_in(request).into_iter().try_for_each(|picture| {
        let (width, height) = size(picture)?;
        require(
            picture.1.len() <= MAX_BASE64_BYTES && width.max(height) <= MAX_EDGE,
            "a picture is too large",
        )
    })
}
