//! A descriptor's scalars, tensors, weights, grid and cases.

use super::datum::{Datum, element_names, tile};
use super::document::{Node, choose, every, refuse_at};
use super::files::item_with_keys;
use super::phases::Counting;
use super::scope::Scope;
use crate::context::at;
use crate::control::grid_axis;
use crate::declare::{Declaration, trace};
use crate::{Any, I32, Tile};
use tilekiln_ir::Element;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::Intent;
use tilekiln_ir::tile::Source;

type Reader = fn(&mut Scope<'_>, &Node) -> Option<Datum>;

pub fn declare_all(scope: &mut Scope<'_>) {
    let root = scope.root;
    let readers: [(&str, Reader); 4] =
        [("scalar", scalar), ("tensor", tensor), ("weight", weight), ("grid", axis)];
    for (list, read) in readers {
        for item in root.items(list) {
            let when = item.get("when").filter(|_| ["tensor", "weight"].contains(&list));
            if when.and_then(|when| scope.read(when, Datum::truth)) == Some(false) {
                scope.absent.extend(item.name());
                continue;
            }
            let value = at(&item.place, || read(scope, item));
            item.name().into_iter().for_each(|name| scope.bind(name, value.clone()));
        }
    }
}

/// A type's name, or a parameter that holds one.
fn element(scope: &mut Scope<'_>, item: &Node) -> Option<Element> {
    let (node, names) = (item.required("type")?, element_names());
    let mut name = node.text()?;
    if names.iter().all(|known| known.0 != name)
        && let Some(value) = scope.parameter(name, &node.place)
    {
        name = match value? {
            Datum::Operation(name) => name,
            other => return at(&node.place, || other.wrong("a type")),
        };
    }
    choose(&node.place, "type", name, &names)
}

fn scalar(scope: &mut Scope<'_>, item: &Node) -> Option<Datum> {
    item_with_keys(item, &["type", "minimum", "maximum", "multiple_of", "group", "leading"])?;
    let (name, typed) = (item.name()?, item.get("type").is_some());
    let (mut declaration, element) = match typed {
        true => (Declaration::new(name), element(scope, item)?),
        false => (Declaration::extent(name), Element::I32),
    };
    if let Some(minimum) = item.get("minimum") {
        declaration = declaration.limits(scope.read(minimum, Datum::whole)?..);
    }
    if let Some(maximum) = item.get("maximum") {
        declaration = declaration.limits(..=scope.read(maximum, Datum::whole)?);
    }
    if let Some(factor) = item.get("multiple_of") {
        declaration = declaration.multiple_of(scope.read(factor, Datum::whole)?);
    }
    if item.flag("leading")? {
        scope.findings.leading.push(name.to_owned());
    }
    if let Some(group) = item.get("group") {
        declaration = declaration.group(group.text()?);
    }
    tile(Tile::<Any>::new(declaration.add_scalar(Some(element))))
}

fn formula(scope: &mut Scope<'_>, extent: &Node) -> Option<Expr> {
    scope.trial(|scope| scope.read(extent, |extent| trace(extent.typed::<I32>()?)))
}

/// What tensors and weights have in common.
fn buffer(scope: &mut Scope<'_>, item: &Node) -> Option<Declaration> {
    let extents = item.required("shape")?.list()?.iter().map(|extent| formula(scope, extent));
    let mut declaration = Declaration::new(item.name()?).shape(extents.collect());
    let Some(synthetic) = item.get("synthetic") else { return Some(declaration) };
    synthetic.with_keys(&["mean", "amplitude", "nan_share", "minimum", "maximum"])?;
    if let Some(mean) = synthetic.get("mean") {
        declaration = declaration.mean(scope.read(mean, Datum::number)?);
    }
    if let Some(amplitude) = synthetic.get("amplitude") {
        declaration = declaration.amplitude(scope.read(amplitude, Datum::number)?);
    }
    if let Some(share) = synthetic.get("nan_share") {
        declaration = declaration.nan_share(scope.read(share, Datum::number)?);
    }
    let ends = ["minimum", "maximum"];
    if ends.iter().any(|key| synthetic.get(key).is_some()) {
        let [minimum, maximum] = ends.map(|key| formula(scope, synthetic.required(key)?));
        declaration = declaration.synthetic_range(minimum, maximum);
    }
    Some(declaration)
}

fn tensor(scope: &mut Scope<'_>, item: &Node) -> Option<Datum> {
    let keys = [
        "type",
        "shape",
        "output",
        "planes",
        "synthetic",
        "tolerance",
        "intended",
        "strides",
        "offset",
        "large",
        "when",
    ];
    item_with_keys(item, &keys)?;
    let (element, mut declaration) = (element(scope, item), buffer(scope, item)?);
    if let Some(planes) = item.get("planes") {
        let bits = scope.read(planes, |bits| every(bits.list()?.iter().map(Datum::whole)))?;
        declaration = declaration.planes(&bits);
    }
    if let Some(strides) = item.get("strides") {
        declaration =
            declaration.strides(strides.list()?.iter().map(|it| formula(scope, it)).collect());
    }
    if let Some(offset) = item.get("offset") {
        declaration = declaration.offset(formula(scope, offset));
    }
    if item.flag("large")? {
        declaration = declaration.large();
    }
    if let Some(limits) = item.get("tolerance") {
        limits.with_keys(&["rms", "max"])?;
        let [rms, max] = ["rms", "max"].map(|key| scope.read(limits.required(key)?, Datum::number));
        declaration = declaration.tolerance(rms?, max?);
    }
    let intents: Vec<_> = Intent::ALL.iter().map(|intent| (intent.name(), intent.name())).collect();
    for word in item.items("intended") {
        declaration = declaration.intended(word.choice("intent", &intents)?);
    }
    let number = declaration.add_tensor(element, item.flag("output")?)?;
    Some(Datum::Buffer(Source::Tensor(number), vec![]))
}

fn weight(scope: &mut Scope<'_>, item: &Node) -> Option<Datum> {
    let keys = ["type", "shape", "synthetic", "key", "narrow", "when"];
    item_with_keys(item, &[&keys[..], &super::image::KEYS].concat())?;
    if let (Some(when), Some(_)) = (item.get("when"), scope.root.get("weight_image")) {
        let found = "a weight in an image cannot depend on a condition";
        return refuse_at(&when.place, found, "remove `when`, or `weight_image`");
    }
    let (element, mut declaration) = (element(scope, item), buffer(scope, item)?);
    if let Some(key) = item.get("key") {
        declaration = declaration.key(key.text()?);
    }
    if item.flag("narrow")? {
        declaration = declaration.narrow();
    }
    Some(Datum::Buffer(Source::Weight(declaration.add_weights(element)?), vec![]))
}

fn axis(scope: &mut Scope<'_>, item: &Node) -> Option<Datum> {
    let over = item_with_keys(item, &["over"])?.required("over")?;
    let (count, length) = scope.trial(|scope| {
        scope.read(over, |over| {
            let counting = Counting::of(over)?;
            Some((trace(counting.count)?, counting.length))
        })
    })?;
    Counting::item(grid_axis(Some(count)).named(item.name()?), length)
}

/// Reads a table of scalars' values, and gives it to `add`.
pub fn case(scope: &mut Scope<'_>, case: &Node, add: fn(&[(&str, f64)])) -> Option<()> {
    let values = case.table()?.iter().map(|entry| {
        scope.read(&entry.node, Datum::number).map(|value| (entry.key.as_str(), value))
    });
    every(values).map(|values| at(&case.place, || add(&values)))
}
