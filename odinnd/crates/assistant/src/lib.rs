//! What a model is shown, and what it may call.

pub mod agent;
pub mod tools;
