//! `tilekiln run`.

mod plan;

use super::Origin;
use crate::catalog::{Entry, catalog};
use crate::data::source::Sources;
use crate::data::{self, Case, folder, npy, synthetic};
use crate::files::Outputs;
use crate::options::{Format, Inputs, Mode, Placement, Scalars};
use crate::phases::trace;
use crate::plan::Plan;
use crate::terminal::{self, Progress};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tilekiln_ir::Element;

#[derive(clap::Args)]
pub struct Options {
    /// A built-in name, or the path of a descriptor or a plan
    kernel: String,
    /// A folder of in_NAME.npy, or a .safetensors file [default: seeded synthetic inputs]
    #[arg(long = "in", value_name = "PATH", conflicts_with = "seed")]
    input: Option<PathBuf>,
    /// Take the weights from this folder or .safetensors file [default: as the inputs]
    #[arg(long, value_name = "PATH")]
    weights: Option<PathBuf>,
    /// Write out_NAME.npy to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write trace_NAME.npy for each phase and traced tile, or for each intermediate tensor of a plan
    #[arg(long, requires = "out")]
    trace: bool,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    format: Format,
}

impl Options {
    fn seed(&self) -> Option<u64> {
        self.input.is_none().then_some(self.inputs.seed)
    }

    fn sources(&self) -> Result<Sources> {
        Sources::open(self.input.as_deref(), self.weights.as_deref())
    }

    fn source(&self) -> String {
        self.seed().map_or("files".into(), |seed| format!("synthetic inputs of seed {seed}"))
    }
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
    trace: Vec<Output>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    element: Element,
    shape: Vec<u32>,
    sha256: String,
}

/// A run's arrays, on their way to files and into the report.
#[derive(Default)]
struct Results<'a> {
    folder: Option<&'a Path>,
    files: Outputs,
    outputs: Vec<Output>,
    trace: Vec<Output>,
}

impl<'a> Results<'a> {
    fn new(options: &'a Options) -> Self {
        Results { folder: options.out.as_deref(), ..Results::default() }
    }

    fn add(
        &mut self,
        is_trace: bool,
        name: &str,
        element: Element,
        shape: Vec<u32>,
        bytes: &[u8],
    ) -> Result<()> {
        let (kind, list) =
            if is_trace { ("trace", &mut self.trace) } else { ("out", &mut self.outputs) };
        if let Some(folder) = self.folder {
            let path = folder.join(format!("{kind}_{name}.npy"));
            self.files.add_parts(path, &[&npy::header(element, &shape), bytes])?;
        }
        let sha256 = format!("{:x}", Sha256::digest(bytes));
        list.push(Output { name: name.into(), element, shape, sha256 });
        Ok(())
    }

    /// The outputs, and the trace.
    fn finish(self) -> Result<(Vec<Output>, Vec<Output>)> {
        self.files.finish().map(|()| (self.outputs, self.trace))
    }
}

pub fn execute(options: &Options) -> Result<()> {
    if let Some(plan) = Plan::find(&options.kernel, &options.inputs.scalars(None))? {
        return plan::execute(&plan, options);
    }
    let entry = catalog().find(&options.kernel)?;
    let (signature, mut case) = (entry.program.signature(), case(&entry, options)?);
    let (program, arrays) = if options.trace {
        trace::traced(&catalog().source(&options.kernel)?, &mut case)
            .map(|(entry, arrays)| (entry.program, arrays))?
    } else {
        (entry.program.clone(), Vec::new())
    };
    let device = options.placement.open_for(options.mode.numerics)?;
    let progress = Progress::show(format_args!("running {} on {}", signature.name, device.name()));
    let kernel = device.load(&program, &options.placement.load_options(options.mode.numerics))?;
    let bound = case.bind(&kernel)?;
    let seconds = bound.launch.run()?.time.as_secs_f64();
    drop(progress);

    let (mut results, mut written) = (Results::new(options), BTreeMap::new());
    for number in data::outputs(program.signature()) {
        written.insert(number, bound.buffers[number].download().context(signature.name.clone())?);
    }
    for number in data::outputs(signature) {
        let (tensor, shape) = (&signature.tensors[number], case.stored_shape(signature, number));
        results.add(false, &tensor.name, tensor.element, shape, &written[&number])?;
    }
    for trace::Array { name, element, shape, tensor, bytes, .. } in arrays {
        results.add(true, &name, element, shape, &written[&tensor][bytes])?;
    }
    let (outputs, trace) = results.finish()?;
    let (origin, seed) = (Origin::of(&kernel), options.seed());
    let report = Report { origin, seed, scalars: case.scalars, seconds, outputs, trace };
    options.format.print(&report, text(&report, options))
}

fn case(entry: &Entry, options: &Options) -> Result<Case> {
    let (signature, inputs) = (entry.program.signature(), &options.inputs);
    let takes_weights = options.weights.is_none() || !signature.weights.is_empty();
    ensure!(takes_weights, "{} has no weights; give its tensors with `--in`", signature.name);
    let sources = options.sources()?;
    let mut case = match &sources.inputs {
        Some(source) => folder::case(signature, source, inputs.scalars(None))?,
        None => {
            synthetic::case(&entry.ir, inputs.scalars(signature.test_cases.first()), inputs.seed)?
        }
    };
    if let Some(source) = &sources.weights {
        case.weights = folder::weights(signature, source)?;
    }
    Ok(case)
}

fn listing(outputs: &[Output], trace: &[Output]) -> String {
    let row = |label: &str, output: &Output| {
        let ty = format!("{} {:?}", output.element, output.shape);
        [format!("  {label}{}", output.name), ty, format!("sha256 {}", &output.sha256[..16])]
    };
    let traced = trace.iter().map(|output| row("trace ", output));
    terminal::table(outputs.iter().map(|output| row("", output)).chain(traced))
}

fn text(report: &Report, options: &Options) -> String {
    let (scalars, time) = (terminal::settings(&report.scalars), terminal::time(report.seconds));
    let (source, outputs) = (options.source(), listing(&report.outputs, &report.trace));
    format!("{}\n  {scalars} on {source}: {time} for one launch\n{outputs}", report.origin)
}
