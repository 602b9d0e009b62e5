//! `tilekiln run`.

mod labels;
mod plan;
mod results;

use super::Origin;
use crate::catalog::catalog;
use crate::data;
use crate::data::supply::Supply;
use crate::options::{Files, Format, Inputs, Mode, Placement, Scalars};
use crate::phases::trace;

use crate::terminal::{self, Progress};
use crate::usage;
use anyhow::{Context, Result};
use serde::Serialize;

use std::collections::BTreeMap;
use std::path::PathBuf;

use results::{Output, Results, listing};

#[derive(clap::Args)]
pub struct Options {
    /// A built-in name, or the path of a descriptor or a plan
    kernel: String,
    #[command(flatten)]
    files: Files,
    /// Write out_NAME.npy to this folder, or the one output to this .png, .jpg or .exr
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Also write trace_NAME.npy for each phase and traced tile, or for each intermediate tensor of a plan
    #[arg(long, requires = "out")]
    trace: bool,
    /// Start a plan's states from this folder's state_NAME.npy, where it has them, and write them back
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Name the integers of a plan's small outputs by this file: one name to a line, or JSON with `id2label`
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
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
        self.files.input.is_none().then_some(self.inputs.seed)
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

pub fn execute(options: &Options) -> Result<()> {
    if let Some(plan) = crate::plan::find(&options.kernel) {
        return plan::execute(&plan, options);
    }
    usage::refuse(&["state", "labels"], "on a kernel; it is for a plan")?;
    let entry = catalog().find(&options.kernel)?;
    let (signature, supply) = (
        entry.program.signature(),
        Supply::open((&options.files, &options.inputs), [&*entry.ir].into_iter())?,
    );
    let mut case = supply.case(&entry.ir, signature.test_cases.first())?;
    let (program, arrays) = if options.trace {
        trace::traced(&catalog().source(&options.kernel)?, &mut case)
            .map(|(entry, arrays)| (entry.program, arrays))?
    } else {
        (entry.program.clone(), Vec::new())
    };
    if arrays.is_empty() {
        usage::refuse(&["trace"], "on a kernel that has no tile to trace")?;
    }
    let outputs = data::outputs(signature).map(|number| {
        (
            &*signature.tensors[number].name,
            signature.tensors[number].element,
            case.stored_shape(signature, number),
        )
    });
    let mut results = Results::new(options, &supply.sources, outputs.collect())?;
    let device = options.placement.open_for(options.mode.numerics)?;
    let progress = Progress::show(format_args!("running {} on {}", signature.name, device.name()));
    let kernel = device.load(&program, &options.placement.load_options(options.mode.numerics))?;
    let bound = case.bind(&kernel)?;
    let seconds = bound.launch.run()?.time.as_secs_f64();
    drop(progress);

    let mut written = BTreeMap::new();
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

fn text(report: &Report, options: &Options) -> String {
    let (scalars, time) = (terminal::settings(&report.scalars), terminal::time(report.seconds));
    let (source, outputs) = (options.source(), listing(&report.outputs, &report.trace));
    format!("{}\n  {scalars} on {source}: {time} for one launch\n{outputs}", report.origin)
}
