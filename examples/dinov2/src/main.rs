//! Runs DINOv2-small on a photograph. `kernels` and `layers/` hold the network, and `network`
//! launches it. The rest reads and writes files.

mod checkpoint;
mod model;
mod network;
mod output;
mod photograph;
mod picture;
mod resample;

use anyhow::{Result, ensure};
use clap::Parser;
use model::{Model, PATCH, WIDTH};
use network::Network;
use photograph::Photograph;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use tilekiln_runtime::{Auto, Device, LoadOptions};

const LARGEST_SIZE: usize = 128 * PATCH;
const PICTURE: &str = "patches.png";
const EXAMPLE: &str = "\
Example:
  hf download facebook/dinov2-small model.safetensors --local-dir dinov2-small
  dinov2 cat.jpg --model dinov2-small --out cat

`pip install huggingface_hub` gives the `hf` command.";

/// Writes a photograph's DINOv2 embedding, its patch features, and a picture of those
#[derive(Parser)]
#[command(after_help = EXAMPLE)]
struct Options {
    /// A PNG or a JPEG
    photograph: PathBuf,
    /// The model.safetensors of facebook/dinov2-small, or its folder
    #[arg(long, value_name = "PATH")]
    model: PathBuf,
    /// The folder for embedding.npy, patches.npy and patches.png
    #[arg(short, long, value_name = "FOLDER")]
    out: PathBuf,
    /// auto, cpu, vulkan[:N], cuda[:N], hip[:N] or emu:TARGET
    #[arg(long, default_value = "auto")]
    device: String,
    /// One of the targets in tilekiln.toml [default: the fastest that fits the device]
    #[arg(long)]
    target: Option<String>,
    /// The side of the square that the network sees, in pixels: a multiple of 14
    #[arg(long, default_value = "224", value_parser = size)]
    size: usize,
}

fn size(text: &str) -> Result<usize, String> {
    let fits = |size: &usize| (1..=LARGEST_SIZE).contains(size) && size.is_multiple_of(PATCH);
    text.parse().ok().filter(fits).ok_or_else(|| {
        format!("it must be a multiple of {PATCH} up to {LARGEST_SIZE}, such as 224 or 518")
    })
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let (size, side) = (options.size, options.size / PATCH);
    let photograph = Photograph::read(&options.photograph)?;
    ensure!(
        options.out.join(PICTURE).canonicalize().ok() != Some(options.photograph.canonicalize()?),
        "the result's {PICTURE} would replace the photograph; choose another --out"
    );
    let model = Model::read(&checkpoint::locate(&options.model))?;
    // The model's own processor keeps 224 of 256 pixels.
    let pixels = resample::centre(&photograph.rgb, photograph.size, size * 256 / 224, size);

    let device = match (&*options.device, &options.target) {
        ("auto", None) => network::gpu::best_device()?,
        ("auto", Some(target)) => Auto::new().target(target).open()?.0,
        (name, _) => Device::open(name)?,
    };
    let load = options.target.iter().fold(LoadOptions::new(), LoadOptions::target);
    let mut network = Network::new(&device, &load, &model, side)?;
    let (tokens, time) = network.run(&pixels)?;
    ensure!(
        tokens.iter().all(|value| value.is_finite()),
        "the result is not finite: these weights overflow f16, or the device is at fault; \
         `--device cpu` tells which"
    );

    let (embedding, patches) = tokens.split_at(WIDTH);
    let files = [
        ("embedding.npy", output::npy(embedding, &[WIDTH])),
        ("patches.npy", output::npy(patches, &[side, side, WIDTH])),
        (PICTURE, picture::draw(patches, side)?),
    ];
    output::write(&options.out, &files)?;
    let (blocks, place) = (model.blocks.len(), network.place());
    let report = format!("{blocks} blocks on {side}×{side} patches took {time:.1?} on {place}");
    // The files are the result, so a closed pipe is no failure.
    writeln!(std::io::stdout(), "{report}; wrote {}", options.out.display()).ok();
    Ok(())
}
