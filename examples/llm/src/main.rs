//! Streams a language model's answer. `network` has the launches, and all arithmetic is in them.

mod checkpoint;
mod device;
mod network;

use anyhow::{Context, Result, anyhow, ensure};
use checkpoint::Checkpoint;
use clap::{Parser, ValueEnum};
use device::Accelerator;
use network::{Network, Pass};
use serde::Serialize;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use tilekiln_dsl::{F16, F32, Float};
use tilekiln_kernels::library::{self, Gguf};
use tilekiln_runtime::{Api, Auto, Device};
use tokenizers::{DecodeOptions, EncodeOptions};

/// The system message that SmolLM2's chat template adds.
const SYSTEM: &str = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
const TOP_K: i32 = 64;

/// Answers a prompt with SmolLM2, or another Llama-style model in one bf16 file
#[derive(Parser)]
struct Options {
    prompt: String,
    /// A repository on the Hugging Face Hub, or a folder with its files
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// Continue the prompt as it is, without the chat template
    #[arg(long)]
    raw: bool,
    /// The most tokens to write
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// Quantise the weights as they are loaded
    #[arg(long)]
    bits: Option<Bits>,
    /// The type of activations and of the cache [default: f32 on cpu, and otherwise f16]
    #[arg(long)]
    activations: Option<Activations>,
    /// 0 takes the likeliest token
    #[arg(long, default_value_t = 0.0)]
    temperature: f64,
    /// Draw from the likeliest tokens that make up this share of the first 64
    #[arg(long, default_value_t = 0.9)]
    top_p: f64,
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// auto, cpu, vulkan[:N], cuda[:N], hip[:N] or emu:TARGET
    #[arg(long, default_value = "auto")]
    device: String,
    /// [default: the fastest that fits the device]
    #[arg(long)]
    target: Option<String>,
    /// Also write the tokens, the first logits and the speed to this JSON file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Bits {
    #[value(name = "8")]
    Eight,
    #[value(name = "4")]
    Four,
}

#[derive(Clone, Copy, ValueEnum)]
enum Activations {
    F16,
    F32,
}

#[derive(Default, Serialize)]
struct Report {
    prompt: Vec<u32>,
    tokens: Vec<u32>,
    first_logits: Vec<f32>,
    tokens_per_second: f64,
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
    let Options { prompt, temperature, top_p, .. } = options;
    ensure!(
        *temperature >= 0.0 && (0.0..=1.0).contains(top_p),
        "--temperature is at least 0, and --top-p is from 0 to 1"
    );
    let device = match &*options.device {
        "auto" => options.target.iter().fold(Auto::new(), Auto::target).open()?.0,
        name => Device::open(name)?,
    };
    let (checkpoint, on) =
        (Checkpoint::open(&options.model)?, Accelerator::new(device, options.target.as_deref()));
    let chat = format!(
        "<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    );
    let encoded = checkpoint
        .tokenizer
        .encode(if options.raw { prompt.as_str() } else { &chat }, &EncodeOptions::default());
    let encodings = encoded.wait().map_err(|error| anyhow!(error))?;
    let prompt = encodings[0].ids();
    let usual =
        if on.device.description().api == Api::Cpu { Activations::F32 } else { Activations::F16 };
    let report = match options.activations.unwrap_or(usual) {
        Activations::F16 => generate::<F16>(&on, &checkpoint, prompt, options),
        Activations::F32 => generate::<F32>(&on, &checkpoint, prompt, options),
    }?;
    eprintln!(
        "{} tokens, {:.1} a second on {}",
        report.tokens.len(),
        report.tokens_per_second,
        on.device.name()
    );
    let Some(path) = &options.report else { return Ok(()) };
    std::fs::write(path, serde_json::to_vec(&report)?).with_context(|| path.display().to_string())
}

/// Runs a pass on the tokens from position `first` on.
fn feed(device: &Device, pass: &Pass, first: usize, ids: &[u32]) -> Result<()> {
    let end = first + ids.len();
    pass.ids.write(0, &Vec::from_iter(ids.iter().flat_map(|&id| i64::from(id).to_le_bytes())))?;
    pass.positions
        .write(0, &Vec::from_iter((first as i64..end as i64).flat_map(i64::to_le_bytes)))?;
    pass.length.write(0, &(end as i32).to_le_bytes())?;
    Ok(device.run_untimed(&pass.launches)?)
}

fn generate<E: Float>(
    on: &Accelerator,
    checkpoint: &Checkpoint,
    prompt: &[u32],
    options: &Options,
) -> Result<Report> {
    let (config, end) = (&checkpoint.config, prompt.len() + options.tokens as usize);
    let (&last, earlier) = prompt.split_last().context("the prompt is empty")?;
    let most = config.max_position_embeddings;
    ensure!(
        end <= most,
        "the prompt's {} tokens and --tokens make {end}; the model takes {most}",
        prompt.len()
    );
    let format =
        options.bits.map(|bits| if matches!(bits, Bits::Four) { Gguf::Q4_0 } else { Gguf::Q8_0 });
    let network = Network::<E>::new(on, checkpoint, format, end)?;
    if !earlier.is_empty() {
        feed(&on.device, &network.pass(earlier.len())?, 0, earlier)?;
    }

    let mut step = network.pass(1)?;
    let logits = network.add_head(&mut step)?;
    let sampler = library::sample(if options.temperature > 0.0 { TOP_K } else { 1 });
    let scalars = [
        ("rows", 1.0),
        ("vocabulary", config.vocab_size.into()),
        ("temperature", options.temperature),
        ("top_p", options.top_p),
        ("seed", options.seed.into()),
    ];
    step.launches.push(on.bind(sampler, &scalars, &[&logits, &step.positions, &step.ids])?);

    let (mut report, start) =
        (Report { prompt: prompt.into(), ..Report::default() }, Instant::now());
    let (mut text, mut out) = (
        checkpoint.tokenizer.decode_stream(prompt.into(), DecodeOptions::default()),
        std::io::stdout(),
    );
    for position in earlier.len()..end - 1 {
        feed(&on.device, &step, position, &[*report.tokens.last().unwrap_or(&last)])?;
        if report.tokens.is_empty() {
            report.first_logits =
                logits.download()?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            ensure!(
                report.first_logits.iter().all(|it| it.is_finite()),
                "the logits are not finite: the weights are damaged, or need `--activations f32`"
            );
        }
        let mut id = [0; 4];
        step.ids.read(0, &mut id)?;
        report.tokens.push(u32::from_le_bytes(id));
        let new = text
            .step(&[u32::from_le_bytes(id)])
            .map_err(|error| anyhow!(error))?
            .unwrap_or_default();
        // A closed pipe ends the answer, and is no failure.
        if u32::from_le_bytes(id) == config.eos_token_id
            || write!(out, "{new}").and_then(|()| out.flush()).is_err()
        {
            break;
        }
    }
    writeln!(out).ok();
    report.tokens_per_second = report.tokens.len() as f64 / start.elapsed().as_secs_f64();
    Ok(report)
}
