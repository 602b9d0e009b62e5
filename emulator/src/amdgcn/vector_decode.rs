//! Binds the operands and modifiers of a per-lane instruction to an entry of the vector table.

use super::arithmetic::narrow;
use super::decode::{Context, Decoded, instruction};
use super::fail;
use super::lanes::Shuffle;
use super::operation::{Kind, Operation};
use super::processor::Family;
use super::syntax::{Line, Operand, Place};
use super::vector::{self, Field, Origin, Source, Step, Target};
use super::vector_table::{bit_function, lookup};
use super::wave::{EXEC, SCC, Uniform, VCC};
use crate::{Class, Result};

pub fn decode(line: &mut Line<'_>, context: &Context<'_>) -> Decoded {
    let family = context.family;
    let steps = match line.name.split_once('_') {
        Some(("v", name)) if name.starts_with("pk_") => packed(line, &name[3..], family)?,
        Some(("v", name)) if name.contains("_mix") => mixed(line, family)?.map(|step| vec![step]),
        Some(("v", "swap_b32" | "swap_b16")) => swap(line, family)?,
        Some(("v" | "s", _)) => plain(line, family)?.map(|step| vec![step]),
        _ => None,
    };
    let Some(steps) = steps else { return Ok(None) };
    let class = match &steps[0] {
        _ if line.name.starts_with("s_") => Class::Scalar,
        step if step.shuffle.is_some() => Class::CrossLane,
        _ if line.name.starts_with("v_cvt_") => Class::Conversion,
        _ => Class::Vector,
    };
    run(class, steps)
}

/// A VOPD instruction, which counts as one.
pub fn dual(texts: [&str; 2], context: &Context<'_>) -> Decoded {
    let mut steps = Vec::new();
    for text in texts {
        let mut line = Line::parse(text);
        let Some(step) = plain(&mut line, context.family)? else { return Ok(None) };
        line.finish()?;
        steps.push(step);
    }
    run(Class::Vector, steps)
}

fn run(class: Class, steps: Vec<Step>) -> Decoded {
    instruction(class, move |wave, machine| vector::execute(&steps, wave, &mut machine.slots))
}

fn swap(line: &mut Line<'_>, family: Family) -> Result<Option<Vec<Step>>> {
    let first = plain(line, family)?;
    line.operands.reverse();
    Ok([first, plain(line, family)?].into_iter().collect())
}

/// An instruction of one step, on the vector unit or on RDNA4's scalar float unit.
fn plain(line: &mut Line<'_>, family: Family) -> Result<Option<Step>> {
    let uniform = line.name.starts_with("s_") || line.name.starts_with("v_s_");
    let mut prefixes = ["v_dual_", "v_s_", "v_", "s_"].into_iter();
    let name = prefixes.find_map(|prefix| line.name.strip_prefix(prefix)).unwrap_or(line.name);
    let mut clamp = line.flag("clamp");
    let operation = match name.starts_with("bitop3_") {
        true => bit_function(name, line.number("bitop3")?.unwrap_or(0) as u32),
        false => lookup(&name.replace("cmpx_", "cmp_"), family, &mut clamp),
    };
    let Some(operation) = operation.filter(|_| !uniform || name.contains("_f")) else {
        return Ok(None);
    };
    let writes_exec = name.starts_with("cmpx_");
    let mut operands = operands(line)?;
    if uniform && name.starts_with("cmp_") {
        operands.insert(0, Operand::at(Place::Scalar(SCC)));
    } else if writes_exec && !family.is_gfx9() {
        operands.insert(0, Operand::at(Place::Scalar(EXEC)));
    }
    select_halves(line, &operation, &mut operands)?;
    let mut step = bind(line, operation, &operands, clamp, uniform)?;
    step.relative = match name {
        "movrels_b32" => 0b0001,
        "movreld_b32" => 0b1000,
        "movrelsd_b32" => 0b1001,
        _ => 0,
    };
    // On gfx9 the 16-bit instructions inherited from gfx8 clear the upper half of their result.
    let inherited = !line.encoding.is_empty() && name != "mac_f16" || name.contains("legacy");
    match &mut step.results[0].1 {
        Target::Mask(registers) if writes_exec => registers.push(EXEC),
        Target::Row { kept, .. } if family.is_gfx9() && inherited => *kept = 0,
        _ => {}
    }
    select_fields(line, &mut step, &operands)?;
    Ok(Some(step))
}

fn operands(line: &Line<'_>) -> Result<Vec<Operand>> {
    (0..line.operands.len()).map(|index| line.operand(index)).collect()
}

/// Marks the operands that `op_sel` lists: the sources in order, and then the result.
fn select_halves(line: &mut Line<'_>, operation: &Operation, all: &mut [Operand]) -> Result<()> {
    let selected = line.list("op_sel")?;
    let Some((results, sources)) = all.split_at_mut_checked(operation.results.len()) else {
        fail!("the result is missing");
    };
    for index in (0..selected.len()).filter(|&index| selected[index] == 1) {
        let (operand, kind) = match sources.get_mut(index) {
            Some(source) => (source, operation.sources.get(index)),
            None => (&mut results[0], operation.results.first()),
        };
        if kind.is_none_or(|kind| kind.bits() != 16) {
            fail!("op_sel names an operand that is not 16 bits wide");
        }
        operand.high = true;
    }
    Ok(())
}

/// Applies SDWA's selections and `byte_sel`.
fn select_fields(line: &mut Line<'_>, step: &mut Step, operands: &[Operand]) -> Result<()> {
    if let Some(byte) = line.number("byte_sel")? {
        step.sources[0].field = Field { shift: 8 * (byte as u32 & 3), bits: 8 };
    }
    let written = operands.iter().skip(step.results.len());
    for (name, (source, operand)) in
        ["src0_sel", "src1_sel"].iter().zip(step.sources.iter_mut().zip(written))
    {
        let Some(field) = line.take(name).map(sub_dword).transpose()? else { continue };
        if field.bits < source.kind.bits() {
            source.sign_extend = operand.sign_extend;
        }
        source.field = Field { bits: field.bits.min(source.kind.bits()), ..field };
    }
    if let (Some(name), Target::Row { field, kept, .. }) =
        (line.take("dst_sel"), &mut step.results[0].1)
    {
        *field = sub_dword(name)?;
        *kept = match line.take("dst_unused") {
            Some("UNUSED_PAD") => 0,
            Some("UNUSED_PRESERVE") | None => !field.mask(),
            Some(other) => fail!("unknown modifier dst_unused:{other}"),
        };
    }
    Ok(())
}

fn sub_dword(name: &str) -> Result<Field> {
    Ok(match name.as_bytes() {
        b"DWORD" => Field::WORD,
        b"WORD_0" | b"WORD_1" => Field::half(name == "WORD_1"),
        [b'B', .., byte @ b'0'..=b'3'] => Field { shift: 8 * u32::from(byte - b'0'), bits: 8 },
        _ => fail!("unknown selection {name}"),
    })
}

/// `v_pk_NAME` is `v_NAME` on the low parts, and again on the high parts.
fn packed(line: &mut Line<'_>, name: &str, family: Family) -> Result<Option<Vec<Step>>> {
    let (clamp, mut steps) = (line.flag("clamp"), Vec::new());
    let Some(_) = lookup(name, family, &mut false) else { return Ok(None) };
    let written = operands(line)?;
    let mut modifiers = [(line.list("op_sel")?, line.list("neg_lo")?), Default::default()];
    modifiers[1] = (line.list("op_sel_hi")?, line.list("neg_hi")?);
    // `v_pk_mov_b32` takes one word from each source, both chosen by `op_sel`.
    let is_move = name == "mov_b32";
    for part in 0..2 {
        let Some(operation) = lookup(name, family, &mut false) else { return Ok(None) };
        let (selected, negated) = &modifiers[if is_move { 0 } else { part }];
        let default = if is_move { 0 } else { part as i64 };
        let kind = operation.results[0];
        let mut operands = vec![part_of(line.operand(0)?, kind, part == 1)];
        for (index, &operand) in written.iter().skip(1).enumerate() {
            let high = *selected.get(index).unwrap_or(&default) == 1;
            let negate = negated.get(index) == Some(&1);
            if !is_move || index == part {
                operands.push(Operand { negate, ..part_of(operand, kind, high) });
            }
        }
        steps.push(bind(line, operation, &operands, clamp, false)?);
    }
    Ok(Some(steps))
}

/// The low or high element of a packed operand.
fn part_of(operand: Operand, kind: Kind, high: bool) -> Operand {
    if kind.bits() == 16 {
        return Operand { high, ..operand };
    }
    Operand::at(match operand.place {
        Place::Vector(row) if high => Place::Vector(row + 1),
        Place::Scalar(register) if high => Place::Scalar(register + 1),
        Place::Integer(value) if high => Place::Integer(value >> 32),
        Place::Real(_) if high => Place::Integer(0),
        place => place,
    })
}

/// The multiply-adds whose sources are each `f32` or `f16`. As in the manuals' pseudocode, an
/// `f16` result is rounded to `f32` first.
fn mixed(line: &mut Line<'_>, family: Family) -> Result<Option<Step>> {
    let (base, result) = line.name[2..].split_once("_mix").unwrap_or_default();
    let operation = lookup(&format!("{base}_f32"), family, &mut false);
    let (Some(mut operation), "_f32" | "lo_f16" | "hi_f16") = (operation, result) else {
        return Ok(None);
    };
    let mut operands = operands(line)?;
    let (is_half, is_high) = (line.list("op_sel_hi")?, line.list("op_sel")?);
    for (index, operand) in operands.iter_mut().skip(1).take(3).enumerate() {
        if is_half.get(index) == Some(&1) {
            operation.sources[index] = Kind::F16;
            operand.high = is_high.get(index) == Some(&1);
        }
    }
    if let (Some(target), true) = (operands.first_mut(), result != "_f32") {
        operation.results[0] = Kind::F16;
        target.high = result == "hi_f16";
    }
    let clamp = line.flag("clamp");
    bind(line, operation, &operands, clamp, false).map(Some)
}

/// Joins an operation to its operands, which are the results and then the sources.
fn bind(
    line: &mut Line<'_>,
    operation: Operation,
    operands: &[Operand],
    clamp: bool,
    uniform: bool,
) -> Result<Step> {
    let Operation { sources, results, compute } = operation;
    let expected = results.len() + sources.len();
    let implicit = match sources[sources.len() - 1] {
        Kind::Mask | Kind::Saturation => Some(Operand::at(Place::Scalar(VCC))),
        _ => operands.first().copied(),
    };
    let all: Vec<_> = operands.iter().copied().chain(implicit).take(expected).collect();
    if all.len() < expected || operands.len() > expected {
        fail!("there are {} operands instead of {expected}", operands.len());
    }
    let is_float = matches!(results[0], Kind::F16 | Kind::F32);
    let is_short_sum =
        results[0].bits() == 16 && ["add", "sub"].iter().any(|n| line.name.contains(n));
    if clamp && !is_float && !is_short_sum {
        fail!("unknown modifier clamp");
    }
    let (written, read) = all.split_at(results.len());
    let bind_result = |(kind, &operand)| Ok((kind, target(operand, kind, uniform)?));
    Ok(Step {
        compute,
        sources: sources
            .into_iter()
            .zip(read)
            .map(|(k, &o)| source(o, k))
            .collect::<Result<_>>()?,
        results: results.into_iter().zip(written).map(bind_result).collect::<Result<_>>()?,
        scale: if is_float { output_scale(line)? } else { None },
        clamp,
        shuffle: Shuffle::take(line)?,
        relative: 0,
        uniform,
    })
}

fn output_scale(line: &mut Line<'_>) -> Result<Option<f32>> {
    let divided = line.number("div")?.map(|divisor| 1.0 / divisor as f32);
    Ok(line.number("mul")?.map(|factor| factor as f32).or(divided))
}

fn field_of(operand: Operand, kind: Kind) -> Field {
    if kind.bits() == 16 || operand.high { Field::half(operand.high) } else { Field::WORD }
}

fn source(operand: Operand, kind: Kind) -> Result<Source> {
    let wide = kind.bits() == 64;
    let constant = |bits| Origin::Uniform(Uniform::Constant(bits));
    let origin = match (operand.place, kind) {
        (Place::Vector(_), _) => Origin::Row(operand.rows(1 + usize::from(wide))?),
        (Place::Real(value), Kind::F16) => constant(narrow(value as f32, false).into()),
        // A literal gives the upper word of an `f64`.
        (Place::Integer(word @ 65..=0xffff_ffff), Kind::F64) => constant((word as u64) << 32),
        _ => Origin::Uniform(operand.uniform(wide)?),
    };
    let Operand { absolute, negate, .. } = operand;
    let field = field_of(operand, kind);
    Ok(Source { origin, kind, field, sign_extend: kind == Kind::I16, absolute, negate })
}

fn target(operand: Operand, kind: Kind, uniform: bool) -> Result<Target> {
    Ok(match kind {
        _ if uniform => Target::Scalar(operand.register()?),
        Kind::Mask => Target::Mask(vec![operand.register()?]),
        _ => {
            let field = field_of(operand, kind);
            let row = operand.rows(1 + kind.bits() as usize / 64)?;
            Target::Row { row, field, kept: !field.mask() }
        }
    })
}
