//! Finds whether a launch writes every element of an output, so that its memory need not start as
//! zeros and can be shared.
//!
//! Where [tiling](super::tiling) cannot prove it, the stores' indices alone are interpreted. That needs
//! no data, unless an index depends on some.

use super::tiling::{Analysis, Counter};
use crate::{Element, Signature, Sizes};
use tilekiln_interpret::Interpreter;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::Tensor;
use tilekiln_ir::tile::{Access, Block, Inst, Kernel, Op, SCALAR, Source, Type, Value, ValueInfo};

/// The most places and workgroups that are interpreted, which takes about a second.
const MOST_PLACES: u64 = 1 << 27;
const MOST_WORKGROUPS: u64 = 1 << 21;

/// What a launch does to an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// It stores every element, and reads none.
    Whole,
    /// Every run stores the same elements, and reads none.
    Fixed,
    /// What the output held before may show in any element.
    Varying,
}

/// For the tensor of this number.
pub fn coverage(kernel: &Kernel, sizes: &Sizes, tensor: usize) -> Coverage {
    let mut analysis = Analysis::new(kernel, sizes, tensor);
    if kernel.reads(tensor) || kernel.signature.tensors[tensor].storage.is_strided() {
        return Coverage::Varying;
    } else if sizes.grid.contains(&0) {
        return Coverage::Fixed;
    } else if analysis.writes_whole() {
        return Coverage::Whole;
    }
    let (marks, is_complete) = Marks::of(kernel, sizes, tensor);
    let marks = marks.clone().without_last_axis(&analysis).unwrap_or(marks);
    match (marks.are_all_set(&sizes.scalar_bits), is_complete) {
        (Some(true), _) => Coverage::Whole,
        (_, true) => Coverage::Fixed,
        (_, false) => Coverage::Varying,
    }
}

/// A kernel that stores a 1 wherever the real one stores to the tensor.
#[derive(Clone)]
struct Marks {
    kernel: Kernel,
    extents: Vec<u32>,
    grid: [u32; 3],
}

/// Keeps what no data can change.
struct Slicer {
    tensor: u32,
    one: Value,
    is_known: Vec<bool>,
    stores: usize,
}

impl Marks {
    /// Also gives whether they are those of all the stores.
    fn of(kernel: &Kernel, sizes: &Sizes, tensor: usize) -> (Marks, bool) {
        let (mut values, mut writes) = (kernel.values.clone(), 0);
        let (one, tensor_number) = (Value(values.len() as u32), tensor as u32);
        values.push(ValueInfo::new(Type::new(Element::U8, SCALAR)));
        kernel.body.walk(&mut |inst| {
            writes += usize::from(
                matches!(inst.op, Op::Store(to, ..) | Op::Atomic(_, to, ..) if to == tensor_number),
            );
        });
        let mut slicer =
            Slicer { tensor: tensor_number, one, is_known: vec![false; values.len()], stores: 0 };
        let (mut body, location) = (slicer.block(&kernel.body), kernel.location.clone());
        body.insts.insert(
            0,
            Inst {
                results: vec![one],
                op: Op::Constant(Element::U8, 1),
                location: location.clone(),
            },
        );
        let mut signature = Signature::default();
        (signature.name, signature.scalars) = ("marks".into(), kernel.signature.scalars.clone());
        let mut kernel = Kernel { signature, values, body, location, tuning: <_>::default() };
        kernel.remove_unused();
        (
            Marks { kernel, extents: sizes.extents[tensor].clone(), grid: sizes.grid },
            slicer.stores == writes,
        )
    }

    /// Leaves out the last axis, if the one store spans it whatever it does on the others. That is
    /// usually the channels, and most of the work.
    fn without_last_axis(mut self, analysis: &Analysis<'_>) -> Option<Marks> {
        let (mut stores, values) = (Vec::new(), &self.kernel.values);
        accesses(&mut self.kernel.body, &mut stores);
        let [access] = &mut stores[..] else { return None };
        let (index, extent) =
            (access.indices.pop()?, self.extents.pop().filter(|_| !self.extents.is_empty())?);
        let (axis, counter) = (index.along?, analysis.spans(access, &index, extent)?);
        if access.operands().any(|it| values[it.index()].ty.shape[axis as usize] > 1)
            || access.indices.iter().any(|other| other.along == Some(axis))
        {
            return None;
        }
        access.shape[axis as usize] = 1;
        self.kernel.remove_unused();
        match counter {
            Some(Counter::Workgroup(axis)) => {
                let mut is_read = false;
                self.kernel.body.walk(&mut |inst| is_read |= inst.op == Op::Workgroup(axis));
                self.grid[axis as usize] = 1;
                (!is_read).then_some(self)
            }
            Some(Counter::Loop(_)) => None,
            None => Some(self),
        }
    }

    fn are_all_set(mut self, scalars: &[u32]) -> Option<bool> {
        let count =
            |all: &[u32]| all.iter().fold(1, |count: u64, &n| count.saturating_mul(n.into()));
        let constants = |all: &[u32]| all.iter().map(|&n| Expr::Constant(n as i32)).collect();
        if count(&self.extents) > MOST_PLACES || count(&self.grid) > MOST_WORKGROUPS {
            return None;
        }
        let mut tensor = Tensor::new("_marks", Element::U8, constants(&self.extents));
        tensor.writable = true;
        (self.kernel.signature.tensors, self.kernel.signature.grid) =
            (vec![tensor], constants(&self.grid));
        let mut marks = vec![0; count(&self.extents) as usize];
        Interpreter::new(&self.kernel).ok()?.run(scalars, &mut [&mut marks], &[]).ok()?;
        Some(!marks.contains(&0))
    }
}

fn accesses<'a>(block: &'a mut Block, found: &mut Vec<&'a mut Access>) {
    for inst in &mut block.insts {
        match &mut inst.op {
            Op::Store(_, access, _) => found.push(access),
            op => op.blocks_mut().into_iter().for_each(|inner| accesses(inner, found)),
        }
    }
}

impl Slicer {
    fn block(&mut self, block: &Block) -> Block {
        let params: Vec<_> = block.params.iter().take(1).copied().collect();
        params.iter().for_each(|counter| self.is_known[counter.index()] = true);
        Block {
            params,
            insts: block.insts.iter().filter_map(|it| self.inst(it)).collect(),
            yields: vec![],
        }
    }

    fn inst(&mut self, inst: &Inst) -> Option<Inst> {
        let (before, is_known) = (self.stores, |value: Value| self.is_known[value.index()]);
        let op = match &inst.op {
            Op::Store(to, access, _) if *to == self.tensor && access.operands().all(is_known) => {
                self.stores += 1;
                Op::Store(0, access.clone(), self.one)
            }
            Op::For { count, body, .. } if is_known(*count) && !body.breaks() => {
                Op::For { count: *count, initial: vec![], body: self.block(body) }
            }
            Op::If { condition, then, otherwise } if is_known(*condition) => Op::If {
                condition: *condition,
                then: self.block(then),
                otherwise: self.block(otherwise),
            },
            Op::Load(Source::Tensor(_) | Source::Weight(_), _) => return None,
            op if op.is_pure() && op.operands().into_iter().all(is_known) => {
                self.is_known[inst.results[0].index()] = true;
                return Some(inst.clone());
            }
            _ => return None,
        };
        (self.stores > before).then(|| Inst {
            results: vec![],
            op,
            location: inst.location.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Coverage::{Fixed, Varying, Whole};
    use tilekiln_dsl::*;

    #[kernel]
    fn stores(
        #[constant] way: &'static str,
        #[shape(m)] places: &Tensor<I32>,
        #[shape(m, n)] out: &mut Tensor<F32>,
    ) {
        let (rows, ones) = (grid(tiles(m - i32::from(way == "short"), 8)), full([8, 4], 1.0));
        let (columns, numbers) = (grid(tiles(n, 4)), rows.row_numbers());
        match way {
            "shifted" => out.store((rows + 1, columns), ones),
            "gaps" => out.store((span(rows.start() * 2, 8), columns), ones),
            "diagonal" => out.store((rows, span(rows.start(), 8)), full([8, 8], 1.0)),
            "one_strip" => out.store((rows, 0..4), ones),
            "masked" => out.store_where((rows, columns), ones, m.gt(100)),
            "branch" => when(m.gt(100), || out.store((rows, columns), ones)),
            "taken_branch" => when(m.lt(100), || out.store((rows, columns), ones)),
            "rolled" => out.store(((numbers + 3) % m, columns), ones),
            "folded" => out.store((numbers % 16, columns), ones),
            "sheared" => out.store((numbers + columns.start(), columns), ones),
            "halves" => {
                [0, 1].into_iter().for_each(|half| out.store((numbers * 2 + half, columns), ones))
            }
            "scattered" => out.store((places.load(rows).transpose(), columns), ones),
            "added" => out.store((rows, columns), out.load((rows, columns)) + ones),
            _ => out.store((rows, columns), ones),
        }
    }

    #[test]
    fn an_output_is_whole_only_if_every_element_is_stored() {
        let check = |wanted, ways: &[&'static str]| {
            for way in ways {
                let kernel = stores(way).build().unwrap();
                let scalars = [("m".into(), 17.0), ("n".into(), 10.0)].into();
                let sizes = crate::Sizes::new(&kernel.signature, &scalars).unwrap();
                assert_eq!(super::coverage(&kernel, &sizes, 1), wanted, "{way}");
            }
        };
        check(Whole, &["plain", "taken_branch", "rolled", "halves"]);
        check(Fixed, &["short", "shifted", "gaps", "diagonal", "one_strip", "masked", "branch"]);
        check(Fixed, &["folded", "sheared"]);
        check(Varying, &["scattered", "added"]);
    }
}
