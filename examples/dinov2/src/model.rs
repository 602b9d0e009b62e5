//! The model's weights, in the shapes and types that the kernels take.

use crate::checkpoint::Checkpoint;
use crate::resample;
use anyhow::{Context, Result};
use std::path::Path;
use tilekiln_runtime::typed::f16;

/// Channels in a token.
pub const WIDTH: usize = 384;
/// Units in an MLP's hidden layer.
pub const HIDDEN: usize = 4 * WIDTH;
/// Pixels along the side of a patch.
pub const PATCH: usize = 14;
/// Patches along the side of the pictures that the model was trained on.
const TRAINED_SIDE: usize = 37;

pub struct Model {
    /// Its inputs are a patch's pixels row by row, with each pixel's colours together.
    pub patches: Linear,
    pub class: Vec<f32>,
    /// For the class token, and then for the trained grid of patches.
    positions: Vec<f32>,
    pub blocks: Vec<Block>,
    pub norm: Norm,
}

pub struct Block {
    pub attention: Branch,
    pub mlp: Branch,
}

/// `x += scale * second(f(first(norm(x))))`, where `f` is attention or GELU.
pub struct Branch {
    pub norm: Norm,
    pub first: Linear,
    pub second: Linear,
    pub scale: Vec<f32>,
}

pub struct Norm {
    pub gain: Vec<f32>,
    pub shift: Vec<f32>,
}

pub struct Linear {
    /// `[inputs, outputs]`.
    pub weight: Vec<f16>,
    pub bias: Vec<f32>,
}

impl Model {
    /// Reads a safetensors file. It may have fewer blocks than twelve, or more.
    pub fn read(path: &Path) -> Result<Model> {
        let file = std::fs::read(path).with_context(|| {
            format!("cannot read the model {}; `--help` says how to fetch it", path.display())
        })?;
        Checkpoint::parse(&file).and_then(Model::new).with_context(|| path.display().to_string())
    }

    fn new(mut file: Checkpoint<'_>) -> Result<Model> {
        let class = file.take("embeddings.cls_token", &[1, 1, WIDTH])?;
        let tokens = 1 + TRAINED_SIDE * TRAINED_SIDE;
        let positions = file.take("embeddings.position_embeddings", &[1, tokens, WIDTH])?;
        let name = "embeddings.patch_embeddings.projection";
        let planes = file.take(&format!("{name}.weight"), &[WIDTH, 3, PATCH, PATCH])?;
        let pixels: Vec<f32> =
            planes.chunks(3 * PATCH * PATCH).flat_map(|one| transposed(one, 3)).collect();
        let patches = Linear::new(&pixels, file.take(&format!("{name}.bias"), &[WIDTH])?);
        let mut blocks = Vec::new();
        while blocks.is_empty() || file.has_block(blocks.len()) {
            blocks.push(Block::take(&mut file, &format!("encoder.layer.{}", blocks.len()))?);
        }
        let norm = Norm::take(&mut file, "layernorm")?;
        file.finish()?;
        Ok(Model { patches, class, positions, blocks, norm })
    }

    /// The position embeddings of the class token and of `side` × `side` patches.
    pub fn positions(&self, side: usize) -> Vec<f32> {
        let (class, grid) = self.positions.split_at(WIDTH);
        [class, &resample::embeddings(grid, TRAINED_SIDE, side)].concat()
    }
}

impl Block {
    fn take(file: &mut Checkpoint<'_>, block: &str) -> Result<Block> {
        let qkv = ["query", "key", "value"].map(|part| format!("attention.attention.{part}"));
        let attention = Branch {
            norm: Norm::take(file, &format!("{block}.norm1"))?,
            first: Linear::take(file, block, &qkv.each_ref().map(String::as_str), [WIDTH, WIDTH])?,
            second: Linear::take(file, block, &["attention.output.dense"], [WIDTH, WIDTH])?,
            scale: file.take(&format!("{block}.layer_scale1.lambda1"), &[WIDTH])?,
        };
        let mlp = Branch {
            norm: Norm::take(file, &format!("{block}.norm2"))?,
            first: Linear::take(file, block, &["mlp.fc1"], [HIDDEN, WIDTH])?,
            second: Linear::take(file, block, &["mlp.fc2"], [WIDTH, HIDDEN])?,
            scale: file.take(&format!("{block}.layer_scale2.lambda1"), &[WIDTH])?,
        };
        Ok(Block { attention, mlp })
    }
}

impl Norm {
    fn take(file: &mut Checkpoint<'_>, name: &str) -> Result<Norm> {
        let mut part = |part| file.take(&format!("{name}.{part}"), &[WIDTH]);
        Ok(Norm { gain: part("weight")?, shift: part("bias")? })
    }
}

impl Linear {
    /// From a weight of `[outputs, inputs]`, as PyTorch keeps it.
    fn new(weight: &[f32], bias: Vec<f32>) -> Linear {
        Linear { weight: transposed(weight, bias.len()).map(f16::from_f32).collect(), bias }
    }

    /// One layer with the outputs of all these, side by side.
    fn take(
        file: &mut Checkpoint<'_>,
        block: &str,
        layers: &[&str],
        shape: [usize; 2],
    ) -> Result<Linear> {
        let (mut weight, mut bias) = (Vec::new(), Vec::new());
        for layer in layers {
            weight.extend(file.take(&format!("{block}.{layer}.weight"), &shape)?);
            bias.extend(file.take(&format!("{block}.{layer}.bias"), &shape[..1])?);
        }
        Ok(Linear::new(&weight, bias))
    }
}

/// The elements of a matrix, column by column.
fn transposed(matrix: &[f32], rows: usize) -> impl Iterator<Item = f32> {
    let columns = matrix.len() / rows;
    (0..columns).flat_map(move |column| matrix[column..].iter().step_by(columns).copied())
}
