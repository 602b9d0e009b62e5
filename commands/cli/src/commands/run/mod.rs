//! `tilekiln run`.

mod plan;

use super::Origin;
use crate::catalog::catalog;
use crate::data::supply::Supply;
use crate::data::{self, npy};
use crate::options::{Files, Format, Inputs, Mode, Placement, Scalars};
use crate::phases::trace;
use crate::plan::Plan;
use crate::terminal::{self, Progress};
use crate::usage;
use anyhow::{Context, Result};
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tilekiln_ir::{Element, tile};
use tilekiln_system::files::Outputs;

#[derive(clap::Args)]
pub struct Options {
    /// A built-in name, or the path of a descriptor or a plan
    kernel: String,
    #[command(flatten)]
    files: Files,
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
        self.files.input.is_none().then_some(self.inputs.seed)
    }

    fn supply<'k>(&self, kernels: impl Iterator<Item = &'k tile::Kernel>) -> Result<Supply<'_>> {
        Supply::open((&self.files, &self.inputs), kernels)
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
    /// How many of its elements are NaN, and how many are infinite.
    nan: usize,
    infinite: usize,
}

impl Output {
    /// Empty if all of its elements are finite.
    fn not_finite(&self) -> String {
        let counts = [(self.nan, "NaN"), (self.infinite, "infinite")];
        let counts = counts.iter().filter(|pair| pair.0 > 0);
        counts.map(|(count, kind)| format!("{count} {kind}")).collect::<Vec<_>>().join(" and ")
    }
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
        let (mut nan, mut infinite) = (0, 0);
        for value in npy::decode(element, if element.is_float() { bytes } else { &[] }) {
            nan += usize::from(value.is_nan());
            infinite += usize::from(value.is_infinite());
        }
        list.push(Output { name: name.into(), element, shape, sha256, nan, infinite });
        Ok(())
    }

    /// The outputs, and the trace.
    fn finish(self) -> Result<(Vec<Output>, Vec<Output>)> {
        self.files.finish()?;
        for output in self.outputs.iter().filter(|output| output.nan + output.infinite > 0) {
            let all: u64 = output.shape.iter().copied().map(u64::from).product();
            let (name, counts) = (&output.name, output.not_finite());
            terminal::print_warning(format_args!("`{name}` has {counts} among its {all} elements"));
        }
        Ok((self.outputs, self.trace))
    }
}

pub fn execute(options: &Options) -> Result<()> {
    if let Some(plan) = Plan::find(&options.kernel, &options.inputs.scalars(None))? {
        return plan::execute(&plan, options);
    }
    let entry = catalog().find(&options.kernel)?;
    let (signature, supply) =
        (entry.program.signature(), options.supply([&*entry.ir].into_iter())?);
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

fn listing(outputs: &[Output], trace: &[Output]) -> String {
    let row = |label: &str, output: &Output| {
        let ty = format!("{} {:?}", output.element, output.shape);
        let digest = format!("sha256 {}", &output.sha256[..16]);
        [format!("  {label}{}", output.name), ty, digest, output.not_finite()]
    };
    let traced = trace.iter().map(|output| row("trace ", output));
    terminal::table(outputs.iter().map(|output| row("", output)).chain(traced))
}

fn text(report: &Report, options: &Options) -> String {
    let (scalars, time) = (terminal::settings(&report.scalars), terminal::time(report.seconds));
    let (source, outputs) = (options.source(), listing(&report.outputs, &report.trace));
    format!("{}\n  {scalars} on {source}: {time} for one launch\n{outputs}", report.origin)
}
