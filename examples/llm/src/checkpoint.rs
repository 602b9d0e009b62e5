//! A model's files as they are published, from a folder or from the Hugging Face Hub.

use anyhow::{Context, Result, anyhow, ensure};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use tokenizers::Tokenizer;

/// What `config.json` says of the network.
#[derive(Deserialize)]
pub struct Config {
    pub hidden_size: u16,
    pub intermediate_size: u16,
    pub num_hidden_layers: u16,
    pub num_attention_heads: u16,
    pub num_key_value_heads: u16,
    pub vocab_size: u32,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f64,
    pub rope_theta: f64,
    pub eos_token_id: u32,
    pub tie_word_embeddings: bool,
}

impl Config {
    /// The channels, the MLP's hidden units, the heads, and the heads of keys.
    pub fn widths(&self) -> [u16; 4] {
        [
            self.hidden_size,
            self.intermediate_size,
            self.num_attention_heads,
            self.num_key_value_heads,
        ]
    }
}

pub struct Checkpoint {
    pub config: Config,
    pub tokenizer: Tokenizer,
    file: Vec<u8>,
}

/// The file `name` of a folder, or of the Hub's repository of that name.
fn locate(model: &str, name: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(name));
    }
    let (owner, repository) = hf_hub::split_id(model);
    let hub = hf_hub::HFClientSync::new()?;
    hub.model(owner, repository).download_file().filename(name).send().with_context(|| {
        format!("`{model}` is no folder, and its {name} cannot be fetched from the Hub")
    })
}

fn read<T>(model: &str, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
    let path = locate(model, name)?;
    std::fs::read(&path)
        .map_err(Into::into)
        .and_then(parse)
        .with_context(|| path.display().to_string())
}

fn config(file: Vec<u8>) -> Result<Config> {
    let all: serde_json::Value = serde_json::from_slice(&file)?;
    let usual = serde_json::json!({ "model_type": "llama", "hidden_act": "silu", "rope_scaling": null, "attention_bias": false, "mlp_bias": false });
    for (key, wanted) in usual.as_object().into_iter().flatten() {
        let found = all.get(key).unwrap_or(wanted);
        ensure!(found == wanted, "`{key}` is {found}; this program runs only {wanted}");
    }
    let config: Config = serde_json::from_value(all)?;
    let [width, _, heads, shared] = config.widths();
    let divides = width.checked_rem(heads) == Some(0) && heads.checked_rem(shared) == Some(0);
    ensure!(divides, "{heads} heads and {shared} of keys do not divide a width of {width}");
    Ok(config)
}

impl Checkpoint {
    pub fn open(model: &str) -> Result<Checkpoint> {
        let config = read(model, "config.json", config)?;
        let tokenizer = read(model, "tokenizer.json", |file| {
            tokenizers::from_bytes(file).map_err(|error| anyhow!(error))
        })?;
        let file = read(model, "model.safetensors", |file| {
            SafeTensors::deserialize(&file)
                .context("this is not a whole safetensors file; fetch it again")?;
            Ok(file)
        })?;
        Ok(Checkpoint { config, tokenizer, file })
    }

    /// The bytes of the bf16 tensor `NAME.weight`.
    pub fn weight(&self, name: &str, shape: &[usize]) -> Result<&[u8]> {
        let (tensors, name) = (SafeTensors::deserialize(&self.file)?, format!("{name}.weight"));
        let tensor = tensors
            .tensor(&name)
            .ok()
            .with_context(|| format!("model.safetensors has no `{name}`"))?;
        let (element, found) = (tensor.dtype(), tensor.shape());
        ensure!(
            element == Dtype::BF16 && found == shape,
            "`{name}` is {element:?} {found:?}, and not BF16 {shape:?}"
        );
        Ok(tensor.data())
    }
}
