//! Texts to vectors, with a MiniLM model on the CPU.
//!
//! The model runs in a [`child`] process, which an [`Encoder`] starts. So all of its memory goes
//! back to the system when it is not needed.

mod bert;
pub mod child;
mod linear;
mod parent;
mod weights;

use serde::{Deserialize, Serialize};

pub use self::parent::Encoder;

pub const DIMENSIONS: usize = 384;

/// The files of a model's folder that are read.
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";

#[derive(Serialize, Deserialize)]
pub struct Passage {
    pub text: String,
    /// For stretches of the text, in order: where each ends, and how much its tokens count. Any
    /// other token counts 1.
    pub emphasis: Vec<(usize, f32)>,
}
