//! The network of the MiniLM models: from a text's tokens to a state for each.

use std::{io, path::Path};

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::{Matrix, NdTensorView, prelude::*};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Softmax, Sum, SumSquareSub};

use crate::{
    DIMENSIONS,
    linear::{Bytes, Linear},
    weights::Weights,
};

const HEADS: usize = 12;
const HEAD_WIDTH: usize = DIMENSIONS / HEADS;
const NORM_EPSILON: f32 = 1e-12;

pub struct Bert {
    weights: Weights,
    positions: Vec<f32>,
    first_segment: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    attended_norm: Norm,
    widened: Linear,
    narrowed: Linear,
    narrowed_norm: Norm,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
}

impl Bert {
    pub fn load(path: &Path) -> io::Result<Self> {
        let weights = Weights::open(path)?;
        let layers = (0..)
            .map(|number| format!("encoder.layer.{number}"))
            .take_while(|layer| weights.has(&format!("{layer}.output.dense.bias")))
            .map(|layer| Layer::load(&weights, &layer));
        Ok(Self {
            layers: layers.collect::<io::Result<_>>()?,
            positions: weights.all("embeddings.position_embeddings.weight")?,
            first_segment: weights.row("embeddings.token_type_embeddings.weight", 0, DIMENSIONS)?,
            norm: Norm::load(&weights, "embeddings.LayerNorm")?,
            weights,
        })
    }

    /// [`DIMENSIONS`] numbers for each token.
    pub fn states(&self, tokens: &[u32]) -> io::Result<Vec<f32>> {
        let mut states = Vec::new();
        for &token in tokens {
            let table = "embeddings.word_embeddings.weight";
            let mut state = self.weights.row(table, token as usize, DIMENSIONS)?;
            add(&mut state, &self.first_segment);
            states.append(&mut state);
        }
        self.norm.of_sum(&mut states, &self.positions);
        for layer in &self.layers {
            layer.apply(&mut states);
        }
        Ok(states)
    }
}

impl Layer {
    fn load(weights: &Weights, layer: &str) -> io::Result<Self> {
        let linear = |name| Linear::load(weights, &format!("{layer}.{name}"));
        let norm = |name| Norm::load(weights, &format!("{layer}.{name}.LayerNorm"));
        Ok(Self {
            query: linear("attention.self.query")?,
            key: linear("attention.self.key")?,
            value: linear("attention.self.value")?,
            attended: linear("attention.output.dense")?,
            attended_norm: norm("attention.output")?,
            widened: linear("intermediate.dense")?,
            narrowed: linear("output.dense")?,
            narrowed_norm: norm("output")?,
        })
    }

    fn apply(&self, states: &mut [f32]) {
        let input = Bytes::of(states, DIMENSIONS);
        let [queries, keys, values] =
            [&self.query, &self.key, &self.value].map(|linear| linear.apply(&input));
        let mixed = attend(&queries, &keys, &values);
        let attended = self.attended.apply(&Bytes::of(&mixed, DIMENSIONS));
        self.attended_norm.of_sum(states, &attended);

        let mut wide = self.widened.apply(&Bytes::of(states, DIMENSIONS));
        Gelu {}.map_mut(&mut wide);
        let narrowed = self
            .narrowed
            .apply(&Bytes::of(&wide, self.widened.outputs()));
        self.narrowed_norm.of_sum(states, &narrowed);
    }
}

impl Norm {
    fn load(weights: &Weights, name: &str) -> io::Result<Self> {
        Ok(Self {
            scale: weights.all(&format!("{name}.weight"))?,
            bias: weights.all(&format!("{name}.bias"))?,
        })
    }

    fn of_sum(&self, states: &mut [f32], more: &[f32]) {
        add(states, more);
        for state in states.chunks_mut(DIMENSIONS) {
            let mean = Sum::new(state).dispatch() / DIMENSIONS as f32;
            let variance = SumSquareSub::new(state, mean).dispatch() / DIMENSIONS as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + NORM_EPSILON).sqrt().recip(),
                element_scale: Some(&self.scale),
                element_bias: Some(&self.bias),
                ..NormalizeOptions::default()
            };
            Normalize::new_mut(state, options).dispatch();
        }
    }
}

/// In each head, a token takes the values of all, by how well their keys fit its query.
fn attend(queries: &[f32], keys: &[f32], values: &[f32]) -> Vec<f32> {
    let tokens = queries.len() / DIMENSIONS;
    let mut mixed = vec![0.0; queries.len()];
    for head in 0..HEADS {
        let columns = head * HEAD_WIDTH..(head + 1) * HEAD_WIDTH;
        let [queries, keys, values] = [queries, keys, values].map(|all| {
            NdTensorView::from_data([tokens, DIMENSIONS], all).slice((.., columns.clone()))
        });
        let mut shares = product(
            queries,
            keys.transposed(),
            (HEAD_WIDTH as f32).sqrt().recip(),
        );
        for row in shares.chunks_mut(tokens) {
            Softmax::new_mut(row).dispatch();
        }
        let taken = product(
            NdTensorView::from_data([tokens, tokens], &shares[..]),
            values,
            1.0,
        );
        for (row, part) in mixed.chunks_mut(DIMENSIONS).zip(taken.chunks(HEAD_WIDTH)) {
            row[columns.clone()].copy_from_slice(part);
        }
    }
    mixed
}

fn product(left: Matrix, right: Matrix, factor: f32) -> Vec<f32> {
    let mut product = vec![0.0; left.size(0) * right.size(1)];
    let options = GemmOptions {
        alpha: factor,
        ..GemmOptions::default()
    };
    GemmExecutor::<f32>::new()
        .gemm(
            &mut product,
            GemmInputA::Unpacked(left),
            GemmInputB::Unpacked(right),
            options,
        )
        .expect("the shapes agree");
    product
}

fn add(sums: &mut [f32], more: &[f32]) {
    sums.iter_mut()
        .zip(more)
        .for_each(|(sum, more)| *sum += more);
}
