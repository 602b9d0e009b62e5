//! The typing rule of each operation. Messages reach users as they are, so they name what was
//! found and what is allowed.

use super::{Access, Axis, Binary, Edge, Fold, Op, SCALAR, Shape, Source, Type, Unary};
use super::{Update, Value, ValueInfo};
use crate::Diagnostic;
use crate::Element::{self, BF16, Bool, E4M3, E5M2, F16, F32, I8, I32, I64, U8, U16, U32};
use crate::signature::Signature;

/// The most elements that a tile may have.
pub const LARGEST_TILE_ELEMENTS: u64 = 1 << 17;

type Result<T> = std::result::Result<T, Diagnostic>;

const NUMBERS: &[Element] = &[U8, U16, U32, I8, I32, I64, F16, BF16, F32];
const INTEGERS: &[Element] = &[U8, U16, U32, I8, I32, I64];
const BITS: &[Element] = &[Bool, U8, U16, U32, I8, I32, I64];
const FLOATS: &[Element] = &[F16, BF16, F32];

/// The types of the results of `op`, whose operands must all be in `values`.
pub fn result_type(op: &Op, signature: &Signature, values: &[ValueInfo]) -> Result<Vec<Type>> {
    let rules = Rules { signature, values };
    match op {
        Op::Store(tensor, access, value) => rules.store(*tensor, access, *value).map(|_| vec![]),
        Op::For { count, initial, body } => {
            rules.expect("a loop's count", *count, Type::new(I32, SCALAR))?;
            let carried = rules.types(initial);
            if rules.types(&body.params) != [&[rules.ty(*count)], &carried[..]].concat() {
                return refuse("a loop's parameters are not its counter and its carried values");
            }
            same_types(&carried, &rules.types(&body.yields), "a loop starts with", "its body gives")
        }
        Op::Break(condition) => {
            rules.expect("a loop's condition", *condition, Type::new(Bool, SCALAR)).map(|()| vec![])
        }
        Op::If { condition, then, otherwise } => {
            rules.expect("a branch's condition", *condition, Type::new(Bool, SCALAR))?;
            if !then.params.is_empty() || !otherwise.params.is_empty() {
                return refuse("a branch's blocks take no parameters");
            }
            let [a, b] = [then, otherwise].map(|block| rules.types(&block.yields));
            same_types(&a, &b, "one side of a branch gives", "the other gives")
        }
        _ => {
            let ty = rules.single(op)?;
            check_shape(ty.shape).map(|()| vec![ty])
        }
    }
}

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Diagnostic::new(message))
}

fn mismatch<T>(found: String, allowed: impl Into<String>) -> Result<T> {
    Err(Diagnostic::new(found).with_help(allowed))
}

fn list<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

fn same_types(a: &[Type], b: &[Type], first: &str, second: &str) -> Result<Vec<Type>> {
    if a == b {
        return Ok(a.to_vec());
    }
    let found = format!("{first} ({}), but {second} ({})", list(a), list(b));
    mismatch(found, "both must have the same element types and shapes")
}

fn elements([rows, columns]: Shape) -> u64 {
    u64::from(rows) * u64::from(columns)
}

fn check_shape(shape: Shape) -> Result<()> {
    if (1..=LARGEST_TILE_ELEMENTS).contains(&elements(shape)) {
        return Ok(());
    }
    let allowed = format!("a tile holds from 1 to {LARGEST_TILE_ELEMENTS} elements");
    mismatch(format!("this tile is {}x{}", shape[0], shape[1]), allowed)
}

fn check_element(what: &str, ty: Type, allowed: &[Element]) -> Result<()> {
    if allowed.contains(&ty.element) {
        return Ok(());
    }
    mismatch(format!("{what} was given {ty}"), format!("it takes {}; convert first", list(allowed)))
}

fn check_order(order: &[Fold], length: u32) -> Result<()> {
    let sane = |fold: &Fold| {
        (1..=LARGEST_TILE_ELEMENTS).contains(&(u64::from(fold.stride) * u64::from(fold.count)))
    };
    if !order.iter().all(sane) {
        return refuse("a stage of a reduction has a stride or count that is zero or too large");
    }
    match order.iter().fold(length, |length, fold| fold.length_after(length)) {
        1 => Ok(()),
        left => mismatch(
            format!("this order of additions leaves {left} of a row's {length} elements"),
            "the last stage must leave one",
        ),
    }
}

fn lowercase(name: impl std::fmt::Debug) -> String {
    format!("`{name:?}`").to_lowercase()
}

struct Rules<'a> {
    signature: &'a Signature,
    values: &'a [ValueInfo],
}

impl Rules<'_> {
    fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    fn expect(&self, what: &str, value: Value, wanted: Type) -> Result<()> {
        match self.ty(value) {
            ty if ty == wanted => Ok(()),
            ty => mismatch(format!("{what} is {ty}"), format!("it must be {wanted}")),
        }
    }

    fn typed(&self, what: &str, value: Value, allowed: &[Element]) -> Result<Type> {
        check_element(what, self.ty(value), allowed).map(|()| self.ty(value))
    }

    fn broadcast(&self, what: &str, operands: &[Value]) -> Result<Shape> {
        let types = self.types(operands);
        let shape = [0, 1].map(|axis| types.iter().map(|ty| ty.shape[axis]).max().unwrap_or(1));
        if types.iter().all(|ty| repeats_to(ty.shape, shape)) {
            return Ok(shape);
        }
        let found = format!("shape mismatch: {what} was given {}", list(&types));
        mismatch(found, "on each axis the extents must be equal, or one of them 1")
    }

    fn elementwise(&self, what: &str, operands: &[Value], allowed: &[Element]) -> Result<Type> {
        let element = self.typed(what, operands[0], allowed)?.element;
        if operands.iter().any(|&operand| self.ty(operand).element != element) {
            let found = format!("{what} was given {}", list(&self.types(operands)));
            return mismatch(found, "its operands must have one element type; convert first");
        }
        Ok(Type::new(element, self.broadcast(what, operands)?))
    }

    fn fits(&self, what: &str, value: Value, element: Element, shape: Shape) -> Result<()> {
        let ty = self.typed(what, value, &[element])?;
        if repeats_to(ty.shape, shape) {
            return Ok(());
        }
        let allowed = format!("it must be {}, or 1 on an axis", Type::new(element, shape));
        mismatch(format!("shape mismatch: {what} was given {ty}"), allowed)
    }

    fn single(&self, op: &Op) -> Result<Type> {
        let reshaped = |value: Value, shape| Type::new(self.ty(value).element, shape);
        Ok(match *op {
            Op::Constant(element, bits) => {
                let width = if element == Bool { 1 } else { 8 * element.bytes().min(4) };
                if u64::from(bits) >> width != 0 {
                    return refuse(format!("{bits:#x} has too many bits for {element}"));
                }
                Type::new(element, SCALAR)
            }
            Op::Argument(number) => {
                Type::new(nth("scalar", &self.signature.scalars, number)?.element, SCALAR)
            }
            Op::Workgroup(axis) => {
                nth("grid axis", &self.signature.grid, axis).map(|_| Type::new(I32, SCALAR))?
            }
            Op::Iota(Axis::Row, extent) => Type::new(I32, [extent, 1]),
            Op::Iota(Axis::Column, extent) => Type::new(I32, [1, extent]),
            Op::Unary(function, a) => {
                let allowed: &[Element] = match function {
                    Unary::Neg | Unary::Abs => &[I8, I32, I64, F16, BF16, F32],
                    Unary::Not => BITS,
                    Unary::Floor | Unary::Round | Unary::Sqrt | Unary::Rsqrt => &[F32],
                    Unary::Exp2 | Unary::Log2 | Unary::Sin | Unary::Cos | Unary::Tanh => &[F32],
                };
                self.typed(&lowercase(function), a, allowed)?
            }
            Op::Binary(function, a, b) => {
                let allowed = match function {
                    Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => NUMBERS,
                    Binary::Min | Binary::Max => NUMBERS,
                    Binary::Minimum | Binary::Maximum => FLOATS,
                    Binary::MulHigh => &[U32, I32],
                    Binary::Rem | Binary::Shl | Binary::Shr => INTEGERS,
                    Binary::And | Binary::Or | Binary::Xor => BITS,
                };
                self.elementwise(&lowercase(function), &[a, b], allowed)?
            }
            Op::Fma(a, b, c) => self.elementwise("`fma`", &[a, b, c], FLOATS)?,
            Op::Compare(_, a, b) => {
                let allowed = [&[Bool], NUMBERS].concat();
                Type::new(Bool, self.elementwise("a comparison", &[a, b], &allowed)?.shape)
            }
            Op::Select(condition, a, b) => {
                self.typed("the condition of `select`", condition, &[Bool])?;
                self.elementwise("`select`", &[a, b], Element::ALL)?;
                reshaped(a, self.broadcast("`select`", &[condition, a, b])?)
            }
            Op::Convert(element, a) => Type::new(element, self.ty(a).shape),
            Op::Bitcast(element, a) => {
                let from = self.ty(a);
                if from.element.bytes() != element.bytes()
                    || [from.element, element].contains(&Bool)
                {
                    let found = format!("the bits of {from} cannot be read as {element}");
                    return mismatch(found, "both types must have one size, and neither be bool");
                }
                Type::new(element, from.shape)
            }
            Op::Broadcast(a, shape) => {
                self.fits("`broadcast`", a, self.ty(a).element, shape)?;
                reshaped(a, shape)
            }
            Op::Transpose(a) => reshaped(a, [self.ty(a).shape[1], self.ty(a).shape[0]]),
            Op::Reshape(a, shape) => {
                if elements(shape) != elements(self.ty(a).shape) {
                    let found = format!("{} cannot become {}", self.ty(a), reshaped(a, shape));
                    return mismatch(found, "`reshape` keeps the number of elements");
                }
                reshaped(a, shape)
            }
            Op::Slice { tile, start, shape } => {
                let (ty, end) = (self.ty(tile), [0, 1].map(|i| start[i].saturating_add(shape[i])));
                if end[0] > ty.shape[0] || end[1] > ty.shape[1] {
                    let (rows, columns) = (start[0]..end[0], start[1]..end[1]);
                    let found =
                        format!("rows {rows:?} and columns {columns:?} are not inside {ty}");
                    return mismatch(found, "a slice must lie inside its tile");
                }
                reshaped(tile, shape)
            }
            Op::Concat(axis, ref parts) => self.concat(axis, parts)?,
            Op::Butterfly { tile, mask, run } => {
                let columns = self.ty(tile).shape[1];
                if !columns.is_power_of_two() || !run.is_power_of_two() || mask.max(run) >= columns
                {
                    return refuse(
                        "a butterfly's columns and run are powers of two, and its mask and run are the smaller",
                    );
                }
                self.ty(tile)
            }
            Op::Reduce(function, a, ref order) => {
                if ![Binary::Add, Binary::Min, Binary::Max].contains(&function) {
                    return refuse("a reduction takes `add`, `min` or `max`");
                }
                let [rows, columns] =
                    self.typed("a reduction", a, &[U32, I32, I64, F16, F32])?.shape;
                check_order(order, columns).map(|()| reshaped(a, [rows, 1]))?
            }
            Op::Gemm { a, b, c, step } => self.gemm(a, b, c, step)?,
            Op::Load(source, ref access) => self.access(source, access)?,
            Op::Atomic(atomic, tensor, ref access, value) => {
                let ty = self.store(tensor, access, value)?;
                let allowed: &[Element] = match atomic.update {
                    Update::Add | Update::Min | Update::Max => &[U32, I32, F16, BF16, F32],
                    Update::And | Update::Or | Update::Xor | Update::Exchange => &[U32, I32],
                };
                if let Some(expected) = atomic.expected {
                    if atomic.update != Update::Exchange {
                        return refuse("only an exchange expects a value");
                    }
                    self.fits("the expected value", expected, ty.element, ty.shape)?;
                }
                check_element("an atomic operation", ty, allowed).map(|()| ty)?
            }
            Op::Requantise(_, a) => {
                Type::new(E4M3, self.typed("`e4m3_requantise`", a, &[F16, F32])?.shape)
            }
            Op::RmsNorm { x, gain, epsilon, ref order } => {
                let ty = self.typed("`rms_norm`", x, &[F16])?;
                self.expect("the gain of `rms_norm`", gain, Type::new(F16, [1, ty.shape[1]]))?;
                self.expect("the epsilon of `rms_norm`", epsilon, Type::new(F16, SCALAR))?;
                check_order(order, ty.shape[1]).map(|()| ty)?
            }
            Op::SoftmaxCubic(scores, scalars, ref order) => {
                let ty = self.typed("`softmax`", scores, &[F16])?;
                for scalar in scalars {
                    self.expect("a constant of `softmax`", scalar, Type::new(F16, SCALAR))?;
                }
                if order.is_empty() { ty } else { check_order(order, ty.shape[1]).map(|()| ty)? }
            }
            Op::Store(..) | Op::For { .. } | Op::Break(_) | Op::If { .. } => {
                return Err(Diagnostic::internal("this operation has no single result"));
            }
        })
    }

    fn concat(&self, axis: Axis, parts: &[Value]) -> Result<Type> {
        let (types, along, across) = (self.types(parts), axis as usize, axis.other() as usize);
        let Some(mut whole) = types.first().copied() else {
            return refuse("`concat` was given no tiles");
        };
        if types
            .iter()
            .any(|t| t.element != whole.element || t.shape[across] != whole.shape[across])
        {
            let found = format!("shape mismatch: `concat` was given {}", list(&types));
            return mismatch(found, "the tiles must agree in element type and on the other axis");
        }
        whole.shape[along] = types.iter().fold(0, |sum, ty| ty.shape[along].saturating_add(sum));
        Ok(whole)
    }

    fn gemm(&self, a: Value, b: Value, c: Value, step: Option<u32>) -> Result<Type> {
        let a = self.typed("`gemm`", a, &[E4M3, E5M2, F16, BF16, F32, I8, U8])?;
        let b =
            self.typed(&format!("with `a` of {}, `b` of `gemm`", a.element), b, &[a.element])?;
        let sums: &[Element] = if a.element.is_float() { &[F16, F32] } else { &[I32] };
        let c = self.typed("the accumulator of `gemm`", c, sums)?;
        if a.shape[1] != b.shape[0] {
            let allowed = format!("`b` must have {} rows, as `a` has columns", a.shape[1]);
            return mismatch(format!("shape mismatch: `gemm` cannot multiply {a} by {b}"), allowed);
        }
        let product = Type::new(c.element, [a.shape[0], b.shape[1]]);
        if c != product {
            let found = format!("shape mismatch: `gemm` of {a} and {b} has the accumulator {c}");
            return mismatch(found, format!("the accumulator must be {product}"));
        }
        if step.is_some() != (c.element == F16) || step == Some(0) {
            return refuse(
                "`gemm` rounds after a positive number of products exactly if it is f16",
            );
        }
        Ok(product)
    }

    fn access(&self, source: Source, access: &Access) -> Result<Type> {
        let (name, element, rank) = match source {
            Source::Tensor(number) => {
                let tensor = nth("tensor", &self.signature.tensors, number)?;
                (format!("`{}`", tensor.name), tensor.element, tensor.extents.len())
            }
            Source::Weight(number) => {
                let weight = nth("weight", &self.signature.weights, number)?;
                (format!("`{}`", weight.name), weight.element, weight.shape.len())
            }
            Source::Tile(tile) => ("a tile".to_owned(), self.ty(tile).element, 2),
        };
        if access.indices.len() != rank {
            let found = format!("{name} was given {} indices", access.indices.len());
            return mismatch(found, format!("it has {rank} axes, and takes one index for each"));
        }
        check_shape(access.shape)?;
        for index in &access.indices {
            self.fits(&format!("an index of {name}"), index.start, I32, access.shape)?;
        }
        access.mask.iter().try_for_each(|&mask| self.fits("a mask", mask, Bool, access.shape))?;
        Ok(Type::new(element, access.shape))
    }

    fn store(&self, number: u32, access: &Access, value: Value) -> Result<Type> {
        let ty = self.access(Source::Tensor(number), access)?;
        let tensor = nth("tensor", &self.signature.tensors, number)?;
        if !tensor.writable {
            let help = "to write it, declare it `&mut`, or in a descriptor with `output = true`";
            return mismatch(format!("`{}` is an input", tensor.name), help);
        }
        if access.indices.iter().any(|index| index.edge != Edge::Zero) {
            return refuse("a store cannot clamp or mirror: it leaves out what lies outside");
        }
        self.fits(&format!("a store to `{}`", tensor.name), value, ty.element, ty.shape)?;
        Ok(ty)
    }
}

fn repeats_to(from: Shape, to: Shape) -> bool {
    (0..2).all(|axis| from[axis] == 1 || from[axis] == to[axis])
}

fn nth<'a, T>(what: &str, items: &'a [T], number: u32) -> Result<&'a T> {
    let missing = || format!("the kernel has no {what} number {number}; it has {}", items.len());
    items.get(number as usize).ok_or_else(|| Diagnostic::new(missing()))
}
