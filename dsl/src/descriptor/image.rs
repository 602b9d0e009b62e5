//! Places the weights in one image: back to back, in the order of their declarations.
//!
//! It assumes that every weight was declared without error, so that the signature's weights and
//! the file's correspond.

use super::datum::Datum;
use super::document::{Node, every, refuse_at, unknown};
use super::scope::Scope;
use super::syntax::{Form, Term};
use crate::context::peek;
use tilekiln_ir::signature::{ImagePlace, TENSOR_BYTES_LIMIT, Weight};
use tilekiln_ir::storage::{Axis, Bit, BlockLayout};

/// The keys of a weight that say where it lies.
pub const KEYS: [&str; 4] = ["layout", "interleave", "after", "offset"];

const MOST_MATRICES: u64 = 1 << 14;

/// A weight's number, and the number of one of its matrices.
type Matrix = (usize, usize);

pub fn place_weights(scope: &mut Scope<'_>) -> Option<()> {
    let (root, items) = (scope.root, scope.root.items("weight"));
    let layouts = root.entries("layouts").iter().map(|e| Some((e.key.as_str(), layout(&e.node)?)));
    let layouts = every(layouts)?;
    let Some(image) = root.get("weight_image") else { return refuse_places(items) };
    let mut weights = peek(|context| Some(context.builder.signature.weights.clone()))?;
    if weights.len() != items.len() {
        return None;
    }
    let choices: Vec<_> = layouts.iter().map(|(name, layout)| (*name, layout)).collect();
    every(weights.iter_mut().zip(items).map(|(weight, item)| {
        let row_major = BlockLayout::default();
        let layout =
            item.get("layout").map_or(Some(&row_major), |n| n.choice("layout", &choices))?;
        weight.image = Some(ImagePlace::new(vec![], layout.clone()));
        Some(())
    }))?;
    let mut end_bytes = 0;
    for (number, _) in order(scope, items, &weights)? {
        let weight = &mut weights[number];
        weight.image.as_mut()?.offsets_bytes.push(end_bytes);
        end_bytes += matrix_bytes(weight)?;
        if end_bytes >= TENSOR_BYTES_LIMIT {
            return refuse_at(&image.place, "the weight image is too large", "keep it under 2 GiB");
        }
    }
    for (weight, item) in weights.iter().zip(items) {
        check_offset(scope, item, weight, &weights);
    }
    if let Some(size) = image.with_keys(&["bytes"])?.get("bytes") {
        let written = scope.read(size, Datum::number)?;
        check_written(size, "the image's size", written, end_bytes);
    }
    peek(|context| {
        context.builder.signature.weight_image_bytes = Some(end_bytes);
        context.builder.signature.weights = weights;
        Some(())
    })
}

fn refuse_places(items: &[Node]) -> Option<()> {
    match items.iter().find_map(|item| KEYS.iter().find_map(|key| Some((key, item.get(key)?)))) {
        Some((key, node)) => refuse_at(
            &node.place,
            format!("`{key}` places a weight in an image, but there is none"),
            "add `weight_image = {}` before the first table",
        ),
        None => Some(()),
    }
}

fn matrix_bytes(weight: &Weight) -> Option<u64> {
    let elements = weight.image.as_ref()?.layout.elements(weight.matrix_shape());
    Some(elements * u64::from(weight.element.bytes()))
}

/// Checks a weight's `offset`. One that is too low names the weight that it runs into.
fn check_offset(scope: &mut Scope<'_>, item: &Node, own: &Weight, all: &[Weight]) -> Option<()> {
    let (node, start) = (item.get("offset")?, *own.image.as_ref()?.offsets_bytes.first()?);
    let written = scope.read(node, Datum::number)?;
    let overlapped = all.iter().find_map(|other| {
        let (starts, bytes) = (&other.image.as_ref()?.offsets_bytes, matrix_bytes(other)?);
        let holds = |&&at: &&u64| at < start && (at as f64..(at + bytes) as f64).contains(&written);
        starts.iter().find(holds).map(|at| (&other.name, at, at + bytes))
    });
    let Some((other, from, to)) = overlapped else {
        return check_written(node, &format!("the offset of `{}`", own.name), written, start);
    };
    let found = format!("`{}` at {written} overlaps `{other}`, at bytes {from}..{to}", own.name);
    refuse_at(&node.place, found, format!("write `offset = {start}`, or check the shapes before"))
}

fn check_written(node: &Node, what: &str, written: f64, bytes: u64) -> Option<()> {
    if written == bytes as f64 {
        return Some(());
    }
    let found = format!("{what} is written as {written}, but the declarations make it {bytes}");
    refuse_at(&node.place, found, "weights lie back to back: check their shapes, types and order")
}

fn layout(node: &Node) -> Option<BlockLayout> {
    node.with_keys(&["bits", "column_major"])?;
    let bit = |bit: &Node| {
        let parsed = bit.text()?.split_once(' ').and_then(|(axis, number)| match axis {
            "row" => Some(Bit(Axis::Row, number.parse().ok()?)),
            "column" => Some(Bit(Axis::Column, number.parse().ok()?)),
            _ => None,
        });
        parsed.or_else(|| bit.wrong("a bit such as \"row 0\" or \"column 3\""))
    };
    let bits = every(node.items("bits").iter().map(bit))?;
    let layout = BlockLayout::new(bits, node.flag("column_major")?);
    if !layout.is_valid() {
        let allowed = "list the lowest bits of row and of column, each once; at most 24 in all";
        return refuse_at(&node.get("bits")?.place, "these bits do not make a block", allowed);
    }
    Some(layout)
}

/// Every matrix, in the image's order. Those of one weight stay in their own order.
fn order(scope: &mut Scope<'_>, items: &[Node], weights: &[Weight]) -> Option<Vec<Matrix>> {
    let mut order: Vec<Matrix> = Vec::new();
    for (number, (item, weight)) in items.iter().zip(weights).enumerate() {
        let count = weight.matrices() as usize;
        let own = (0..count).map(|matrix| (number, matrix));
        if (order.len() + count) as u64 > MOST_MATRICES {
            let allowed = format!("an image holds at most {MOST_MATRICES}");
            return refuse_at(&item.place, "there are too many matrices", allowed);
        }
        match (item.flag("interleave")?, item.get("after")) {
            (false, None) => order.extend(own),
            (false, Some(after)) => {
                let wanted = earlier_matrix(scope, after, &weights[..number])?;
                let next = order.iter().position(|&matrix| matrix == wanted)? + 1;
                order.splice(next..next, own);
            }
            (true, None) => {
                let before = weights[..number].last().map_or(0, Weight::matrices);
                if before != weight.matrices() {
                    let found =
                        format!("this weight has {count} matrices, and the one before {before}");
                    let allowed = "interleaved weights have as many; n vectors are [n, 1, length]";
                    return refuse_at(&item.get("interleave")?.place, found, allowed);
                }
                let follower =
                    |(before, matrix)| (before + 1 == number).then_some((number, matrix));
                order = order.iter().flat_map(|&m| [m].into_iter().chain(follower(m))).collect();
            }
            (true, Some(after)) => {
                let found = "this weight has both `after` and `interleave`";
                return refuse_at(&after.place, found, "remove one");
            }
        }
    }
    Some(order)
}

/// The matrix that `name[number]` means, or the last one of `name`.
fn earlier_matrix(scope: &mut Scope<'_>, node: &Node, earlier: &[Weight]) -> Option<Matrix> {
    let term = Term::of(node)?;
    let (base, index) = match &*term.form {
        Form::Index(base, indices) if indices.len() == 1 => (base, indices.first()),
        _ => (&term, None),
    };
    let Form::Name(name) = &*base.form else { return node.wrong("a matrix such as \"w[0]\"") };
    let Some(number) = earlier.iter().position(|weight| weight.name == *name) else {
        return unknown(&base.place, "earlier weight", name, earlier.iter().map(|w| &w.name));
    };
    let count = earlier[number].matrices() as i32;
    match index.map_or(Some(count - 1), |index| scope.evaluate(index)?.whole())? {
        matrix if (0..count).contains(&matrix) => Some((number, matrix as usize)),
        matrix => {
            let found = format!("`{name}` has no matrix {matrix}");
            refuse_at(&node.place, found, format!("it has {count}, numbered from 0"))
        }
    }
}
