//! The three programs of macOS through which the desktop is seen and driven.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use odinn_core::error::{Context, Error, Kind, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

const MAX_IMAGE_BYTES: usize = 6_000_000;
/// The longest side is brought down through these until the image fits.
const SIDES: [u32; 4] = [2048, 1536, 1024, 512];

/// JavaScript for Automation. Its order comes on stdin, so that typed text is in no command line
/// and is never code.
const SCRIPT: &str = "ObjC.import('Cocoa');
const data = $.NSFileHandle.fileHandleWithStandardInput.readDataToEndOfFile;
const order = JSON.parse($.NSString.alloc.initWithDataEncoding(data, $.NSUTF8StringEncoding).js);
for (const kind of order.mouse || []) $.CGEventPost(0, $.CGEventCreateMouseEvent(null, kind, {x: order.at[0], y: order.at[1]}, order.button));
if (order.wheel) $.CGEventPost(0, $.CGEventCreateScrollWheelEvent2(null, 0, 2, order.wheel[0], order.wheel[1], 0));
if (order.text) Application('System Events').keystroke(order.text, {using: order.using});
if (order.code) Application('System Events').keyCode(order.code, {using: order.using});
JSON.stringify($.NSScreen.screens.js.map(({frame}) => ({...frame.origin, ...frame.size})))";

pub struct Programs {
    pub screencapture: PathBuf,
    pub sips: PathBuf,
    pub osascript: PathBuf,
    pub patience: Duration,
}

/// In points, from the top left of the main display.
#[derive(Clone, Copy, Deserialize)]
pub struct Bounds {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

pub struct Capture {
    pub png: Vec<u8>,
    pub size: (u32, u32),
    pub display: Bounds,
}

impl Programs {
    pub fn of_macos() -> Self {
        let [screencapture, sips, osascript] = [
            "/usr/sbin/screencapture",
            "/usr/bin/sips",
            "/usr/bin/osascript",
        ]
        .map(Into::into);
        Self {
            screencapture,
            sips,
            osascript,
            patience: Duration::from_secs(10),
        }
    }

    pub fn are_there(&self) -> bool {
        [&self.screencapture, &self.sips, &self.osascript]
            .iter()
            .all(|program| program.is_file())
    }

    /// `display` counts from 1.
    pub async fn capture(&self, display: u8) -> Result<Capture> {
        let screens: Vec<Bounds> = serde_json::from_slice(&self.send(&json!({})).await?)
            .context("read the list of displays")?;
        let absent = || {
            Error::invalid("that display is not connected")
                .hint("Choose another with `odinn config computer enable`.")
        };
        let (main, own) = screens
            .first()
            .zip(screens.get(usize::from(display) - 1))
            .ok_or_else(absent)?;
        // AppKit counts upwards from the bottom, and input events downwards from the top.
        let bounds = Bounds {
            y: main.height - own.y - own.height,
            ..*own
        };

        let folder = tempfile::tempdir().context("make a folder for the capture")?;
        let file = folder.path().join("frame.png");
        self.run(
            &self.screencapture,
            &[
                "-x",
                "-t",
                "png",
                "-D",
                &display.to_string(),
                &file.to_string_lossy(),
            ],
            "",
        )
        .await?;
        let mut smaller = SIDES.into_iter();
        loop {
            let png = std::fs::read(&file).unwrap_or_default();
            let size = size_of_png(&png).ok_or_else(|| refused("no image was captured"))?;
            if size.0.max(size.1) <= SIDES[0] && png.len() <= MAX_IMAGE_BYTES {
                return Ok(Capture {
                    png,
                    size,
                    display: bounds,
                });
            }
            let side = smaller
                .find(|&side| side < size.0.max(size.1))
                .ok_or_else(|| refused("the image cannot be made small enough"))?;
            self.run(
                &self.sips,
                &["-Z", &side.to_string(), &file.to_string_lossy()],
                "",
            )
            .await?;
        }
    }

    pub async fn send(&self, order: &Value) -> Result<Vec<u8>> {
        self.run(
            &self.osascript,
            &["-l", "JavaScript", "-e", SCRIPT],
            &order.to_string(),
        )
        .await
    }

    /// Its stderr is dropped, as it may quote what was typed.
    async fn run(&self, program: &Path, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut command = Command::new(program);
        command
            .args(args)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let running = async {
            let mut child = command.spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                // One that has ended already is judged by its status.
                stdin.write_all(input.as_bytes()).await.ok();
            }
            child.wait_with_output().await
        };
        let name = program.file_name().unwrap_or_default().display();
        let late = |_| {
            Error::new(
                Kind::Timeout,
                format!("{name} took more than {:?}", self.patience),
            )
        };
        let ran: io::Result<_> = tokio::time::timeout(self.patience, running)
            .await
            .map_err(late)?;
        ran.ok()
            .filter(|ran| ran.status.success())
            .map(|ran| ran.stdout)
            .ok_or_else(|| refused(&format!("{name} failed")))
    }
}

fn refused(cause: &str) -> Error {
    Error::new(Kind::Remote, cause)
        .hint("In System Settings, allow odinnd both Screen Recording and Accessibility.")
}

fn size_of_png(png: &[u8]) -> Option<(u32, u32)> {
    let header = png.strip_prefix(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")?;
    let (width, rest) = header.split_first_chunk()?;
    Some((
        u32::from_be_bytes(*width),
        u32::from_be_bytes(*rest.first_chunk()?),
    ))
    .filter(|&(width, height)| width > 0 && height > 0)
}
