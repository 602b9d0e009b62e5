//! The network as launches: one to embed the patches, five for each block, and the final norm.

use crate::model::{Block, HIDDEN, Linear, Model, Norm, PATCH, WIDTH};
use std::time::Duration;
use tilekiln_runtime::typed::{Tensor, f16};
use tilekiln_runtime::{Device, Launch, LoadOptions, Result};

pub mod gpu {
    tilekiln_runtime::include_launchers!();
}

/// A model on a device, ready for any number of pictures of one size.
pub struct Network {
    device: Device,
    launches: Vec<Launch>,
    pixels: Tensor<u8>,
    result: Tensor<f32>,
}

impl Network {
    /// Packs the weights, and binds every launch for `side` × `side` patches.
    pub fn new(device: &Device, load: &LoadOptions, model: &Model, side: usize) -> Result<Network> {
        let (size, tokens) = (side * PATCH, 1 + side * side);
        let pixels = Tensor::<u8>::zeros(device, &[size, size * 3])?;
        let positions = Tensor::upload(device, &model.positions(side), &[tokens, WIDTH])?;
        let mut x = Tensor::<f32>::zeros(device, &[tokens, WIDTH])?;
        let mut qkv = Tensor::<f16>::zeros(device, &[tokens, 3 * WIDTH])?;
        let mut heads = Tensor::<f16>::zeros(device, &[tokens, WIDTH])?;
        let mut hidden = Tensor::<f16>::zeros(device, &[tokens, HIDDEN])?;
        let mut result = Tensor::<f32>::zeros(device, &[tokens, WIDTH])?;

        let embed = gpu::embed::load_with(device, load)?;
        let norm_qkv = gpu::norm_qkv::load_with(device, load)?;
        let attend = gpu::attend::load_with(device, load)?;
        let project = gpu::project::load_with(device, load)?;
        let norm_up = gpu::norm_up::load_with(device, load)?;
        let down = gpu::down::load_with(device, load)?;
        let final_norm = gpu::final_norm::load_with(device, load)?;

        let Linear { weight, bias } = &model.patches;
        let weights = &embed.pack(gpu::embed::Weights { weight, bias, class: &model.class })?;
        let mut launches = vec![embed.bind(gpu::embed::Arguments {
            side: side as i32,
            pixels: &pixels,
            positions: &positions,
            weights,
            x: &mut x,
        })?];

        for Block { attention, mlp } in &model.blocks {
            let (Norm { gain, shift }, Linear { weight, bias }) =
                (&attention.norm, &attention.first);
            let weights = &norm_qkv.pack(gpu::norm_qkv::Weights { gain, shift, weight, bias })?;
            launches.push(norm_qkv.bind(gpu::norm_qkv::Arguments {
                x: &x,
                weights,
                out: &mut qkv,
            })?);

            launches.push(attend.bind(gpu::attend::Arguments { qkv: &qkv, out: &mut heads })?);

            let (Linear { weight, bias }, scale) = (&attention.second, &attention.scale);
            let weights = &project.pack(gpu::project::Weights { weight, bias, scale })?;
            launches.push(project.bind(gpu::project::Arguments {
                input: &heads,
                weights,
                x: &mut x,
            })?);

            let (Norm { gain, shift }, Linear { weight, bias }) = (&mlp.norm, &mlp.first);
            let weights = &norm_up.pack(gpu::norm_up::Weights { gain, shift, weight, bias })?;
            launches.push(norm_up.bind(gpu::norm_up::Arguments {
                x: &x,
                weights,
                out: &mut hidden,
            })?);

            let (Linear { weight, bias }, scale) = (&mlp.second, &mlp.scale);
            let weights = &down.pack(gpu::down::Weights { weight, bias, scale })?;
            launches.push(down.bind(gpu::down::Arguments {
                input: &hidden,
                weights,
                x: &mut x,
            })?);
        }

        let Norm { gain, shift } = &model.norm;
        let weights = &final_norm.pack(gpu::final_norm::Weights { gain, shift })?;
        launches.push(final_norm.bind(gpu::final_norm::Arguments {
            x: &x,
            weights,
            out: &mut result,
        })?);
        Ok(Network { device: device.clone(), launches, pixels, result })
    }

    /// The class token and then each patch's, for RGB bytes; and the sum of the launches' times.
    pub fn run(&mut self, pixels: &[u8]) -> Result<(Vec<f32>, Duration)> {
        self.pixels.write(pixels)?;
        let reports = self.device.run(&self.launches)?;
        Ok((self.result.download()?, reports.iter().map(|report| report.time).sum()))
    }

    /// The device, and the target if it has one.
    pub fn place(&self) -> String {
        let target = self.launches[0].kernel().target().map(|name| format!(" ({name})"));
        format!("{}{}", self.device.name(), target.unwrap_or_default())
    }
}
