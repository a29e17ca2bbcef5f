//! Text to vector, with all-MiniLM-L6-v2 on the CPU.

use std::path::Path;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use tokenizers::{Tokenizer, TruncationParams};

use super::install::{CONFIG, TOKENIZER, WEIGHTS};
use super::vectors::{self, Vector};
use crate::error::{Context, Result};
use crate::text;

/// The length that the model was trained on. The rest of a text is found by its words only.
const MAX_TOKENS: usize = 256;

/// More than that many tokens ever hold.
const MAX_BYTES: usize = 8 << 10;

pub struct Encoder {
    tokenizer: Tokenizer,
    model: BertModel,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self> {
        let load = || -> tokenizers::Result<Self> {
            let mut tokenizer = Tokenizer::from_bytes(TOKENIZER.read(folder)?)?;
            let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
            tokenizer.with_padding(None).with_truncation(Some(truncation))?;
            let weights =
                VarBuilder::from_buffered_safetensors(WEIGHTS.read(folder)?, DType::F32, &Device::Cpu)?;
            Ok(Self {
                tokenizer,
                model: BertModel::load(weights, &serde_json::from_slice(&CONFIG.read(folder)?)?)?,
            })
        };
        load()
            .context("load the embedding model")
            .map_err(|error| error.hint("Run `odinn memory model install`."))
    }

    /// The mean of the tokens' states.
    pub fn embed(&self, text: &str) -> Result<Vector> {
        let embed = || -> tokenizers::Result<Vec<f32>> {
            let tokens = self.tokenizer.encode_fast(text::first_bytes(text, MAX_BYTES), true)?;
            let ids = Tensor::new(tokens.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
            Ok(self.model.forward(&ids, &ids.zeros_like()?, None)?.mean(1)?.squeeze(0)?.to_vec1()?)
        };
        embed().map(|mean| vectors::quantise(&mean)).context("embed a text")
    }
}
