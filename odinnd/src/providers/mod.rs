//! Language models behind OpenAI's chat completions or Anthropic's Messages, made to look alike.

pub mod anthropic;
mod client;
mod config;
pub mod draft;
mod failure;
mod listing;
mod message;
mod names;
pub mod openai;
mod presets;

pub use self::client::{Chat, Line};
pub use self::config::{Model, Provider, Providers, Runtime, add_sections};
pub use self::failure::{CONTEXT_OVERFLOW, EMPTY_ANSWER};
pub use self::listing::{Catalog, ModelList, ProviderEntry, ProviderMode};
pub use self::message::{Message, Reply, Role, ToolCall, Usage};
pub use self::names::wire_name;
pub use self::presets::Preset;

/// Errs towards too many tokens, as code and JSON take more of them than prose does.
pub const BYTES_PER_TOKEN: usize = 3;
