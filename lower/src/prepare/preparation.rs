//! The shape of a prepared weight, and the kernel that fills it.

use super::choose::{Bounded, Chosen, Variable};
use crate::analysis::graph::Graph;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{Signature, Tensor, Weight};
use tilekiln_ir::tile::{Access, Axis, Binary, Builder, Edge, Index, Kernel, Op, Source};
use tilekiln_ir::tile::{Type, Value};
use tilekiln_ir::{Diagnostic, Element};

type Result<T> = std::result::Result<T, Diagnostic>;

/// A tile, for every value of its variables.
pub struct Table {
    pub ty: Type,
    /// Those that choose a matrix.
    leading: Vec<Bounded>,
    /// Those whose tiles lie one below another, and side by side, as in the weights that they come from.
    /// Later passes can then resize the tiles.
    along: [Option<Bounded>; 2],
}

impl Table {
    pub fn of(graph: &Graph<'_>, tile: &Chosen) -> Table {
        let (ty, leading) = (graph.kernel.ty(tile.value), tile.variables[&tile.value].clone());
        let mut table = Table { ty, leading, along: [None; 2] };
        let (mut waiting, mut seen) = (vec![(tile.value, false)], FxHashSet::default());
        while let Some((value, is_turned)) = waiting.pop() {
            match graph.op(value).filter(|_| seen.insert(value)) {
                Some(Op::Load(Source::Weight(_), access)) => {
                    for index in &access.indices {
                        let axis = index.along.map(|it| if is_turned { it.other() } else { it });
                        table.lay_along(axis, tile.variables[&index.start].last());
                    }
                }
                Some(op) => {
                    let is_turned = is_turned != matches!(op, Op::Transpose(_));
                    waiting.extend(op.operands().into_iter().rev().map(|it| (it, is_turned)));
                }
                None => {}
            }
        }
        table
    }

    fn lay_along(&mut self, axis: Option<Axis>, variable: Option<&Bounded>) -> Option<()> {
        let (axis, at) = (axis? as usize, self.leading.iter().position(|it| Some(it) == variable)?);
        // Any other length would put tiles across the blocks of a packed layout.
        if self.along[axis].is_none() && self.ty.shape[axis].is_power_of_two() {
            self.along[axis] = Some(self.leading.remove(at));
        }
        Some(())
    }

    pub fn variables(&self) -> impl Iterator<Item = &Bounded> {
        self.leading.iter().chain(self.along.iter().flatten())
    }

    pub fn shape(&self) -> Vec<u32> {
        let extent = |axis: usize| self.ty.shape[axis] * self.along[axis].map_or(1, |it| it.count);
        self.leading.iter().map(|it| it.count).chain([extent(0), extent(1)]).collect()
    }

    /// Where the tile is, for these values of [`Table::variables`]. `add` makes an `i32` scalar.
    pub fn access(
        &self,
        numbers: &[Value],
        add: &mut impl FnMut(Op) -> Result<Value>,
    ) -> Result<Access> {
        let (leading, along) = numbers.split_at(self.leading.len());
        let index = |start, along| Index { start, along, edge: Edge::Zero };
        let mut indices: Vec<_> = leading.iter().map(|&number| index(number, None)).collect();
        let mut along = along.iter();
        for axis in Axis::BOTH {
            let start = match self.along[axis as usize].and_then(|_| along.next()) {
                Some(&number) => {
                    let length = add(Op::Constant(Element::I32, self.ty.shape[axis as usize]))?;
                    add(Op::Binary(Binary::Mul, number, length))?
                }
                None => add(Op::Constant(Element::I32, 0))?,
            };
            indices.push(index(start, Some(axis)));
        }
        Ok(Access { shape: self.ty.shape, indices, mask: None })
    }

    /// It has one workgroup for each tile, and its one tensor is the prepared weight.
    pub fn preparation(&self, graph: &Graph<'_>, tile: &Chosen, name: &str) -> Result<Kernel> {
        let mut builder = Builder::new(self.signature(graph, tile, name), <_>::default());
        let (mut rest, mut numbers) = (builder.value(Op::Workgroup(0))?, Vec::new());
        for variable in self.variables() {
            let count = builder.constant(Element::I32, variable.count.into());
            numbers.push(builder.value(Op::Binary(Binary::Rem, rest, count))?);
            rest = builder.value(Op::Binary(Binary::Div, rest, count))?;
        }
        let number_of = |wanted| {
            let found = self.variables().position(|it| it.is == wanted).map(|at| numbers[at]);
            found.ok_or_else(|| Diagnostic::internal("a prepared tile has lost a variable"))
        };
        let mut copies = FxHashMap::default();
        for &value in &tile.slice {
            let copy = match graph.op(value).cloned() {
                None => number_of(Variable::Counter(value))?,
                Some(Op::Workgroup(axis)) => number_of(Variable::Workgroup(axis))?,
                Some(mut op) => {
                    op.operands_mut().into_iter().for_each(|it| *it = copies[it]);
                    if let Op::Load(Source::Weight(weight), _) = &mut op {
                        *weight = tile.weights.iter().take_while(|it| *it != weight).count() as u32;
                    }
                    builder.value(op)?
                }
            };
            copies.insert(value, copy);
        }
        let access = self.access(&numbers, &mut |op| builder.value(op))?;
        builder.push(Op::Store(0, access, copies[&tile.value]))?;
        Ok(builder.finish())
    }

    fn signature(&self, graph: &Graph<'_>, tile: &Chosen, name: &str) -> Signature {
        let constant = |number: u32| Expr::Constant(number as i32);
        let mut out =
            Tensor::new(name, self.ty.element, self.shape().into_iter().map(constant).collect());
        out.writable = true;
        let sources = tile.weights.iter().map(|&it| &graph.kernel.signature.weights[it as usize]);
        let mut signature = Signature::default();
        (signature.name, signature.tensors) = ("prepare".into(), vec![out]);
        signature.weights =
            sources.map(|it| Weight::new(&it.name, it.element, it.shape.clone())).collect();
        signature.grid = vec![constant(self.variables().map(|it| it.count).product())];
        signature
    }
}
