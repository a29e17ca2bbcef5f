//! Language models, made to look alike whichever wire format their provider speaks.
//!
//! A [`Chat`] is what a caller asks. `request` fits it to one model, a format under `wire` writes
//! it and reads the answer into a `partial` reply, and [`Client`] carries it there and back.

mod chat;
mod client;
mod config;
mod events;
pub mod listing;
mod message;
mod model;
mod names;
pub mod partial;
mod presets;
mod quirk;
mod quotes;
mod refusal;
mod reply;
mod request;
mod served;
pub mod spending;
mod usage;
pub mod wire;

pub use self::{
    chat::{Chat, Effort, MaxTokens, ModelSettings, ToolChoice},
    client::{Client, Progress},
    config::{FallbackModels, Provider, Providers, Runtime, add_sections},
    message::{Message, Part, Role, ToolCall, ToolResult},
    model::Model,
    names::wire_name,
    presets::Preset,
    refusal::code,
    reply::{Outage, Reply, Shortfall},
    usage::Usage,
};

/// Errs towards too many tokens, as code and JSON take more of them than prose does.
pub const BYTES_PER_TOKEN: usize = 3;
