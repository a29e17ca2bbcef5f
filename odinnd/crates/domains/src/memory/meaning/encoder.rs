//! Text to vector, with all-MiniLM-L6-v2 on the CPU.

use std::path::Path;

use candle_core::{DType, Device, Tensor, safetensors};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use odinn_core::{
    error::{Context, Result},
    text,
};
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};

use super::{
    install::{CONFIG, TOKENIZER, WEIGHTS},
    vectors::{self, Vector},
};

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
            let truncation = TruncationParams {
                max_length: MAX_TOKENS,
                ..TruncationParams::default()
            };
            tokenizer
                .with_padding(None)
                .with_truncation(Some(truncation))?;
            let weights = safetensors::load_buffer(&WEIGHTS.read(folder)?, &Device::Cpu)?;
            let weights = weights
                .into_iter()
                .map(|(name, tensor)| Ok((name.clone(), laid_out(&name, tensor)?)));
            let weights = VarBuilder::from_tensors(
                weights.collect::<candle_core::Result<_>>()?,
                DType::F32,
                &Device::Cpu,
            );
            Ok(Self {
                tokenizer,
                model: BertModel::load(weights, &serde_json::from_slice(&CONFIG.read(folder)?)?)?,
            })
        };
        load()
            .context("load the embedding model")
            .map_err(|error| error.hint("Run `odinn memory model install`."))
    }

    /// For each text, the mean of its tokens' states. A batch shares one pass over the weights.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vector>> {
        let embed = || -> tokenizers::Result<Vec<Vec<f32>>> {
            let encode = |text: &&str| {
                self.tokenizer
                    .encode_fast(text::first_bytes(text, MAX_BYTES), true)
            };
            let mut encodings = texts.iter().map(encode).collect::<Result<Vec<_>, _>>()?;
            tokenizers::pad_encodings(&mut encodings, &PaddingParams::default())?;
            let matrix = |row: fn(&Encoding) -> &[u32]| {
                Tensor::new(encodings.iter().map(row).collect::<Vec<_>>(), &Device::Cpu)
            };
            let ids = matrix(Encoding::get_ids)?;
            let mask = matrix(Encoding::get_attention_mask)?;
            let states = self.model.forward(&ids, &ids.zeros_like()?, Some(&mask))?;
            // A sum points the same way as a mean.
            Ok(mask
                .to_dtype(DType::F32)?
                .unsqueeze(1)?
                .matmul(&states)?
                .squeeze(1)?
                .to_vec2()?)
        };
        let sums = embed().context("embed a text")?;
        Ok(texts
            .iter()
            .zip(&sums)
            .map(|(text, sum)| vectors::quantise(if is_readable(text) { sum } else { &[] }))
            .collect())
    }
}

/// A layer multiplies by its matrix transposed. Stored that way round, it need not be repacked for
/// every text.
fn laid_out(name: &str, tensor: Tensor) -> candle_core::Result<Tensor> {
    if name.starts_with("encoder.") && tensor.rank() == 2 {
        tensor.t()?.contiguous()?.t()
    } else {
        Ok(tensor)
    }
}

/// To this model, all texts that are not mostly in Latin letters look alike. They get a vector of
/// zeros, which is similar to nothing.
fn is_readable(text: &str) -> bool {
    let letters = || {
        text::first_bytes(text, MAX_BYTES)
            .chars()
            .filter(|c| c.is_alphabetic())
    };
    2 * letters().filter(char::is_ascii).count() > letters().count()
}
