//! Fits one step's kernel to its tensors: its scalars, its outputs and the names of its weights.

use super::super::document::{Entry, every, refuse_at, unknown};
use super::Wiring;
use super::kernels::{Kernels, Variant, kernel_of};
use super::steps::{Input, Round, dotted};
use super::tensors::{Named, Shape, Source};
use crate::context::report;
use crate::{Kernel, suggest};
use std::collections::BTreeMap;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::plan::{Number, Role, Step};
use tilekiln_ir::signature::{IMAGE_KEY, Scalar, Signature, Tensor};
use tilekiln_ir::{Diagnostic, Element, Location};

const COPY: &str = r#"
version = 1
summary = "Gives a state its next value"
parameters = { element = "f32" }
scalar = [{ name = "count" }]
grid = [{ name = "part", over = "tiles(count, 2048)" }]
tensor = [
    { name = "x", type = "element", shape = ["count"] },
    { name = "out", type = "element", shape = ["count"], output = true },
]
phase = [{ name = "copy", value = "x[part]", epilogue = ["store(out[part])"] }]
"#;

/// A step's scalars, as they become known.
#[derive(Default)]
struct Scalars {
    values: BTreeMap<String, Number>,
    /// The axes that each leading scalar stands for.
    axes: BTreeMap<String, Vec<Number>>,
}

/// The scalar that is a tensor's first extent, if it stands for any number of axes.
fn leading<'a>(variant: &'a Variant, tensor: &Tensor) -> Option<&'a String> {
    variant
        .leading
        .iter()
        .find(|name| matches!(&tensor.extents[0], Expr::Scalar(own) if own == *name))
}

impl Wiring<'_> {
    pub(super) fn launch(&mut self, round: &Round<'_>) -> Option<Named> {
        let (variant, here) = (self.variant(round)?, &round.step.get("name")?.place);
        let signature = &variant.ir.signature;
        self.check_inputs(round, signature)?;
        let scalars = self.scalars(round, &variant)?;
        let mut outputs = Named::new();
        let tensors = signature.tensors.iter().map(|tensor| {
            let input = round.inputs.iter().find(|input| input.name == tensor.name);
            let mut shape = self.shape_of(tensor, &scalars)?;
            let source = match input {
                Some(Input { source, places, .. }) => {
                    let merged = self.merged(source, &variant, tensor);
                    self.connect(&merged, &places[1], &tensor.name, &shape)?;
                    self.tensors.slots[source.tensor].is_written |= tensor.writable;
                    source.clone()
                }
                None => {
                    if let Some(axes) =
                        leading(&variant, tensor).and_then(|it| scalars.axes.get(it))
                    {
                        shape.extents.splice(..1, axes.iter().copied());
                    }
                    if shape.extents.is_empty() {
                        shape.extents.push(self.numbers.constant(1.0));
                    }
                    self.tensors.add(
                        format!("{}.{}", round.name, tensor.name),
                        Role::Result,
                        Some(shape),
                    )
                }
            };
            outputs.extend(tensor.writable.then(|| (tensor.name.clone(), source.clone())));
            Some(source.tensor)
        });
        let (tensors, weights) = (every(tensors)?, self.weights(round, signature)?);
        let scalars = signature.scalars.iter().map(|scalar| scalars.values[&scalar.name]).collect();
        self.push(
            &variant,
            Step { name: round.name.clone(), kernel: 0, scalars, tensors, weights },
            here,
        )?;
        Some(outputs)
    }

    /// Adds a step that copies the first of these tensors to the second.
    pub(super) fn copy(
        &mut self,
        name: String,
        tensors: [usize; 2],
        shape: &Shape,
        place: &Location,
    ) -> Option<()> {
        let kernel = Kernel::from_descriptor("update_state.toml", COPY)
            .with_parameter("element", shape.element);
        let variant = Kernels::plain(kernel.named(format!("update_state_{}", shape.element)))?;
        let scalars = vec![self.numbers.product(&shape.extents)];
        self.check_scalar(&variant.ir.signature.scalars[0], scalars[0], place)?;
        let (tensors, weights) = (tensors.into(), vec![String::new()]);
        self.push(&variant, Step { name, kernel: 0, scalars, tensors, weights }, place)
    }

    fn push(&mut self, variant: &Variant, mut step: Step, place: &Location) -> Option<()> {
        let (signature, values) = (&variant.ir.signature, self.numbers.all(&step.scalars));
        let declared = signature.scalars.iter();
        let bits: Vec<_> =
            declared.clone().zip(&values).map(|(it, &value)| it.element.encode(value)).collect();
        let sizes =
            signature.tensors.iter().try_for_each(|it| signature.tensor_bytes(it, &bits).map(drop));
        if let Err(mut error) = sizes.and(signature.grid(&bits)) {
            error.message += &format!(" (in the step `{}`)", step.name);
            return report(error.at(place));
        }
        let mut special = Vec::new();
        if self.root.flag("specialise")? {
            for (scalar, &number) in declared.clone().zip(&step.scalars) {
                if scalar.element == Element::I32 && scalar.only_value().is_none() {
                    let what =
                        || format!("`{}` of the specialised step `{}`", scalar.name, step.name);
                    special.push((scalar.name.as_str(), self.numbers.fix(number, what) as i32));
                }
            }
        }
        let case = declared
            .map(|scalar| scalar.name.clone())
            .zip(values.into_iter().map(crate::declare::finite));
        step.kernel = self.kernels.used(variant, case.collect(), &special, place)?;
        self.steps.push(step);
        Some(())
    }

    /// Every input has a source, and only a state is given for an output.
    fn check_inputs(&self, round: &Round<'_>, signature: &Signature) -> Option<()> {
        let (kernel, tensors) = (kernel_of(round.step)?, &signature.tensors);
        if let Some(view) = tensors.iter().find(|it| it.storage.is_strided()) {
            let found = format!("`{}` has the strided tensor `{}`", kernel.text()?, view.name);
            return refuse_at(
                &kernel.place,
                found,
                "a plan's buffers are dense: remove its `strides`",
            );
        }
        let read = || tensors.iter().filter(|tensor| !tensor.writable).map(|tensor| &tensor.name);
        every(round.inputs.iter().map(|Input { name, source, places }| {
            let is_state = self.tensors.slots[source.tensor].role == Role::State;
            let uses =
                round.inputs.iter().filter(|other| other.source.tensor == source.tensor).count();
            let help = match tensors.iter().find(|tensor| tensor.name == *name) {
                Some(tensor) if !tensor.writable || is_state && uses == 1 => return Some(()),
                Some(_) => {
                    "that is an output, for which only a state can be given, and once".to_owned()
                }
                None => suggest::choices(name, read()),
            };
            refuse_at(&places[0], format!("`{}` has no input `{name}`", kernel.text()?), help)
        }))?;
        every(read().map(|name| round.input(name))).map(drop)
    }

    /// A source with as many axes as `tensor` has, where that may merge its leading ones.
    fn merged(&mut self, source: &Source, variant: &Variant, tensor: &Tensor) -> Source {
        let Some((outer, inner)) = self.split(source, variant, tensor) else {
            return source.clone();
        };
        Source { extents: Some([vec![self.numbers.product(&outer)], inner].concat()), ..*source }
    }

    fn split(
        &self,
        source: &Source,
        variant: &Variant,
        tensor: &Tensor,
    ) -> Option<(Vec<Number>, Vec<Number>)> {
        let mut outer = leading(variant, tensor).and(self.tensors.shape(source))?.extents;
        let inner = outer.split_off((outer.len() + 1).checked_sub(tensor.extents.len())?);
        Some((outer, inner))
    }

    /// Those that the step sets, and then those that follow from its inputs.
    fn scalars(&mut self, round: &Round<'_>, variant: &Variant) -> Option<Scalars> {
        let (signature, mut scalars) = (&variant.ir.signature, Scalars::default());
        let (kernel, here) = (kernel_of(round.step)?.text()?, &round.step.get("name")?.place);
        every(round.step.entries("scalars").iter().map(|Entry { key, place, node }| {
            let Some(scalar) = signature.scalars.iter().find(|scalar| scalar.name == *key) else {
                let help = suggest::choices(key, signature.scalars.iter().map(|it| &it.name));
                return refuse_at(place, format!("`{kernel}` has no scalar `{key}`"), help);
            };
            let number = self.number(node)?;
            scalars.values.insert(key.clone(), number);
            self.check_scalar(scalar, number, place)
        }))?;
        let (mut equations, mut open) = (Vec::new(), Vec::new());
        for tensor in &signature.tensors {
            let Some(Input { source, places, .. }) =
                round.inputs.iter().find(|it| it.name == tensor.name)
            else {
                continue;
            };
            if let (Some(name), Some((outer, _))) =
                (leading(variant, tensor), self.split(source, variant, tensor))
            {
                let first = scalars.axes.entry(name.clone()).or_insert(outer.clone());
                self.check_leading(source, &places[1], [outer, first.clone()])?;
            }
            let merged = self.merged(source, variant, tensor);
            match self.tensors.shape(&merged) {
                Some(shape) if shape.extents.len() != tensor.extents.len() => {
                    let (name, wanted) = (
                        &self.tensors.slots[source.tensor].name,
                        tensor.extents.iter().map(Expr::to_string),
                    );
                    let (wanted, found) =
                        (Vec::from_iter(wanted).join(", "), self.describe(&shape));
                    let found =
                        format!("`{name}` is {found}, but `{}` takes [{wanted}]", tensor.name);
                    return refuse_at(&places[1], found, format!("write `reshape({name}, [...])`"));
                }
                Some(shape) => equations.extend(tensor.extents.iter().zip(shape.extents)),
                None => open.extend(&tensor.extents),
            }
        }
        equations.sort_by_key(|(formula, _)| !matches!(formula, Expr::Scalar(_)));
        while let Some((name, number)) = equations.iter().find_map(|&(formula, extent)| {
            self.numbers.solve(formula, extent, &|name| scalars.values.get(name).copied())
        }) {
            scalars.values.insert(name.to_owned(), number);
        }
        for scalar @ Scalar { name, .. } in &signature.scalars {
            let usual = signature.test_cases.first().and_then(|case| case.get(name));
            let is_open = open.iter().any(|formula| formula.mentions(name));
            let number = match (scalars.values.get(name), scalar.only_value(), usual) {
                (Some(&known), ..) => known,
                (None, Some(only), _) => self.numbers.constant(only.into()),
                (None, None, Some(&usual)) if is_open => self.brought(&round.name, name, usual),
                _ => {
                    let found = format!("scalar `{name}` is not set, and follows from no input");
                    return refuse_at(here, found, "add it to the step's `scalars`");
                }
            };
            self.check_scalar(scalar, number, here)?;
            scalars.values.insert(name.clone(), number);
        }
        Some(scalars)
    }

    /// Tensors whose leading axes are merged must have the same ones, and not only the same product.
    fn check_leading(
        &mut self,
        source: &Source,
        place: &Location,
        [own, first]: [Vec<Number>; 2],
    ) -> Option<()> {
        let (name, one) =
            (self.tensors.slots[source.tensor].name.clone(), self.numbers.constant(1.0));
        let axis = |axes: &[Number], back| axes.iter().rev().nth(back).copied().unwrap_or(one);
        if (0..own.len().max(first.len())).all(|back| {
            self.numbers.require([axis(&own, back), axis(&first, back)], || {
                format!("a leading axis of `{name}`")
            })
        }) {
            return Some(());
        }
        let [own, first] = [own, first]
            .map(|axes| Vec::from_iter(self.numbers.all(&axes).into_iter().map(|it| it as u64)));
        let found = format!(
            "`{name}` starts with the extents {own:?}, but the step's first input with {first:?}"
        );
        refuse_at(
            place,
            found,
            "change a source, or `reshape` one if its elements are in the right order",
        )
    }

    /// A size of an input that is only named becomes a parameter of the plan.
    fn brought(&mut self, step: &str, scalar: &str, usual: f64) -> Number {
        let is_taken =
            self.numbers.has_variable(scalar) || self.levels[0].values.contains_key(scalar);
        let name = if is_taken { format!("{step}.{scalar}") } else { scalar.to_owned() };
        self.numbers.variable(&name, *self.source.set.get(&name).unwrap_or(&usual))
    }

    fn check_scalar(&self, scalar: &Scalar, number: Number, place: &Location) -> Option<()> {
        let (element, value) = (scalar.element, self.numbers.value(number));
        let checked = match element.encode(value) {
            bits if element.is_float() || element.decode(bits) == value => scalar.check(bits),
            _ => Err(Diagnostic::new(format!("`{}` is {value}", scalar.name))
                .with_help(format!("it must be a whole number that fits {element}"))),
        };
        checked.map_or_else(|error| report(error.at(place)), Some)
    }

    fn shape_of(&mut self, tensor: &Tensor, scalars: &Scalars) -> Option<Shape> {
        let scalar = |name: &str| scalars.values.get(name).copied();
        let extents = tensor.extents.iter().map(|formula| self.numbers.extent(formula, &scalar));
        Some(Shape {
            element: tensor.element,
            extents: every(extents)?,
            storage: tensor.storage.clone(),
        })
    }

    /// Checks that `source` is what `reader` takes.
    pub(super) fn connect(
        &mut self,
        source: &Source,
        place: &Location,
        reader: &str,
        wanted: &Shape,
    ) -> Option<()> {
        let slot = &mut self.tensors.slots[source.tensor];
        slot.shape.get_or_insert_with(|| wanted.clone());
        slot.is_read = true;
        let (name, found) = (slot.name.clone(), self.tensors.shape(source)?);
        let mut axes = found.extents.iter().zip(&wanted.extents).enumerate();
        if (found.element, &found.storage, found.extents.len())
            == (wanted.element, &wanted.storage, wanted.extents.len())
            && axes.all(|(axis, (&a, &b))| {
                self.numbers.require([a, b], || format!("axis {axis} of `{name}`"))
            })
        {
            return Some(());
        }
        let found = format!(
            "`{name}` is {}, but `{reader}` takes {}",
            self.describe(&found),
            self.describe(wanted)
        );
        refuse_at(
            place,
            found,
            "nothing is converted: change the source, or the step's parameters or scalars",
        )
    }

    /// A step's `weights` replace the first parts of keys, and the step's prefix with them.
    fn weights(&mut self, round: &Round<'_>, signature: &Signature) -> Option<Vec<String>> {
        let image = signature.weight_image_bytes.map_or("", |_| IMAGE_KEY);
        let keys: Vec<_> =
            signature.weights.iter().map(|weight| weight.key()).chain([image]).collect();
        let mut names: Vec<_> = keys.iter().map(|key| dotted(&[&round.prefix, key])).collect();
        let mut renamed: Vec<_> = round.step.entries("weights").iter().collect();
        renamed.sort_by_key(|entry| entry.key.len());
        for Entry { key: part, place, node } in renamed {
            let (new, mut is_used) = (self.text(node)?, false);
            for (key, name) in keys.iter().zip(&mut names).filter(|it| !it.0.is_empty()) {
                let rest =
                    if key == part { Some("") } else { key.strip_prefix(&format!("{part}.")) };
                if let Some(rest) = rest {
                    (*name, is_used) = (dotted(&[&self.level().prefix, &new, rest]), true);
                }
            }
            if !is_used {
                let parts =
                    keys.iter().filter_map(|key| key.split('.').next()).filter(|it| !it.is_empty());
                return unknown(
                    place,
                    "weight",
                    part,
                    std::collections::BTreeSet::from_iter(parts),
                );
            }
        }
        Some(names)
    }
}
