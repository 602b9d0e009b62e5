//! `tilekiln run`.

use super::Origin;
use crate::catalog;
use crate::data::{self, folder, npy, synthetic};
use crate::files::Outputs;
use crate::options::{Format, Inputs, Mode, Placement, Scalars};
use crate::terminal::{self, Progress};
use anyhow::Result;
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::path::PathBuf;
use tilekiln_ir::Element;

#[derive(clap::Args)]
pub struct Options {
    /// A built-in name, or the path of a descriptor
    kernel: String,
    /// Read in_NAME.npy from this folder [default: seeded synthetic inputs]
    #[arg(long = "in", value_name = "DIR", conflicts_with = "seed")]
    input: Option<PathBuf>,
    /// Write out_NAME.npy to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    origin: Origin,
    /// Absent where the inputs came from files.
    seed: Option<u64>,
    scalars: Scalars,
    seconds: f64,
    outputs: Vec<Output>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    element: Element,
    shape: Vec<u32>,
    sha256: String,
}

pub fn execute(options: &Options) -> Result<()> {
    let entry = catalog::find(&options.kernel)?;
    let (signature, inputs) = (entry.program.signature(), &options.inputs);
    let case = match &options.input {
        Some(path) => folder::case(signature, path, inputs.scalars(None))?,
        None => {
            synthetic::case(&entry.ir, inputs.scalars(signature.test_cases.first()), inputs.seed)?
        }
    };
    let device = options.placement.open_for(options.mode.numerics)?;
    let progress = Progress::show(format_args!("running {} on {}", signature.name, device.name()));
    let kernel =
        device.load(&entry.program, &options.placement.load_options(options.mode.numerics))?;
    let bound = case.bind(&kernel)?;
    let seconds = bound.launch.run()?.time.as_secs_f64();
    drop(progress);

    let (mut files, mut outputs) = (Outputs::default(), Vec::new());
    for number in data::outputs(signature) {
        let (tensor, shape) = (&signature.tensors[number], case.stored_shape(signature, number));
        let (name, element) = (tensor.name.clone(), tensor.element);
        let bytes = bound.buffers[number].download()?;
        if let Some(out) = &options.out {
            files
                .add(out.join(format!("out_{name}.npy")), &npy::encode(element, &shape, &bytes))?;
        }
        outputs.push(Output {
            name,
            element,
            shape,
            sha256: format!("{:x}", Sha256::digest(bytes)),
        });
    }
    files.finish()?;
    let seed = options.input.is_none().then_some(inputs.seed);
    let report =
        Report { origin: Origin::of(&kernel), seed, scalars: case.scalars, seconds, outputs };
    options.format.print(&report, text(&report))
}

fn text(report: &Report) -> String {
    let source =
        report.seed.map_or("files".into(), |seed| format!("synthetic inputs of seed {seed}"));
    let (scalars, time) = (terminal::settings(&report.scalars), terminal::time(report.seconds));
    let outputs = terminal::table(report.outputs.iter().map(|output| {
        let ty = format!("{} {:?}", output.element, output.shape);
        [format!("  {}", output.name), ty, format!("sha256 {}", &output.sha256[..16])]
    }));
    format!("{}\n  {scalars} on {source}: {time} for one launch\n{outputs}", report.origin)
}
