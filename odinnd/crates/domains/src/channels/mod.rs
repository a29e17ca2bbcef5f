//! The chats in which people write to Odinn: who may, and how each channel is doing.

pub mod board;
pub mod config;
pub mod queue;
