//! Finds the tiles whose size is only a matter of speed.
//!
//! A *tiling* cuts some range into equal spans, one for each workgroup or iteration: `start = number *
//! extent`. If nothing sees `number` or `start` but as `start + i`, where `i` counts along a tile's axis,
//! and no operation mixes the elements along such an axis, then any other extent gives the same result.
//! A loop's GEMMs may mix them, since they add in the same order however K is cut.

use super::graph::{Graph, is_elementwise};
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::signature::LARGEST_EXTENT;
use tilekiln_ir::tile::{Access, Binary, Edge, Inst, Kernel, LARGEST_TILE_ELEMENTS};
use tilekiln_ir::tile::{Op, Shape, Source, Value};

/// An axis of a value, or of a store.
type Node = usize;

/// What numbers the spans.
#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    /// The workgroup's coordinate on this axis.
    Grid(u32),
    /// The loop with this counter.
    Loop(Value),
}

pub struct Tiling {
    pub driver: Driver,
    pub extent: u32,
    count: u32,
    /// No element from here on has any effect.
    bound: Option<u32>,
    /// The extent must be a multiple of this.
    granule: u32,
    /// The most elements that a tile has across such an axis.
    across: u32,
    /// The values that are `number * extent`.
    pub starts: Vec<Value>,
    /// For each value, and then each store, whether its rows and its columns are such an axis.
    pub axes: Vec<[bool; 2]>,
}

impl Tiling {
    /// The spans that cover the range with another extent, if they can.
    pub fn count_with(&self, extent: u32) -> Option<u32> {
        let (total, elements) =
            (self.count * self.extent, u64::from(extent) * u64::from(self.across));
        if extent < 2 || !extent.is_multiple_of(self.granule) || elements > LARGEST_TILE_ELEMENTS {
            return None;
        }
        match self.bound.filter(|&bound| bound <= total) {
            Some(bound) => Some(bound.div_ceil(extent)),
            None => total.is_multiple_of(extent).then(|| total / extent),
        }
    }
}

/// Those of a kernel that have a constant count.
pub fn tilings(kernel: &Kernel) -> Vec<Tiling> {
    let axes = Axes::new(kernel);
    let grid = (0..).zip(&kernel.signature.grid);
    let mut counts: Vec<_> =
        grid.map(|(axis, it)| (Driver::Grid(axis), it.as_constant())).collect();
    kernel.body.walk(&mut |inst| {
        if let Op::For { count, body, .. } = &inst.op {
            counts.push((Driver::Loop(body.params[0]), axes.constant(*count)));
        }
    });
    counts.into_iter().filter_map(|(driver, count)| axes.tiling(driver, count?)).collect()
}

/// The axes of a kernel's tiles, joined where their elements correspond one to one.
struct Axes<'a> {
    graph: Graph<'a>,
    insts: Vec<&'a Inst>,
    parents: Vec<Node>,
    shapes: Vec<Shape>,
    /// Those along which an operation other than a GEMM moves or mixes elements.
    pinned: Vec<Node>,
    /// Each access, with the number of its value or store, and its tensor if that is writable.
    accesses: Vec<(&'a Access, usize, Option<u32>)>,
}

impl<'a> Axes<'a> {
    fn new(kernel: &'a Kernel) -> Self {
        let shapes: Vec<Shape> = kernel.values.iter().map(|it| it.ty.shape).collect();
        let (parents, (insts, pinned, accesses)) =
            ((0..2 * shapes.len()).collect(), Default::default());
        let mut axes = Axes { graph: Graph::new(kernel), insts, parents, shapes, pinned, accesses };
        kernel.body.walk(&mut |inst| axes.record(inst));
        axes
    }

    fn root(&self, mut node: Node) -> Node {
        while self.parents[node] != node {
            node = self.parents[node];
        }
        node
    }

    /// Unless one of them has one element, and so repeats.
    fn join(&mut self, (a, i): (usize, usize), (b, j): (usize, usize)) {
        if self.shapes[a][i] > 1 && self.shapes[b][j] > 1 {
            let roots = [self.root(2 * a + i), self.root(2 * b + j)];
            self.parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
        }
    }

    fn align(&mut self, tile: usize, others: impl IntoIterator<Item = Value>) {
        for other in others {
            (0..2).for_each(|axis| self.join((tile, axis), (other.index(), axis)));
        }
    }

    fn record(&mut self, inst: &'a Inst) {
        self.insts.push(inst);
        let (result, operands) =
            (inst.results.first().map_or(0, |it| it.index()), inst.op.operands());
        // Whether elements keep their row, and their column.
        let keeps = match &inst.op {
            Op::Constant(..) | Op::Argument(_) | Op::Workgroup(_) | Op::Iota(..) => return,
            Op::Transpose(a) => {
                return (0..2).for_each(|i| self.join((result, i), (a.index(), 1 - i)));
            }
            &Op::Gemm { a, b, c, .. } => {
                self.join((a.index(), 0), (result, 0));
                self.join((b.index(), 1), (result, 1));
                self.join((a.index(), 1), (b.index(), 0));
                return self.align(result, [c]);
            }
            &Op::Load(source, ref access) => return self.access(source, access, result, None),
            &Op::Atomic(_, tensor, ref access, value) => {
                return self.access(Source::Tensor(tensor), access, result, Some(value));
            }
            &Op::Store(tensor, ref access, value) => {
                let store = self.shapes.len();
                self.shapes.push(access.shape);
                self.parents.extend([2 * store, 2 * store + 1]);
                return self.access(Source::Tensor(tensor), access, store, Some(value));
            }
            Op::For { initial, body, .. } => {
                return inst.results.iter().enumerate().for_each(|(n, it)| {
                    self.align(it.index(), [initial[n], body.params[n + 1], body.yields[n]])
                });
            }
            Op::If { then, otherwise, .. } => {
                return inst.results.iter().enumerate().for_each(|(n, it)| {
                    self.align(it.index(), [then.yields[n], otherwise.yields[n]])
                });
            }
            Op::Slice { tile, shape, .. } => {
                [0, 1].map(|i| shape[i] == self.shapes[tile.index()][i])
            }
            Op::Concat(axis, _) => [0, 1].map(|i| i != *axis as usize),
            Op::Reduce(..) | Op::RmsNorm { .. } | Op::SoftmaxCubic(..) => [true, false],
            op => [is_elementwise(op) || matches!(op, Op::Broadcast(..)); 2],
        };
        for (axis, operand) in
            (0..2).flat_map(|axis| operands.iter().map(move |it| (axis, it.index())))
        {
            match keeps[axis] {
                true => self.join((result, axis), (operand, axis)),
                false => self.pinned.extend([2 * result + axis, 2 * operand + axis]),
            }
        }
    }

    fn access(&mut self, source: Source, access: &'a Access, tile: usize, stored: Option<Value>) {
        self.align(tile, access.operands().chain(stored));
        let tensors = &self.graph.kernel.signature.tensors;
        let written = match source {
            Source::Tensor(number) => tensors[number as usize].writable.then_some(number),
            Source::Weight(_) => None,
            Source::Tile(whole) => {
                self.pinned.extend([2 * whole.index(), 2 * whole.index() + 1]);
                None
            }
        };
        self.accesses.push((access, tile, written));
    }

    fn constant(&self, value: Value) -> Option<i32> {
        let Some(&Op::Constant(_, bits)) = self.graph.op(value) else { return None };
        Some(bits as i32)
    }

    /// The multiples of the driver's number and their one factor, if it has no other use.
    fn starts(&self, driver: Driver) -> Option<(Vec<Value>, u32)> {
        let is_number = |value| match (driver, self.graph.op(value)) {
            (Driver::Grid(axis), op) => op == Some(&Op::Workgroup(axis)),
            (Driver::Loop(counter), _) => value == counter,
        };
        let products = self.insts.iter().filter_map(|inst| match inst.op {
            Op::Binary(Binary::Mul, a, b) if is_number(a) => {
                Some((inst.results[0], self.constant(b)?))
            }
            _ => None,
        });
        let (starts, factors): (Vec<Value>, Vec<i32>) = products.unzip();
        let numbers =
            (0..self.graph.kernel.values.len() as u32).map(Value).filter(|&it| is_number(it));
        let extent = *factors.first().filter(|&&it| it > 1)?;
        (self.uses(numbers) == starts.len() && factors.iter().all(|&it| it == extent))
            .then_some((starts, extent as u32))
    }

    fn uses(&self, values: impl IntoIterator<Item = Value>) -> usize {
        values.into_iter().map(|it| self.graph.uses(it) as usize).sum()
    }

    /// Each `start + i`, with the axis that `i` counts along, and whether an `iota` gives it.
    fn counted(&self) -> Vec<(Value, Node, bool)> {
        let indices = self.accesses.iter().flat_map(|&(access, tile, _)| {
            let along = access.indices.iter().filter_map(|it| Some((it.start, it.along? as usize)));
            along.map(move |(start, axis)| (start, 2 * tile + axis, false))
        });
        let sums = self.insts.iter().filter_map(|inst| match inst.op {
            Op::Binary(Binary::Add, start, iota)
                if let Some(&Op::Iota(axis, _)) = self.graph.op(iota) =>
            {
                Some((start, 2 * iota.index() + axis as usize, true))
            }
            _ => None,
        });
        indices.chain(sums).collect()
    }

    fn tiling(&self, driver: Driver, count: i32) -> Option<Tiling> {
        let ((starts, extent), mut counted) = (self.starts(driver)?, self.counted());
        let own: Vec<_> = counted.extract_if(.., |it| starts.contains(&it.0)).collect();
        let roots: FxHashSet<Node> = own.iter().map(|it| self.root(it.1)).collect();
        let is_cut = |node| roots.contains(&self.root(node));
        let axes: Vec<_> =
            (0..self.shapes.len()).map(|it| [2 * it, 2 * it + 1].map(is_cut)).collect();
        let iotas =
            self.insts.iter().filter(|it| matches!(it.op, Op::Iota(..))).map(|it| it.results[0]);
        let iotas = iotas.filter(|it| axes[it.index()].contains(&true));
        let is_free = (1..=i64::from(LARGEST_EXTENT))
            .contains(&(i64::from(count) * i64::from(extent)))
            && own.len() == self.uses(starts.iter().copied())
            && own.iter().filter(|it| it.2).count() == self.uses(iotas)
            && own.iter().all(|it| self.shapes[it.1 / 2][it.1 % 2] == extent)
            && !counted.iter().map(|it| it.1).chain(self.pinned.iter().copied()).any(is_cut)
            && !axes.contains(&[true; 2]);
        let cut = axes.iter().zip(&self.shapes).filter(|it| it.0.contains(&true));
        let across =
            cut.map(|(_, shape)| shape[0] * shape[1] / extent).max().filter(|_| is_free)?;
        let mut tiling = Tiling {
            driver,
            extent,
            count: count as u32,
            bound: None,
            granule: 1,
            across,
            starts,
            axes,
        };
        let is_mixing =
            |inst: &&Inst| matches!(inst.op, Op::Gemm { a, .. } if tiling.axes[a.index()][1]);
        let mixing: Vec<&Inst> = self.insts.iter().copied().filter(is_mixing).collect();
        match driver {
            Driver::Grid(_) if mixing.is_empty() => tiling.bound = self.bound(&tiling)?,
            Driver::Grid(_) => return None,
            Driver::Loop(counter) => tiling.granule = self.granule(&tiling, counter, &mixing)?,
        }
        Some(tiling)
    }

    /// The tiling's bound, if different elements along its axes never meet in a writable tensor.
    fn bound(&self, tiling: &Tiling) -> Option<Option<u32>> {
        let mut cut_axes = FxHashMap::default();
        for (access, tile, tensor) in
            self.accesses.iter().filter_map(|it| Some((it.0, it.1, it.2?)))
        {
            let axis = access.indices.iter().position(|index| {
                index.edge == Edge::Zero
                    && index.along.is_some_and(|it| tiling.axes[tile][it as usize])
            })?;
            if *cut_axes.entry(tensor).or_insert(axis) != axis {
                return None;
            }
        }
        let tensors = &self.graph.kernel.signature.tensors;
        let mut extents =
            cut_axes.into_iter().map(|(it, axis)| tensors[it as usize].extents[axis].as_constant());
        Some(extents.try_fold(1, |most: u32, extent| Some(most.max(u32::try_from(extent?).ok()?))))
    }

    /// The tiling's granule, if the loop does nothing but add the `mixing` GEMMs to its sums.
    fn granule(&self, tiling: &Tiling, counter: Value, mixing: &[&Inst]) -> Option<u32> {
        let mut bodies = self.insts.iter().flat_map(|inst| inst.op.blocks());
        let body = bodies.find(|block| block.params.first() == Some(&counter))?;
        let mut writes =
            self.accesses.iter().any(|it| it.2.is_some() && tiling.axes[it.1].contains(&true));
        body.walk(&mut |inst| {
            writes |= matches!(inst.op, Op::Store(..) | Op::Atomic(..) | Op::Break(_))
        });
        let step = |(&param, &next): (&Value, &Value)| {
            let gemm = mixing.iter().find(|it| it.results == [next])?;
            let Op::Gemm { c, step, .. } = gemm.op else { return None };
            (c == param && self.uses([param, next]) == 2).then_some(step.unwrap_or(1))
        };
        let steps: Vec<u32> =
            body.params[1..].iter().zip(&body.yields).map(step).collect::<Option<_>>()?;
        let granule =
            steps.iter().copied().max().filter(|_| !writes && steps.len() == mixing.len())?;
        (tiling.extent.is_multiple_of(granule)
            && steps.iter().all(|&it| granule.is_multiple_of(it)))
        .then_some(granule)
    }
}
