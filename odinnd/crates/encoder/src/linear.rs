//! A matrix product in bytes, which is faster than one in floats and takes a quarter of the
//! memory.

use std::io;

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix, QuantParams};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::MinMax;

use crate::weights::Weights;

/// Seven bits, since some processors add two products in sixteen.
const LARGEST_WEIGHT: f32 = 63.0;

type Multiplier = GemmExecutor<u8, i8, i32>;

pub struct Linear {
    matrix: PackedBMatrix<i8>,
    /// What 1 stands for, in each column.
    steps: Vec<f32>,
    bias: Vec<f32>,
}

/// Rows of numbers, each row on a scale of its own.
pub struct Bytes {
    bytes: Vec<u8>,
    zeros: Vec<u8>,
    steps: Vec<f32>,
}

impl Bytes {
    pub fn of(rows: &[f32], width: usize) -> Self {
        let mut bytes = Vec::with_capacity(rows.len());

        let scale = |row: &[f32]| {
            let (least, most) = MinMax::new(row).dispatch();
            let least = least.min(0.0);
            let step = (most.max(0.0) - least).max(f32::EPSILON) / f32::from(u8::MAX);
            let zero = (-least / step).round() as u8;
            let per_step = step.recip();
            bytes.extend(
                row.iter()
                    .map(|number| to_byte(number * per_step + f32::from(zero))),
            );
            (zero, step)
        };
        let (zeros, steps) = rows.chunks(width).map(scale).unzip();
        Self {
            bytes,
            zeros,
            steps,
        }
    }
}

/// Adding 2^23 rounds a float into its own lowest bits. Unlike a cast, that compiles to SIMD.
fn to_byte(number: f32) -> u8 {
    (number.clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8
}

impl Linear {
    pub fn load(weights: &Weights, name: &str) -> io::Result<Self> {
        let bias = weights.all(&format!("{name}.bias"))?;
        let floats = weights.all(&format!("{name}.weight"))?;
        let inputs = floats.len() / bias.len();

        let mut bytes = Vec::with_capacity(floats.len());
        let scale = |column: &[f32]| {
            let (least, most) = MinMax::new(column).dispatch();
            let step = most.max(-least).max(f32::EPSILON) / LARGEST_WEIGHT;
            bytes.extend(column.iter().map(|weight| (weight / step).round() as i8));
            step
        };
        let steps = floats.chunks(inputs).map(scale).collect();
        let matrix = NdTensorView::from_data([bias.len(), inputs], &bytes[..]);
        Ok(Self {
            matrix: Multiplier::new().prepack_b(matrix.transposed()),
            steps,
            bias,
        })
    }

    pub fn outputs(&self) -> usize {
        self.bias.len()
    }

    pub fn apply(&self, input: &Bytes) -> Vec<f32> {
        let rows = input.steps.len();
        let matrix = NdTensorView::from_data([rows, input.bytes.len() / rows], &input.bytes[..]);
        let options = GemmOptions {
            a_quant: Some(QuantParams {
                zero_point: &input.zeros,
            }),
            ..GemmOptions::default()
        };
        let mut sums = vec![0; rows * self.outputs()];
        Multiplier::new()
            .gemm(
                &mut sums,
                GemmInputA::Unpacked(matrix),
                GemmInputB::Packed(&self.matrix),
                options,
            )
            .expect("each layer takes what the one before gives");

        let mut output = Vec::with_capacity(sums.len());
        for (row, row_step) in sums.chunks(self.outputs()).zip(&input.steps) {
            let columns = row.iter().zip(&self.steps).zip(&self.bias);
            output.extend(columns.map(|((&sum, step), bias)| sum as f32 * row_step * step + bias));
        }
        output
    }
}
