//! A model's numbers, read from its file as they are needed.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use safetensors::tensor::Metadata;

const HEADER_START: u64 = 8;

pub struct Weights {
    file: File,
    tensors: Metadata,
    data_start: u64,
}

impl Weights {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut length = [0; HEADER_START as usize];
        file.read_exact_at(&mut length, 0)?;
        let length = u64::from_le_bytes(length);
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, HEADER_START)?;
        Ok(Self {
            file,
            tensors: serde_json::from_slice(&header)?,
            data_start: HEADER_START + length,
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.info(name).is_some()
    }

    pub fn all(&self, name: &str) -> io::Result<Vec<f32>> {
        let (start, end) = self.extent(name)?;
        self.read(start, (end - start) / size_of::<f32>())
    }

    /// The table of tokens is most of a model, and a text needs a few rows of it.
    pub fn row(&self, name: &str, row: usize, width: usize) -> io::Result<Vec<f32>> {
        let (start, _) = self.extent(name)?;
        self.read(start + row * width * size_of::<f32>(), width)
    }

    fn extent(&self, name: &str) -> io::Result<(usize, usize)> {
        let tensor = self.tensors.info(name);
        let tensor = tensor.ok_or_else(|| io::Error::other(format!("the model has no {name}")))?;
        Ok(tensor.data_offsets)
    }

    fn read(&self, start: usize, count: usize) -> io::Result<Vec<f32>> {
        let mut bytes = vec![0; count * size_of::<f32>()];
        self.file
            .read_exact_at(&mut bytes, self.data_start + start as u64)?;
        let (numbers, _) = bytes.as_chunks();
        Ok(numbers.iter().copied().map(f32::from_le_bytes).collect())
    }
}
