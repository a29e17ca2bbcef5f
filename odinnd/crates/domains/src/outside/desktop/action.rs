//! What may be done on a desktop, and the input events that it comes to. No I/O.

use odinn_core::{
    error::{Error, Result},
    json::{self, Bounded, Object},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::mac::Bounds;

const MAX_SCROLL: i32 = 8192;
const MAX_TEXT_CHARS: usize = 4096;

/// An action takes its own fields and no others.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Act {
    /// Of the latest capture.
    pub frame_id: String,
    /// click, move, scroll, type, key or wait.
    pub action: String,
    /// For click and move: pixels in the frame.
    x: Option<u32>,
    y: Option<u32>,
    /// For click: left, middle or right.
    button: Option<String>,
    /// For scroll: up to 8,192 either way; positive is right and down.
    delta_x: Option<i32>,
    delta_y: Option<i32>,
    /// For type.
    text: Option<String>,
    /// For type: leave the text out of the approval's summary.
    sensitive: Option<bool>,
    /// For key: such as Enter or Command+Shift+s.
    key: Option<String>,
    /// For wait: 50 to 5,000.
    duration_ms: Option<u32>,
}

#[derive(Deserialize)]
#[serde(
    tag = "action",
    deny_unknown_fields,
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
pub enum Action {
    Click {
        x: u32,
        y: u32,
        #[serde(default)]
        button: Button,
    },
    Move {
        x: u32,
        y: u32,
    },
    Scroll {
        #[serde(default)]
        delta_x: i32,
        #[serde(default)]
        delta_y: i32,
    },
    Type {
        text: String,
        #[serde(default)]
        sensitive: bool,
    },
    Key {
        key: String,
    },
    Wait {
        duration_ms: Bounded<50, 5000, 50>,
    },
}

/// In the order of their numbers in Core Graphics.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Button {
    #[default]
    Left,
    Right,
    Middle,
}

const MODIFIERS: [(&str, &str); 5] = [
    ("Alt", "option down"),
    ("Option", "option down"),
    ("Command", "command down"),
    ("Control", "control down"),
    ("Shift", "shift down"),
];

/// Virtual key codes, which do not depend on the layout.
#[rustfmt::skip]
const KEY_CODES: [(&str, u8); 26] = [
    ("Enter", 36), ("Tab", 48), ("Space", 49), ("Backspace", 51), ("Escape", 53), ("Delete", 117),
    ("Home", 115), ("End", 119), ("PageUp", 116), ("PageDown", 121),
    ("ArrowLeft", 123), ("ArrowRight", 124), ("ArrowDown", 125), ("ArrowUp", 126),
    ("F1", 122), ("F2", 120), ("F3", 99), ("F4", 118), ("F5", 96), ("F6", 97),
    ("F7", 98), ("F8", 100), ("F9", 101), ("F10", 109), ("F11", 103), ("F12", 111),
];

impl Act {
    pub fn action(&self) -> Result<Action> {
        let given = json::to_object(self)
            .into_iter()
            .filter(|(name, value)| name != "frameId" && !value.is_null());
        json::decode(&given.collect::<Object>())
    }
}

impl Action {
    /// What the system's script is to do. `size` is that of the frame, which shows `display`.
    pub fn events(&self, size: (u32, u32), display: Bounds) -> Result<Value> {
        let place = |x: u32, y: u32| {
            if x >= size.0 || y >= size.1 {
                return Err(Error::invalid(format!(
                    "the point lies outside the frame, which is {} by {}",
                    size.0, size.1
                )));
            }
            Ok([
                display.x + f64::from(x) * display.width / f64::from(size.0),
                display.y + f64::from(y) * display.height / f64::from(size.1),
            ])
        };
        const MOVED: u8 = 5;
        Ok(match *self {
            Self::Move { x, y } => json!({"at": place(x, y)?, "button": 0, "mouse": [MOVED]}),
            Self::Click { x, y, button } => {
                let [down, up] = [[1, 2], [3, 4], [25, 26]][button as usize];
                json!({"at": place(x, y)?, "button": button as u8, "mouse": [MOVED, down, up]})
            }
            Self::Scroll { delta_x, delta_y }
                if (1..=MAX_SCROLL.unsigned_abs())
                    .contains(&delta_x.unsigned_abs().max(delta_y.unsigned_abs())) =>
            {
                json!({"wheel": [-delta_y, -delta_x]})
            }
            Self::Scroll { .. } => {
                return Err(Error::invalid(
                    "a scroll goes 1 to 8,192 pixels in some direction",
                ));
            }
            Self::Type { ref text, .. } if (1..=MAX_TEXT_CHARS).contains(&text.chars().count()) => {
                json!({"text": text, "using": []})
            }
            Self::Type { .. } => {
                return Err(Error::invalid_field(
                    "text",
                    "expected 1 to 4,096 characters",
                ));
            }
            Self::Key { ref key } => stroke(key).ok_or_else(|| {
                Error::invalid_field("key", "expected a key such as Enter, F5 or Command+Shift+s")
            })?,
            Self::Wait { .. } => Value::Null,
        })
    }

    /// Completes "X asks to …".
    pub fn summary(&self) -> String {
        match self {
            Self::Click { x, y, button } => {
                format!("click the {} button at {x}, {y}", json::word(button))
            }
            Self::Move { x, y } => format!("move the pointer to {x}, {y}"),
            Self::Scroll { delta_x, delta_y } => format!("scroll by {delta_x}, {delta_y}"),
            Self::Type {
                text,
                sensitive: true,
            } => {
                format!("type {} sensitive characters", text.chars().count())
            }
            Self::Type { text, .. } => format!("type {text:?}"),
            Self::Key { key } => format!("press {key}"),
            Self::Wait { duration_ms } => format!("wait {} ms", duration_ms.get()),
        }
    }
}

fn stroke(chord: &str) -> Option<Value> {
    let mut parts: Vec<&str> = chord.split('+').collect();
    let key = parts.pop().filter(|_| parts.len() <= 4)?;
    let using = parts
        .iter()
        .map(|part| {
            MODIFIERS
                .iter()
                .find(|(name, _)| name == part)
                .map(|(_, word)| *word)
        })
        .collect::<Option<Vec<_>>>()?;
    match (
        key.as_bytes(),
        KEY_CODES.iter().find(|(name, _)| *name == key),
    ) {
        (_, Some((_, code))) => Some(json!({"code": code, "using": using})),
        // A capital would bring Shift with it.
        ([letter], _) if letter.is_ascii_alphanumeric() => {
            Some(json!({"text": key.to_lowercase(), "using": using}))
        }
        _ => None,
    }
}
