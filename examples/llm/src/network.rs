//! The network as launches. `E` is the type of its activations; the residual stream is f32.

use crate::checkpoint::Checkpoint;
use crate::device::Accelerator;
use anyhow::Result;
use std::marker::PhantomData;
use tilekiln_dsl::{BF16, F32, Float};
use tilekiln_kernels::library::{self, Gguf};
use tilekiln_runtime::{Buffer, Launch};

/// The tokens in a page of the cache. One sequence has all the pages, in order.
const PAGE: usize = 16;

/// Weights of `outputs` × `inputs`.
struct Matrix {
    data: Buffer,
    outputs: usize,
    inputs: usize,
}

struct Layer {
    gains: [Buffer; 2],
    qkv: Matrix,
    project: Matrix,
    gate_up: Matrix,
    down: Matrix,
    /// Keys, and values.
    cache: [Buffer; 2],
}

/// A model on a device, with the cache of one sequence.
pub struct Network<'a, E> {
    on: &'a Accelerator,
    checkpoint: &'a Checkpoint,
    format: Option<Gguf>,
    embeddings: Buffer,
    layers: Vec<Layer>,
    gain: Buffer,
    head: Matrix,
    pages: Buffer,
    activations: PhantomData<E>,
}

/// The launches that take some tokens through the layers, and their inputs and output.
pub struct Pass {
    pub launches: Vec<Launch>,
    pub ids: Buffer,
    pub positions: Buffer,
    /// How many tokens the cache holds once it has these.
    pub length: Buffer,
    pub residual: Buffer,
}

impl<'a, E: Float> Network<'a, E> {
    /// Uploads the weights, quantises them if there is a `format`, and makes room for so many tokens.
    pub fn new(
        on: &'a Accelerator,
        checkpoint: &'a Checkpoint,
        format: Option<Gguf>,
        tokens: usize,
    ) -> Result<Self> {
        let (config, device, pages) = (&checkpoint.config, &on.device, tokens.div_ceil(PAGE));
        let [width, hidden, heads, kv_heads] = config.widths().map(usize::from);
        let (kv, vocabulary) = (width / heads * kv_heads, config.vocab_size as usize);
        let gain = |name: &str| anyhow::Ok(device.upload(checkpoint.weight(name, &[width])?)?);
        // Tensors with the same input go one below another.
        let matrix = |prefix: &str, parts: &[(&str, usize)], inputs: usize| {
            let bytes = parts.iter().map(|&(name, rows)| {
                checkpoint.weight(&format!("{prefix}{name}"), &[rows, inputs])
            });
            let data = device.upload(&bytes.collect::<Result<Vec<_>>>()?.concat())?;
            let data =
                format.into_iter().try_fold(data, |data, format| quantised(on, &data, format))?;
            anyhow::Ok(Matrix { data, outputs: parts.iter().map(|part| part.1).sum(), inputs })
        };
        let cache = || device.zeroed(pages * PAGE * kv * E::BYTES as usize);
        let layers = (0..config.num_hidden_layers).map(|number| {
            let [layer, attention, mlp] =
                ["", "self_attn.", "mlp."].map(|part| format!("model.layers.{number}.{part}"));
            Ok(Layer {
                gains: [
                    gain(&format!("{layer}input_layernorm"))?,
                    gain(&format!("{layer}post_attention_layernorm"))?,
                ],
                qkv: matrix(
                    &attention,
                    &[("q_proj", width), ("k_proj", kv), ("v_proj", kv)],
                    width,
                )?,
                project: matrix(&attention, &[("o_proj", width)], width)?,
                gate_up: matrix(&mlp, &[("gate_proj", hidden), ("up_proj", hidden)], width)?,
                down: matrix(&mlp, &[("down_proj", width)], hidden)?,
                cache: [cache()?, cache()?],
            })
        });
        let head = if config.tie_word_embeddings { "model.embed_tokens" } else { "lm_head" };
        Ok(Network {
            embeddings: device
                .upload(checkpoint.weight("model.embed_tokens", &[vocabulary, width])?)?,
            layers: layers.collect::<Result<_>>()?,
            gain: gain("model.norm")?,
            head: matrix("", &[(head, vocabulary)], width)?,
            pages: device.upload(&Vec::from_iter((0..pages as i32).flat_map(i32::to_le_bytes)))?,
            activations: PhantomData,
            on,
            checkpoint,
            format,
        })
    }

    /// For one token anywhere in the sequence, or for several at its start.
    pub fn pass(&self, tokens: usize) -> Result<Pass> {
        let (Network { on, pages, .. }, config) = (self, &self.checkpoint.config);
        let [width, hidden, heads, kv_heads] = config.widths().map(i32::from);
        let rows = |bytes: i32| on.device.zeroed(tokens * bytes as usize);
        let (ids, positions, length, residual) = (rows(8)?, rows(8)?, rows(4)?, rows(4 * width)?);
        let [x, q, qkv, gate_up, active] =
            [width, width, 3 * width, 2 * hidden, hidden].map(|count| rows(count * E::BYTES));
        let (x, q, qkv, gate_up, active) = (x?, q?, qkv?, gate_up?, active?);
        let (count, page_count, head) =
            (tokens as f64, (pages.size_bytes() / 4) as f64, width / heads);
        let slots = ("slots", page_count * PAGE as f64);

        let sizes = [("tokens", count), ("vocabulary", config.vocab_size.into())];
        let mut launches = vec![on.bind(
            library::embedding::<BF16, F32>(width),
            &sizes,
            &[&ids, &self.embeddings, &residual],
        )?];
        for layer in &self.layers {
            let (rope, [k, v]) =
                (library::rope::<E>(heads, kv_heads, head, config.rope_theta), &layer.cache);
            let attend = if tokens == 1 {
                let kernel = library::paged_attention::<E>(heads, kv_heads, head, PAGE as i32);
                on.bind(
                    kernel,
                    &[("sequences", 1.0), ("pages", page_count), slots],
                    &[&q, k, v, pages, &length, &x],
                )
            } else {
                let kernel = library::flash_attention::<E>(heads, kv_heads, head);
                on.bind(kernel, &[("queries", count), ("keys", count)], &[&q, k, v, &x])
            };
            launches.extend([
                self.norm(tokens, [&residual, &layer.gains[0], &x])?,
                self.product::<E>(tokens, &layer.qkv, [&x, &qkv], false)?,
                on.bind(
                    rope,
                    &[("tokens", count), slots],
                    &[&qkv, &positions, &positions, &q, k, v],
                )?,
                attend?,
                self.product::<F32>(tokens, &layer.project, [&x, &residual], true)?,
                self.norm(tokens, [&residual, &layer.gains[1], &x])?,
                self.product::<E>(tokens, &layer.gate_up, [&x, &gate_up], false)?,
                on.bind(library::swiglu::<E>(hidden), &[("rows", count)], &[&gate_up, &active])?,
                self.product::<F32>(tokens, &layer.down, [&active, &residual], true)?,
            ]);
        }
        Ok(Pass { launches, ids, positions, length, residual })
    }

    /// Adds the head to a pass of one token, and gives the buffer of its f32 logits.
    pub fn add_head(&self, pass: &mut Pass) -> Result<Buffer> {
        let x = self.on.device.zeroed(self.head.inputs * E::BYTES as usize)?;
        let logits = self.on.device.zeroed(4 * self.head.outputs)?;
        pass.launches.push(self.norm(1, [&pass.residual, &self.gain, &x])?);
        pass.launches.push(self.product::<F32>(1, &self.head, [&x, &logits], false)?);
        Ok(logits)
    }

    fn norm(&self, tokens: usize, tensors: [&Buffer; 3]) -> Result<Launch> {
        let config = &self.checkpoint.config;
        let kernel =
            library::rms_norm::<F32, BF16, E>(config.hidden_size.into(), config.rms_norm_eps);
        self.on.bind(kernel, &[("rows", tokens as f64)], &tensors)
    }

    fn product<Out: Float>(
        &self,
        tokens: usize,
        w: &Matrix,
        [x, out]: [&Buffer; 2],
        accumulates: bool,
    ) -> Result<Launch> {
        let (k, sizes) = (w.inputs as i32, [("n", w.outputs as f64), ("m", tokens as f64)]);
        let (kernel, sizes) = match (tokens, self.format) {
            (1, None) => (library::gemv::<E, BF16, Out>(k, accumulates), &sizes[..1]),
            (1, Some(format)) => {
                (library::gemv_gguf::<E, Out>(format, k, accumulates), &sizes[..1])
            }
            (_, None) => (library::linear::<E, BF16, Out>(k, accumulates), &sizes[..]),
            (_, Some(format)) => {
                (library::linear_gguf::<E, Out>(format, k, accumulates), &sizes[..])
            }
        };
        self.on.bind(kernel, sizes, &[x, &w.data, out])
    }
}

fn quantised(on: &Accelerator, weights: &Buffer, format: Gguf) -> Result<Buffer> {
    let blocks = weights.size_bytes() / 2 / 32;
    let out = on.device.zeroed(blocks * format.bytes(32) as usize)?;
    on.bind(library::quantise::<BF16>(format), &[("blocks", blocks as f64)], &[weights, &out])?
        .run()?;
    Ok(out)
}
