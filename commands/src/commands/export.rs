//! `tilekiln export PLAN`, and what any export shares with it.

mod folder;

use crate::data::source::Sources;
use crate::data::steps::{Binder, Steps};
use crate::data::synthetic;
use crate::options::{Inputs, Mode, target_named};
use crate::plan::Plan;
use crate::terminal::{self, Progress};
use anyhow::{Result, bail};
use folder::NewFolder;
use std::path::PathBuf;
use tilekiln_runtime::export::{self, Frame, Port};
use tilekiln_runtime::{Device, LoadOptions};

#[derive(clap::Args)]
pub struct Options {
    /// A built-in plan, or the path of one
    plan: String,
    #[command(flatten)]
    destination: Destination,
    /// What the inputs start as: a folder of in_NAME.npy, or a .safetensors file [default: seeded]
    #[arg(long = "in", value_name = "PATH", conflicts_with = "seed")]
    input: Option<PathBuf>,
    /// Take the weights from this folder or .safetensors file [default: as the inputs]
    #[arg(long, value_name = "PATH")]
    weights: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(clap::Args)]
pub struct Destination {
    /// The target to compile for; no such device is needed
    #[arg(long)]
    target: String,
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    mode: Mode,
}

impl Destination {
    /// Writes the frame that `bind` makes on a device that stands for the target.
    pub fn write(
        &self,
        is_synthetic: bool,
        bind: impl FnOnce(&Device, LoadOptions) -> Result<Frame>,
    ) -> Result<()> {
        let (target, numerics) = (target_named(&self.target)?.name, self.mode.numerics);
        NewFolder::check(&self.out)?;
        let frame = bind(&export::device(target)?, LoadOptions::new().numerics(numerics))?;
        let (folder, mut total_bytes) = (NewFolder::new(&self.out)?, 0);
        frame.export(|file, bytes| {
            total_bytes += bytes.len();
            folder.add(file, bytes)
        })?;
        folder.finish()?;
        let (count, path) = (frame.launches.len(), self.out.join(export::REPLAY_FILE));
        terminal::print(format_args!(
            "{}, for {target}, {numerics}\n{count} launches and {total_bytes} bytes: wrote {}\n{}",
            frame.summary,
            path.display(),
            if is_synthetic {
                "The weights are synthetic, and serve only for tests.\n"
            } else {
                ""
            }
        ))
    }
}

pub fn execute(options: &Options) -> Result<()> {
    let (name, seed) = (&options.plan, options.inputs.seed);
    let Some(plan) = Plan::find(name, &options.inputs.scalars(None))? else {
        bail!("`{name}` is no built-in plan or plan file; for one kernel's binaries, use `build`");
    };
    let sources = Sources::open(options.input.as_deref(), options.weights.as_deref())?;
    options.destination.write(sources.weights.is_none(), |device, options| {
        let _progress = Progress::show(format_args!("exporting {name}"));
        let steps = Binder { device, options, sources, seed }.bind(&plan)?;
        let summary = format!("The plan {name} ({})", terminal::settings(&plan.parameters));
        Ok(frame(&plan, steps, summary))
    })
}

fn frame(plan: &Plan, Steps { launches, buffers }: Steps, summary: String) -> Frame {
    let mut frame = Frame { summary, launches, ..Frame::default() };
    let mut unseen = buffers;
    for step in &plan.steps {
        for (number, tensor) in step.entry.program.signature().tensors.iter().enumerate() {
            // An output is first seen at its own step, so only the plan's inputs start as read.
            let name = &step.buffers[number];
            let Some(buffer) = unseen.remove(name.as_str()) else { continue };
            if tensor.writable && synthetic::reads(&step.entry.ir, number) {
                frame.cleared.push(buffer.clone());
            }
            let ports = match tensor.writable {
                false => &mut frame.inputs,
                true if plan.outputs.contains(name) => &mut frame.outputs,
                true => continue,
            };
            ports.push(Port {
                name: name.clone(),
                summary: format!("`{}` of the step `{}`", tensor.name, step.name),
                buffer,
                element: tensor.element,
                extents: step.sizes.extents[number].clone(),
                storage: tensor.storage.clone(),
            });
        }
    }
    frame
}
