//! Draws which subgroup, lane and register hold each element of a tile, as SVG.

use anyhow::{Result, anyhow};
use std::collections::BTreeSet;
use std::fmt::Write;
use tilekiln_ir::lane::{Role, Type};
use tilekiln_ir::layout::{Input, Layout};
use tilekiln_ir::placed::{Kernel, Region, Storage};
use tilekiln_ir::tile::{self, Shape, Value};

/// No more rows and columns are drawn than these, or than it takes for the layout to repeat.
const MOST: Shape = [128, 256];
/// A cell's width and height, and the room for the text above and to the left of the cells.
const CELL: [u32; 2] = [44, 18];
const MARGIN: [u32; 2] = [40, 100];

/// A tile, and the layout in which lanes hold it.
struct Holding {
    ty: tile::Type,
    layout: Layout,
    how: &'static str,
}

/// The picture of the first tile of this name.
pub fn draw(kernel: &Kernel, name: &str) -> Result<String> {
    let all = holdings(kernel);
    let Some((_, holding)) = all.iter().find(|(known, _)| *known == name) else {
        let names: BTreeSet<&str> = all.iter().map(|&(name, _)| name).collect();
        let known = Vec::from_iter(names).join(", ");
        let help = if known.is_empty() {
            "it has no named tiles".into()
        } else {
            format!("its tiles are {known}")
        };
        return Err(anyhow!(
            "no lane of `{}` holds a tile `{name}`\n  help: {help}",
            kernel.tile.signature.name
        ));
    };
    Ok(fmt_svg(kernel, name, holding)?)
}

/// The named tiles in registers, and then those that only pass through them.
fn holdings(kernel: &Kernel) -> Vec<(&str, Holding)> {
    let kept = kernel.buffers.iter().filter_map(|buffer| {
        let (layout, how) = match &buffer.storage {
            Storage::Accumulators(layout, Type::Matrix(..)) => (*layout, OPAQUE),
            Storage::Registers(layout, _) | Storage::Accumulators(layout, _) => {
                (*layout, "kept in registers")
            }
            Storage::OperandsA(layout, mma) => {
                let subgroups = layout.bases(Input::Subgroup).iter().copied();
                let how = if mma.opaque { OPAQUE } else { "kept in registers, as the A of a GEMM" };
                (mma.layout(Role::A).with(Input::Subgroup, subgroups), how)
            }
            Storage::OperandsB(layout, mma) => {
                let subgroups = layout.bases(Input::Subgroup).iter().copied();
                (
                    mma.layout(Role::B).with(Input::Subgroup, subgroups),
                    "prefetched into registers, as the B of a GEMM",
                )
            }
            Storage::Memory(_) => return None,
        };
        Some((buffer.name.as_deref()?, Holding { ty: buffer.ty, layout, how }))
    });
    let passing = |region: &Region, value: Value| {
        let tile::ValueInfo { ty, name, .. } = &kernel.tile.values[value.index()];
        let how = "computed where it is used";
        Some((
            name.as_deref().filter(|_| ty.shape == region.shape)?,
            Holding { ty: *ty, layout: region.layout, how },
        ))
    };
    let regions = kernel.regions().into_iter().filter(|region| region.layout != Layout::EMPTY);
    let computed = regions.flat_map(|region| {
        region.insts.iter().filter_map(move |inst| passing(region, inst.results[0]))
    });
    kept.chain(computed).collect()
}

const OPAQUE: &str = "kept as cooperative matrices, whose layout only the driver knows, and passed through memory like this";

/// For each element of the drawn part, row by row: the first subgroup, lane and register that hold it.
fn holders(Holding { ty, layout, .. }: &Holding, drawn: Shape) -> Vec<Option<[u32; 3]>> {
    let (fragment, period) = (layout.fragment_of(ty.shape), layout.shape());
    let (slots, count) = (layout.slots(ty.shape), |input| 1 << layout.bases(input).len());
    let mut cells = vec![None; (drawn[0] * drawn[1]) as usize];
    for (subgroup, lane) in (0..count(Input::Subgroup))
        .flat_map(|it| (0..count(Input::Lane)).map(move |lane| (it, lane)))
    {
        let [down, across] = layout.slots(drawn);
        for (slot, component) in (0..down * across)
            .flat_map(|it| (0..fragment.components()).map(move |c| ([it / across, it % across], c)))
        {
            let (own, first) =
                (fragment.element(lane, component), layout.apply(Input::Subgroup, subgroup));
            let [row, column] = [0, 1].map(|i| {
                if ty.shape[i] == 1 { 0 } else { slot[i] * period[i] + (own[i] ^ first[i]) }
            });
            if row < drawn[0] && column < drawn[1] {
                let register = (slot[0] * slots[1] + slot[1]) * fragment.components() + component;
                cells[(row * drawn[1] + column) as usize].get_or_insert([subgroup, lane, register]);
            }
        }
    }
    cells
}

fn fmt_svg(kernel: &Kernel, name: &str, holding: &Holding) -> Result<String, std::fmt::Error> {
    let period = holding.layout.shape();
    let drawn = [0, 1].map(|axis| holding.ty.shape[axis].min(MOST[axis].max(period[axis])));
    let (width, height) =
        ((MARGIN[0] + drawn[1] * CELL[0]).max(900) + 8, MARGIN[1] + drawn[0] * CELL[1] + 8);
    let part = if drawn == holding.ty.shape {
        String::new()
    } else {
        format!(" The first {}x{} elements are drawn.", drawn[0], drawn[1])
    };
    let captions = [
        format!("{name}: {} on {}, {}", holding.ty, kernel.target.name, holding.how),
        holding.layout.to_string(),
        format!(
            "A cell is lane:register, and each subgroup has a hue. Registers count elements.{part}"
        ),
    ];
    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="monospace" font-size="10">"#
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    for (y, caption) in (20..).step_by(20).zip(captions) {
        let text =
            caption.replace('&', "&amp;").replace('<', "&lt;").replace(char::is_control, " ");
        writeln!(svg, r#"<text x="8" y="{y}" font-size="13">{text}</text>"#)?;
    }
    writeln!(svg, r#"<g text-anchor="middle">"#)?;
    let corner = |row: u32, column: u32| (MARGIN[0] + column * CELL[0], MARGIN[1] + row * CELL[1]);
    for column in 0..drawn[1] {
        writeln!(
            svg,
            r#"<text x="{}" y="{}">{column}</text>"#,
            corner(0, column).0 + CELL[0] / 2,
            MARGIN[1] - 5
        )?;
    }
    for row in 0..drawn[0] {
        writeln!(svg, r#"<text x="{}" y="{}">{row}</text>"#, MARGIN[0] / 2, corner(row, 0).1 + 13)?;
    }
    for (number, cell) in (0..).zip(holders(holding, drawn)) {
        let (Some([subgroup, lane, register]), row, column) =
            (cell, number / drawn[1], number % drawn[1])
        else {
            continue;
        };
        let ((x, y), hue) =
            (corner(row, column), (210 + subgroup * 360 / kernel.policy.subgroups) % 360);
        // Neighbouring lanes differ in shade.
        let lightness = 78 + lane.count_ones() % 2 * 12;
        write!(
            svg,
            "<g><title>[{row}, {column}]: subgroup {subgroup}, lane {lane}, register {register}</title>"
        )?;
        write!(
            svg,
            r#"<rect x="{x}" y="{y}" width="{}" height="{}" fill="hsl({hue},70%,{lightness}%)"/>"#,
            CELL[0] - 1,
            CELL[1] - 1
        )?;
        writeln!(
            svg,
            r#"<text x="{}" y="{}">{lane}:{register}</text></g>"#,
            x + CELL[0] / 2,
            y + 13
        )?;
    }
    writeln!(svg, "</g>\n</svg>").map(|()| svg)
}
