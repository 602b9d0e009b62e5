//! The model's `model.safetensors`, with the names and shapes that `transformers` gives it.

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tilekiln_runtime::typed::{bf16, f16};

const WANTED: &str = "this program runs facebook/dinov2-small";

/// The model's file: `path` itself, or the one in that folder.
pub fn locate(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("model.safetensors") } else { path.to_owned() }
}

/// The tensors that have not been taken yet.
pub struct Checkpoint<'a>(BTreeMap<String, TensorView<'a>>);

impl<'a> Checkpoint<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        ensure!(
            !file.starts_with(b"version https://git-lfs"),
            "this is only a Git LFS pointer; run `git lfs pull` in its folder"
        );
        let tensors = SafeTensors::deserialize(file)
            .context("this is not a whole safetensors file; fetch model.safetensors again")?;
        let mut tensors = BTreeMap::from_iter(tensors.tensors());
        // Only training uses it.
        tensors.remove("embeddings.mask_token");
        Ok(Checkpoint(tensors))
    }

    /// Whether a tensor of this block is left.
    pub fn has_block(&self, number: usize) -> bool {
        let prefix = format!("encoder.layer.{number}.");
        self.0.keys().any(|name| name.starts_with(&prefix))
    }

    /// The elements of a tensor, which are all finite.
    pub fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self.0.remove(name);
        let tensor = tensor.with_context(|| format!("there is no tensor `{name}`; {WANTED}"))?;
        let (found, bytes) = (tensor.shape(), tensor.data());
        ensure!(found == shape, "`{name}` has the shape {found:?}, and not {shape:?}; {WANTED}");
        let pairs = bytes.as_chunks().0.iter().copied();
        let values: Vec<f32> = match tensor.dtype() {
            Dtype::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            Dtype::F16 => pairs.map(|pair| f16::from_le_bytes(pair).into()).collect(),
            Dtype::BF16 => pairs.map(|pair| bf16::from_le_bytes(pair).into()).collect(),
            other => bail!("`{name}` holds {other:?}; it must hold F32, F16 or BF16"),
        };
        if let Some(value) = values.iter().find(|value| !value.abs().le(&f16::MAX.into())) {
            bail!(
                "`{name}` holds {value}, which is outside the range of f16; is the file damaged?"
            );
        }
        Ok(values)
    }

    /// Refuses a model that has more than was taken, such as one with register tokens.
    pub fn finish(self) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => bail!("the network has no place for the tensor `{name}`; {WANTED}"),
            None => Ok(()),
        }
    }
}
