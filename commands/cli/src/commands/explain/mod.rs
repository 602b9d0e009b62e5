//! `tilekiln explain`.

mod drawing;
mod layout;
mod plan;

use crate::catalog::{self, catalog};
use crate::options::{Format, Mode, Scalars, Settings, target_named};
use crate::phases::{Phase, Phases};
use crate::terminal::{self, table};
use crate::usage;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use tilekiln_driver::{Error, Location, Numerics};
use tilekiln_ir::placed::{self, Space};
use tilekiln_ir::signature::{Signature, Weight};
use tilekiln_ir::target::Gpu;
use tilekiln_ir::{Element, tile};
use tilekiln_runtime::Sizes;

#[derive(clap::Args)]
pub struct Options {
    /// A built-in name, or the path of a descriptor or a plan
    kernel: String,
    /// Also show where this target keeps each tile
    #[arg(long)]
    target: Option<String>,
    /// Only draw, as SVG, which lane and register hold each element of this tile on the target
    #[arg(long, value_name = "TILE", requires = "target", conflicts_with_all = ["json", "set"])]
    layout: Option<String>,
    /// Estimate a plan's steps on this GPU [default: that of --target, or rtx4090]
    #[arg(long, conflicts_with = "target", value_parser = super::stats::gpu_parser())]
    gpu: Option<&'static Gpu>,
    /// Only draw a plan, as SVG, with each step's share of the time and the memory in use
    #[arg(long, conflicts_with = "json")]
    svg: bool,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report<'a> {
    kernel: &'a str,
    summary: &'a str,
    scalars: Scalars,
    grid: [u32; 3],
    tensors: Vec<Tensor<'a>>,
    phases: Vec<Phase>,
    workgroup_flops: Option<u64>,
    flops: Option<u64>,
    weight_image_bytes: Option<u64>,
    weights: Vec<Stored<'a>>,
    target: Option<Schedule>,
}

#[derive(Serialize)]
struct Tensor<'a> {
    name: &'a str,
    element: Element,
    /// As it is stored.
    shape: Vec<u32>,
    output: bool,
}

#[derive(Serialize)]
struct Stored<'a> {
    name: &'a str,
    element: Element,
    shape: &'a [u32],
    bytes: u64,
    /// Of each of its matrices, in the weight image.
    offsets_bytes: &'a [u64],
}

#[derive(Serialize)]
struct Schedule {
    name: &'static str,
    numerics: Numerics,
    workgroup_lanes: u32,
    shared_bytes: u32,
    /// For each workgroup.
    workspace_bytes: u32,
    /// The binary's own workgroups on each axis, where its tiles are resized.
    grid: [Option<u32>; 3],
    /// The value that was chosen for each tunable constant.
    constants: BTreeMap<String, i32>,
    tiles: Vec<Kept>,
}

#[derive(Serialize)]
struct Kept {
    name: Option<String>,
    #[serde(flatten)]
    ty: tile::Type,
    location: Location,
    #[serde(flatten)]
    home: Home,
}

#[derive(Serialize)]
#[serde(tag = "home", rename_all = "lowercase")]
enum Home {
    Registers { words: u32 },
    Shared { bytes: u32 },
    Workspace { bytes: u32 },
}

pub fn execute(options: &Options) -> Result<()> {
    if let Some(source) = crate::plan::find(&options.kernel) {
        return plan::execute(&source, options);
    }
    usage::refuse(&["gpu", "svg"], "on a kernel, which has `stats --gpu` and `--layout`")?;
    if options.target.is_none() {
        usage::refuse(&["numerics", "tuning"], "without --target, since nothing is compiled")?;
    }
    let kernel = catalog().source(&options.kernel)?;
    let ir = catalog::tile_ir(&kernel)?;
    if let (Some(tile), Some(target)) = (&options.layout, &options.target) {
        return terminal::print(layout::draw(&placed(&ir, target, options)?, tile)?);
    }
    let signature = &ir.signature;
    let scalars = options.settings.scalars(crate::data::bench_case(signature));
    let sizes = crate::data::sizes(signature, &scalars)?;
    let phases = Phases::of(&kernel, &sizes)?;
    let in_grid = |flops| sizes.grid.iter().fold(flops, |f: u64, &n| f.saturating_mul(n.into()));
    let target = options.target.as_deref();
    let report = Report {
        kernel: &signature.name,
        summary: &signature.summary,
        scalars,
        grid: sizes.grid,
        tensors: tensors(signature, &sizes),
        workgroup_flops: phases.flops,
        flops: phases.flops.map(in_grid),
        phases: phases.list,
        weight_image_bytes: signature.weight_image_bytes,
        weights: signature.weights.iter().map(stored).collect(),
        target: target.map(|name| schedule(&ir, name, options)).transpose()?,
    };
    options.format.print(&report, text(&report))
}

fn tensors<'a>(signature: &'a Signature, sizes: &Sizes) -> Vec<Tensor<'a>> {
    let tensors = signature.tensors.iter().enumerate().map(|(number, tensor)| {
        let shape = sizes.stored_shape(signature, number);
        Tensor { name: &tensor.name, element: tensor.element, shape, output: tensor.writable }
    });
    tensors.collect()
}

fn stored(weight @ Weight { name, element, shape, image, .. }: &Weight) -> Stored<'_> {
    let offsets_bytes = image.as_ref().map_or(&[][..], |place| &place.offsets_bytes);
    Stored { name, element: *element, shape, bytes: weight.bytes(), offsets_bytes }
}

fn placed(ir: &tile::Kernel, name: &str, options: &Options) -> Result<placed::Kernel> {
    let (target, numerics) = (target_named(name)?, options.mode.numerics);
    // This refuses numerics that no binary has.
    tilekiln_driver::Options::new(name, numerics)?;
    let tuning = catalog().tuning(std::slice::from_ref(&options.kernel));
    let chosen = tuning.schedule(&ir.signature.name, target.name);
    Ok(tilekiln_lower::plan(ir, target, numerics, &chosen).map_err(Error::from)?)
}

fn schedule(ir: &tile::Kernel, name: &str, options: &Options) -> Result<Schedule> {
    let kernel = placed(ir, name, options)?;
    let tiles = kernel.buffers.iter().map(|buffer| {
        let home = match buffer.memory().map(|memory| memory.space) {
            None => Home::Registers { words: buffer.registers() },
            Some(Space::Shared) => Home::Shared { bytes: buffer.bytes() },
            Some(Space::Workspace) => Home::Workspace { bytes: buffer.bytes() },
        };
        Kept { name: buffer.name.clone(), ty: buffer.ty, location: buffer.location.clone(), home }
    });
    let abi = tilekiln_lower::abi(&kernel).map_err(Error::from)?;
    Ok(Schedule {
        name: kernel.target.name,
        numerics: kernel.numerics,
        workgroup_lanes: abi.workgroup_lanes,
        shared_bytes: abi.shared_bytes,
        workspace_bytes: abi.workspace_bytes,
        grid: abi.grid,
        constants: abi.constants,
        tiles: tiles.collect(),
    })
}

fn text(report: &Report) -> String {
    let Report { kernel, summary, grid: [x, y, z], .. } = report;
    let tensors = report.tensors.iter().map(|Tensor { name, element, shape, output }| {
        let role = if *output { "output" } else { "input" };
        [name.to_string(), format!("{element} {shape:?}"), role.into()]
    });
    let mut text = format!(
        "{kernel}: {summary}\nWith {}, the grid is {x} x {y} x {z}.\n\n{}\n{}\
         Products take {} FLOPs in a workgroup, and {} in all.\n",
        terminal::settings(&report.scalars),
        titled(["tensor", "stored as", ""], tensors),
        titled(
            ["phase", "result", "repeats", "M x N x K", "FLOPs", "place"],
            report.phases.iter().map(phase_row)
        ),
        known(report.workgroup_flops),
        known(report.flops),
    );
    if !report.weights.is_empty() {
        let rows = report.weights.iter().map(weight_row);
        text += &format!("\n{}", titled(["weight", "type", "bytes", "offsets in the image"], rows));
        text += &report.weight_image_bytes.map_or("There is no weight image.\n".into(), |bytes| {
            format!("The weight image has {bytes} bytes.\n")
        });
    }
    text + &report.target.iter().map(schedule_text).collect::<String>()
}

fn titled<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    table([titles.map(String::from)].into_iter().chain(rows))
}

fn known(number: Option<impl ToString>) -> String {
    number.map_or("?".into(), |number| number.to_string())
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

fn phase_row(phase: &Phase) -> [String; 6] {
    [
        phase.name.clone(),
        phase.ty.to_string(),
        joined(
            phase.repeats.iter().map(|repeat| format!("{} {}", known(repeat.count), repeat.name)),
        ),
        joined(phase.products.iter().map(|[m, n, k]| format!("{m}x{n}x{k}"))),
        if phase.products.is_empty() { String::new() } else { known(phase.flops) },
        phase.location.to_string(),
    ]
}

fn weight_row(Stored { name, element, shape, bytes, offsets_bytes }: &Stored) -> [String; 4] {
    let offsets = match offsets_bytes {
        [a, b, c, _, .., last] => format!("{a}, {b}, {c}, ..., {last}"),
        few => joined(few.iter().map(u64::to_string)),
    };
    [name.to_string(), format!("{element} {shape:?}"), bytes.to_string(), offsets]
}

fn schedule_text(
    Schedule { name, numerics, workgroup_lanes, shared_bytes, grid, constants, tiles, .. }: &Schedule,
) -> String {
    let counts = grid.map(|it| it.map_or("as above".into(), |count| count.to_string())).join(" x ");
    let mut resized = match grid {
        [None, None, None] => String::new(),
        _ => format!(" The compiler has resized its work, so its grid is {counts}."),
    };
    if !constants.is_empty() {
        let settings = constants.iter().map(|(name, value)| format!("{name} = {value}"));
        resized += &format!(" It is built with {}.", Vec::from_iter(settings).join(", "));
    }
    let rows = tiles.iter().map(|Kept { name, ty, location, home }| {
        let home = match home {
            Home::Registers { words } => format!("registers: {words} in each lane"),
            Home::Shared { bytes } => format!("shared memory: {bytes} bytes"),
            Home::Workspace { bytes } => format!("global workspace: {bytes} bytes"),
        };
        [name.clone().unwrap_or_else(|| "-".into()), ty.to_string(), home, location.to_string()]
    });
    format!(
        "\nOn {name} in {numerics}, a workgroup has {workgroup_lanes} lanes and {shared_bytes} \
         bytes of shared memory.{resized}\n{}Any other tile is computed where it is read. Tiles that do not \
         live at the same time share room.\n",
        titled(["tile", "type", "kept in", "place"], rows)
    )
}
