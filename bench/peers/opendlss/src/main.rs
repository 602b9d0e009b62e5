//! `opendlss-peer cuda|wgpu WEIGHTS SIDE IN OUT`: one frame of a square picture, as raw RGB bytes.

use anyhow::{Result, bail};
use opendlss_nr::cuda::{driver::Cuda, network::CudaNetwork};
use opendlss_nr::{Conditioning, Image, Model, network::Network, runtime::Gpu};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [backend, weights, side, input, output] = &arguments[..] else {
        bail!("usage: opendlss-peer cuda|wgpu WEIGHTS SIDE IN OUT");
    };
    let (model, side) = (Model::load(weights, false)?, side.parse()?);
    let picture = Image { width: side, height: side, rgb: std::fs::read(input)? };
    let controls = Conditioning::default();
    let (result, seconds, field) = match backend.as_str() {
        "cuda" => {
            let cuda = Cuda::new()?;
            let mut network = CudaNetwork::new(&cuda, &model, side, side, controls)?;
            let (result, timings) = network.process(&picture)?;
            (result, timings.gpu_ms / 1e3, network.geometry.clone())
        }
        "wgpu" => {
            let gpu = pollster::block_on(Gpu::request())?;
            let network = Network::new(&gpu, &model, side, side, controls, false)?;
            // A driver may compile a shader only when it first runs.
            network.run(&gpu, &picture)?;
            let (result, timings) = network.process(&gpu, &picture)?;
            (result, timings.frame_seconds, network.geometry.clone())
        }
        other => bail!("there is no back end `{other}`"),
    };
    let field = format!("{}x{}", field.full_width, field.full_height);
    println!(r#"{{"runs": 1, "median_seconds": {seconds}, "field": "{field}"}}"#);
    Ok(std::fs::write(output, result.rgb)?)
}
