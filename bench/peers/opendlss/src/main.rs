//! `opendlss-peer cuda|wgpu WEIGHTS WIDTH HEIGHT RUNS IN OUT`: a frame of a picture, as raw RGB
//! bytes. `cuda` runs it RUNS times, for a median.

use anyhow::{Result, bail};
use opendlss_nr::cuda::{driver::Cuda, network::CudaNetwork};
use opendlss_nr::{Conditioning, Image, Model, network::Network, runtime::Gpu};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [backend, weights, width, height, runs, input, output] = &arguments[..] else {
        bail!("usage: opendlss-peer cuda|wgpu WEIGHTS WIDTH HEIGHT RUNS IN OUT");
    };
    let (model, width, height) = (Model::load(weights, false)?, width.parse()?, height.parse()?);
    let picture = Image { width, height, rgb: std::fs::read(input)? };
    let controls = Conditioning::default();
    let (result, seconds, field) = match backend.as_str() {
        "cuda" => {
            let cuda = Cuda::new()?;
            let mut network = CudaNetwork::new(&cuda, &model, width, height, controls)?;
            let (result, timings) = network.process(&picture)?;
            let mut times = vec![timings.gpu_ms];
            while times.len() < runs.parse()? {
                times.push(network.process(&picture)?.1.gpu_ms);
            }
            times.sort_by(f64::total_cmp);
            (result, times[times.len() / 2] / 1e3, network.geometry.clone())
        }
        "wgpu" => {
            let gpu = pollster::block_on(Gpu::request())?;
            let network = Network::new(&gpu, &model, width, height, controls, false)?;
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
