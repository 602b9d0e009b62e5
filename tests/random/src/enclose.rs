//! Runs a case on intervals, which hold every result that `fast` may give. It is the executable form
//! of that mode's contract, and knows nothing of the passes or of any target.
//!
//! Without flags, an interval opens only at a product that one sum reads, at a sum that is inexact
//! in some order, and at a transcendental function.

use super::Case;
use super::facts::power;
use super::interval::{Interval, wrapped};
use tilekiln_ir::Diagnostic;
use tilekiln_ir::Element::{self, BF16, E4M3, F16, F32};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::tile::{
    Access, Atomic, Binary, Block, Compare, Edge, FastMath, Inst, Kernel, Nan, Op,
};
use tilekiln_ir::tile::{Shape, Source, Type, Unary, Value, expand_norms};

type Tile = Vec<Interval>;

/// An interval for each stored element of each tensor, after a run.
pub(super) fn enclose(case: &Case) -> Result<Vec<Tile>, Diagnostic> {
    let kernel = &expand_norms(&case.kernel)?;
    let signature = &kernel.signature;
    let points = |element: Element, bytes: &[u8]| -> Tile {
        bytes
            .chunks(element.bytes() as usize)
            .map(|it| Interval::point(element.read(it)).held_as(element))
            .collect()
    };
    let (tensors, weights) = (signature.tensors.iter(), signature.weights.iter());
    let mut machine = Machine {
        kernel,
        scalars: &case.scalars,
        extents: tensors
            .clone()
            .map(|it| signature.extents(it, &case.scalars))
            .collect::<Result<_, _>>()?,
        tensors: tensors.zip(&case.tensors).map(|(it, data)| points(it.element, data)).collect(),
        weights: weights.zip(&case.weights).map(|(it, data)| points(it.element, data)).collect(),
        tiles: vec![vec![]; kernel.values.len()],
        fusible: fusible(kernel),
        workgroup: [0; 3],
        is_certain: true,
    };
    let [width, height, depth] = case.grid();
    for number in 0..width * height * depth {
        machine.workgroup = [number % width, number / width % height, number / width / height];
        machine.block(&kernel.body);
    }
    Ok(machine.tensors)
}

/// For each value, whether a sum or difference is its only reader.
fn fusible(kernel: &Kernel) -> Vec<bool> {
    let mut readers = vec![vec![]; kernel.values.len()];
    kernel.body.walk(&mut |Inst { op, .. }| {
        let adds =
            matches!(op, Op::Binary(Binary::Add | Binary::Sub, ..) | Op::Reduce(Binary::Add, ..));
        op.operands().iter().for_each(|value| readers[value.index()].push(adds));
        let yields = op.blocks().into_iter().flat_map(|block| &block.yields);
        yields.for_each(|value| readers[value.index()].push(false));
    });
    readers.iter().map(|readers| readers == &[true]).collect()
}

fn places([rows, columns]: Shape) -> impl Iterator<Item = [u32; 2]> {
    (0..rows).flat_map(move |row| (0..columns).map(move |column| [row, column]))
}

fn either(a: Vec<Tile>, b: Vec<Tile>) -> Vec<Tile> {
    let both = |(a, b): (Tile, Tile)| a.into_iter().zip(b).map(|(a, b)| a.or(b)).collect();
    a.into_iter().zip(b).map(both).collect()
}

/// The element that an access means.
enum Place {
    Outside,
    /// Its number, and whether the mask is known to hold.
    Inside(usize, bool),
    Unknown,
}

struct Machine<'a> {
    kernel: &'a Kernel,
    scalars: &'a [u32],
    extents: Vec<Vec<u32>>,
    tensors: Vec<Tile>,
    weights: Vec<Tile>,
    tiles: Vec<Tile>,
    fusible: Vec<bool>,
    workgroup: [u32; 3],
    /// Whether every device runs the current block.
    is_certain: bool,
}

impl Machine<'_> {
    /// An element of a value that is broadcast.
    fn at(&self, value: Value, [row, column]: [u32; 2]) -> Interval {
        let [rows, columns] = self.kernel.ty(value).shape;
        self.tiles[value.index()][(row % rows * columns + column % columns) as usize]
    }

    fn block(&mut self, block: &Block) -> Vec<Tile> {
        block.insts.iter().for_each(|inst| self.inst(inst));
        block.yields.iter().map(|value| self.tiles[value.index()].clone()).collect()
    }

    fn block_if(&mut self, block: &Block, is_certain: bool) -> Vec<Tile> {
        let outer = self.is_certain;
        self.is_certain &= is_certain;
        let yields = self.block(block);
        self.is_certain = outer;
        yields
    }

    /// What a loop or branch holds of these tiles. A sum among them may be kept in halves.
    fn held(&self, results: &[Value], mut tiles: Vec<Tile>) -> Vec<Tile> {
        for (&result, tile) in results.iter().zip(&mut tiles) {
            if self.kernel.allowed(result).has(FastMath::HALF_SUMS)
                && self.kernel.ty(result).element == F32
            {
                tile.iter_mut().for_each(|it| *it = it.rounded_or_not(F16));
            }
        }
        tiles
    }

    fn bind(&mut self, values: &[Value], tiles: Vec<Tile>) {
        values.iter().zip(tiles).for_each(|(value, tile)| self.tiles[value.index()] = tile);
    }

    fn inst(&mut self, Inst { results, op, .. }: &Inst) {
        let tiles = match *op {
            Op::For { count, ref initial, ref body } => {
                let count = self.at(count, [0, 0]);
                let initial = initial.iter().map(|value| self.tiles[value.index()].clone());
                let mut carried = self.held(results, initial.collect());
                let (outer, mut exits) = (self.is_certain, Vec::new());
                'rounds: for round in (0..count.high as i32).map(f64::from) {
                    self.bind(&body.params[..1], vec![vec![Interval::point(round)]]);
                    self.bind(&body.params[1..], carried.clone());
                    let mut may_leave = round >= count.low;
                    for inst in &body.insts {
                        self.is_certain &= !may_leave;
                        match inst.op {
                            Op::Break(condition) => match self.at(condition, [0, 0]).as_point() {
                                Some(1.0) => break 'rounds,
                                known => may_leave |= known.is_none(),
                            },
                            _ => self.inst(inst),
                        }
                    }
                    self.is_certain &= !may_leave;
                    let next = self.held(
                        results,
                        body.yields.iter().map(|it| self.tiles[it.index()].clone()).collect(),
                    );
                    exits.extend(Some(std::mem::replace(&mut carried, next)).filter(|_| may_leave));
                }
                self.is_certain = outer;
                exits.into_iter().fold(carried, either)
            }
            Op::If { condition, ref then, ref otherwise } => {
                let tiles = match self.at(condition, [0, 0]).as_point() {
                    Some(holds) => self.block(if holds == 1.0 { then } else { otherwise }),
                    None => either(self.block_if(then, false), self.block_if(otherwise, false)),
                };
                self.held(results, tiles)
            }
            Op::Store(tensor, ref access, value) => vec![self.write(tensor, access, value, None)],
            Op::Atomic(atomic, tensor, ref access, value) => {
                vec![self.write(tensor, access, value, Some(atomic))]
            }
            _ => {
                let shape = self.kernel.ty(results[0]).shape;
                let each = places(shape).map(|at| self.saturated(op, results[0], at));
                vec![each.collect()]
            }
        };
        self.bind(results, tiles);
    }

    /// As `element`, with what saturation may make of it.
    fn saturated(&self, op: &Op, result: Value, at: [u32; 2]) -> Interval {
        let plain = self.element(op, result, at).held_as(self.kernel.ty(result).element);
        match *op {
            _ if !self.kernel.allowed(result).has(FastMath::SATURATION) => plain,
            Op::Requantise(_, a) | Op::Convert(E4M3, a) => {
                Interval { nan: plain.nan || self.at(a, at).magnitude().is_infinite(), ..plain }
            }
            _ if self.kernel.ty(result).element == F16 && plain.low <= plain.high => {
                Interval { low: plain.low.min(65504.0), high: plain.high.max(-65504.0), ..plain }
            }
            _ => plain,
        }
    }

    /// One element of the result of an operation that has no effect.
    fn element(&self, op: &Op, result: Value, at @ [row, column]: [u32; 2]) -> Interval {
        let (Type { element, shape }, allowed) =
            (self.kernel.ty(result), self.kernel.allowed(result));
        let (get, type_of) = (|value| self.at(value, at), |value| self.kernel.ty(value));
        let drops = allowed.has(FastMath::DROPPED_ROUNDINGS);
        let rounded = |exact: Interval| match element {
            F16 if drops => exact.rounded_or_not(F16),
            BF16 if !matches!(op, Op::Convert(..)) => exact.rounded(F32).rounded(BF16),
            _ if element.is_float() => exact.rounded(element),
            _ => exact,
        };
        match *op {
            Op::Constant(_, bits) => Interval::point(element.decode(bits)),
            Op::Argument(number) => Interval::point(element.decode(self.scalars[number as usize])),
            Op::Workgroup(axis) => Interval::point(self.workgroup[axis as usize].into()),
            Op::Iota(axis, _) => Interval::point(at[axis as usize].into()),
            Op::Binary(Binary::Mul, a, b) if element.is_float() && self.fusible[result.index()] => {
                get(a).times(get(b)).rounded_or_not(element)
            }
            Op::Binary(Binary::Minimum | Binary::Maximum, a, b)
                if allowed.has(FastMath::IGNORING_NAN) && (get(a).nan || get(b).nan) =>
            {
                get(a).or(get(b))
            }
            Op::Unary(..) | Op::Binary(..) => {
                let (exact, divides) = match *op {
                    Op::Unary(function, a) => {
                        (get(a).unary(function, element), function == Unary::Sqrt)
                    }
                    Op::Binary(function, a, b) => {
                        (get(a).binary(function, element, get(b)), function == Binary::Div)
                    }
                    _ => unreachable!("it is one of the two"),
                };
                // A reciprocal within 2.5 units in the last place, and then a product.
                let is_rough =
                    divides && element.is_float() && allowed.has(FastMath::APPROXIMATE_DIVISION);
                rounded(if is_rough { exact.widened(power(-21), 0.0) } else { exact })
            }
            Op::Fma(a, b, c) => {
                let product = get(a).times(get(b));
                rounded(if drops { product.rounded_or_not(element) } else { product }.plus(get(c)))
            }
            Op::Compare(relation, a, b) => get(a).compare(relation, get(b)),
            Op::Select(condition, a, b) => match get(condition).as_point() {
                Some(holds) => rounded(get(if holds == 1.0 { a } else { b })),
                None => get(a).or(get(b)),
            },
            Op::Convert(_, a) => rounded(get(a).converted(type_of(a).element, element)),
            Op::Bitcast(_, a) => get(a).bitcast(type_of(a).element, element),
            Op::Requantise(nan, a) => requantised(nan, get(a), drops),
            Op::Broadcast(a, _) => get(a),
            Op::Transpose(a) => self.at(a, [column, row]),
            Op::Reshape(a, _) => self.tiles[a.index()][(row * shape[1] + column) as usize],
            Op::Slice { tile, start, .. } => self.at(tile, [row + start[0], column + start[1]]),
            Op::Butterfly { tile, mask, .. } => self.at(tile, [row, column ^ mask]),
            Op::Concat(axis, ref parts) => {
                let (mut at, mut parts) = (at, parts.iter().copied());
                let part = parts.find(|&part| {
                    let (extent, index) =
                        (type_of(part).shape[axis as usize], &mut at[axis as usize]);
                    index.checked_sub(extent).map(|rest| *index = rest).is_none()
                });
                self.at(part.expect("the parts fill the tile"), at)
            }
            Op::Reduce(function, a, _) => {
                let length = type_of(a).shape[1] as usize;
                let terms = &self.tiles[a.index()][row as usize * length..][..length];
                if function == Binary::Add && element.is_float() {
                    return Interval::sum(terms, element, length).rounded_or_not(element);
                }
                terms[1..].iter().fold(terms[0], |all, &term| {
                    all.binary(function, element, term).held_as(element)
                })
            }
            Op::Gemm { a, b, c, step } => {
                let product = |k| self.at(a, [row, k]).times(self.at(b, [k, column]));
                let mut terms: Tile = (0..type_of(a).shape[1]).map(product).collect();
                if element.is_integer() {
                    let sum: Option<f64> =
                        terms.iter().chain([&get(c)]).map(|term| term.as_point()).sum();
                    return sum.map_or(Interval::any(element), |sum| wrapped(element, sum as i64));
                } else if allowed.has(FastMath::HALF_SUMS) {
                    // No matrix step takes fewer than 8 products.
                    terms.push(get(c));
                    return Interval::sum(&terms, F16, terms.len().div_ceil(8) + 2)
                        .rounded_or_not(F16);
                }
                terms.chunks(step.map_or(terms.len(), |step| step as usize)).fold(
                    get(c),
                    |sum, run| {
                        let terms = [run, &[sum]].concat();
                        rounded(Interval::sum(&terms, F32, terms.len()).rounded_or_not(F32))
                    },
                )
            }
            Op::Load(source, ref access) => {
                let (zero, from) = (
                    Interval::point(0.0),
                    match source {
                        Source::Tensor(number) => &self.tensors[number as usize],
                        Source::Weight(number) => &self.weights[number as usize],
                        Source::Tile(tile) => &self.tiles[tile.index()],
                    },
                );
                match self.place(source, access, at) {
                    Place::Outside => zero,
                    Place::Inside(number, true) => from[number],
                    Place::Inside(number, false) => from[number].or(zero),
                    Place::Unknown => Interval::any(element),
                }
            }
            Op::Store(..) | Op::Atomic(..) | Op::For { .. } | Op::Break(_) | Op::If { .. } => {
                unreachable!("it has effects")
            }
            Op::RmsNorm { .. } | Op::SoftmaxCubic(..) => unreachable!("norms are expanded"),
        }
    }

    fn place(&self, source: Source, access: &Access, at: [u32; 2]) -> Place {
        let signature = &self.kernel.signature;
        let shape;
        let (extents, storage): (&[u32], _) = match source {
            Source::Tensor(n) => {
                (&self.extents[n as usize], &signature.tensors[n as usize].storage)
            }
            Source::Weight(n) => (&signature.weights[n as usize].shape, &Storage::RowMajor),
            Source::Tile(tile) => {
                shape = self.kernel.ty(tile).shape;
                (&shape, &Storage::RowMajor)
            }
        };
        let mask = access.mask.map_or(Some(1.0), |mask| self.at(mask, at).as_point());
        let mut indices = Vec::with_capacity(extents.len());
        for (index, &extent) in access.indices.iter().zip(extents) {
            let Some(start) = self.at(index.start, at).as_point() else { return Place::Unknown };
            let i =
                (start as i32).wrapping_add(index.along.map_or(0, |axis| at[axis as usize] as i32));
            let (last, distance) = (extent as i32 - 1, i.wrapping_abs());
            indices.push(match index.edge {
                Edge::Zero => i,
                Edge::Clamp => i.min(last).max(0),
                Edge::Mirror => distance.min((2 * last).wrapping_sub(distance)).max(0),
            } as u32);
        }
        if mask == Some(0.0) || indices.iter().zip(extents).any(|(index, extent)| index >= extent) {
            return Place::Outside;
        }
        let strides = match source {
            Source::Tensor(n) => signature
                .strides(&signature.tensors[n as usize], self.scalars)
                .expect("the case has run"),
            _ => None,
        };
        let offset = strides.map_or_else(
            || storage.offset(extents, &indices),
            |strides| {
                indices
                    .iter()
                    .chain([&1])
                    .zip(strides)
                    .map(|(i, stride)| u64::from(i * stride))
                    .sum()
            },
        );
        Place::Inside(offset as usize, mask.is_some())
    }

    /// Stores a tile or updates by it, and gives what was there.
    fn write(
        &mut self,
        number: u32,
        access: &Access,
        value: Value,
        atomic: Option<Atomic>,
    ) -> Tile {
        let (element, zero) = (self.kernel.ty(value).element, Interval::point(0.0));
        let write = |at| {
            let (place, new) = (self.place(Source::Tensor(number), access, at), self.at(value, at));
            let expected = atomic.and_then(|it| it.expected).map(|it| self.at(it, at));
            let tensor = &mut self.tensors[number as usize];
            match place {
                Place::Outside => zero,
                Place::Inside(number, is_unmasked) => {
                    let old = tensor[number];
                    // Where the generator's updates meet, their order cannot show.
                    let new = match (atomic.and_then(|it| it.update.function()), expected) {
                        (Some(function), _) => old.binary(function, element, new).rounded(element),
                        (None, Some(expected)) => {
                            match old.compare(Compare::Equal, expected).as_point() {
                                Some(holds) => {
                                    if holds == 1.0 {
                                        new
                                    } else {
                                        old
                                    }
                                }
                                None => old.or(new),
                            }
                        }
                        (None, None) => new,
                    };
                    tensor[number] = if is_unmasked && self.is_certain { new } else { old.or(new) };
                    if is_unmasked { old } else { old.or(zero) }
                }
                Place::Unknown => {
                    tensor.fill(Interval::any(element));
                    Interval::any(element)
                }
            }
        };
        places(access.shape).map(write).collect()
    }
}

fn requantised(nan: Nan, x: Interval, drops_roundings: bool) -> Interval {
    let half = if drops_roundings { x.rounded_or_not(F16) } else { x.rounded(F16) };
    match nan {
        Nan::Keep => x.rounded(E4M3),
        Nan::Zero if x.nan => {
            Interval { nan: false, ..half.rounded(E4M3) }.or(Interval::point(0.0))
        }
        Nan::Absent | Nan::InRange if x.nan => Interval::any(E4M3),
        Nan::InRange if x.magnitude() > 448.0 => Interval::any(E4M3),
        Nan::Zero | Nan::Absent | Nan::InRange => half.rounded(E4M3),
    }
}
