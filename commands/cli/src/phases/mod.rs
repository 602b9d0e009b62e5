//! A kernel's phases, with their shapes, repeats and FLOPs at the sizes of one launch.
//!
//! A descriptor states its phases. In a Rust kernel, every product and every named tile of floats
//! stands for one. A trace also has the tiles that `trace` names; in a Rust kernel, only those if
//! there are any.

mod counts;
pub mod trace;

use anyhow::Result;
use counts::Counts;
use serde::Serialize;
use std::collections::BTreeMap;
use tilekiln_driver::{Error, Location};
use tilekiln_dsl::__private::{Phase as Mark, Round};
use tilekiln_ir::tile::{self, Block, Inst, Op, SCALAR, Type, Value};
use tilekiln_runtime::Sizes;

pub struct Phases {
    /// The kernel that `list` refers to.
    ir: tile::Kernel,
    pub list: Vec<Phase>,
    /// Of all products in one workgroup; unknown if a loop's count is.
    pub flops: Option<u64>,
}

#[derive(Serialize)]
pub struct Phase {
    /// Unique: a name that comes again gets a number.
    pub name: String,
    #[serde(flatten)]
    pub ty: Type,
    pub location: Location,
    /// Outermost first.
    pub repeats: Vec<Repeat>,
    /// The distinct `[M, N, K]` of its products.
    pub products: Vec<[u32; 3]>,
    /// In one workgroup, over all rounds.
    pub flops: Option<u64>,
    /// Its results, each with its round in every repeat.
    #[serde(skip)]
    ends: Vec<(Value, Vec<Position>)>,
}

#[derive(Clone, Serialize)]
pub struct Repeat {
    pub name: String,
    /// Unknown if it depends on the workgroup or on data.
    pub count: Option<u32>,
}

#[derive(Clone, Copy)]
enum Position {
    Counter(Value),
    Unrolled(u32),
}

impl Phases {
    pub fn of(kernel: &tilekiln_dsl::Kernel, sizes: &Sizes) -> Result<Phases> {
        Phases::marked(kernel, sizes, |mark| mark.rounds.is_some())
    }

    fn marked(
        kernel: &tilekiln_dsl::Kernel,
        sizes: &Sizes,
        counts: fn(&Mark) -> bool,
    ) -> Result<Phases> {
        let (ir, mut marks) = kernel.build_with_phases().map_err(Error::from)?;
        marks.retain(counts);
        let mut walk = Walk {
            ir: &ir,
            marks: marks.iter().map(|mark| (mark.value, mark)).collect(),
            counts: Counts::new(&ir, &sizes.scalar_bits),
            loops: Vec::new(),
            products: Vec::new(),
            claimed: 0,
            list: Vec::new(),
            by_name: BTreeMap::new(),
        };
        walk.block(&ir.body);
        let (flops, list) = (total(&walk.products), walk.list);
        Ok(Phases { ir, list, flops })
    }
}

/// A product's `[M, N, K]`, and its FLOPs over all rounds.
type Product = ([u32; 3], Option<u64>);

fn total(products: &[Product]) -> Option<u64> {
    products.iter().try_fold(0, |sum: u64, product| Some(sum.saturating_add(product.1?)))
}

struct Walk<'a> {
    ir: &'a tile::Kernel,
    marks: BTreeMap<Value, &'a Mark>,
    counts: Counts,
    /// The open loops.
    loops: Vec<(Repeat, Position)>,
    products: Vec<Product>,
    /// How many products belong to phases that have ended.
    claimed: usize,
    list: Vec<Phase>,
    /// Places in `list`, by the name in the source.
    by_name: BTreeMap<&'a str, Vec<usize>>,
}

impl<'a> Walk<'a> {
    fn block(&mut self, block: &'a Block) {
        for inst in &block.insts {
            if let Op::For { count, body, .. } = &inst.op {
                let name = self.name(body.params[0]).unwrap_or("loop").to_owned();
                let repeat = Repeat { name, count: self.counts.of(*count) };
                self.loops.push((repeat, Position::Counter(body.params[0])));
                self.block(body);
                self.loops.pop();
            } else {
                inst.op.blocks().into_iter().for_each(|block| self.block(block));
            }
            if let Op::Gemm { a, b, .. } = inst.op {
                let ([m, k], [_, n]) = (self.ir.ty(a).shape, self.ir.ty(b).shape);
                let counts = self.loops.iter().map(|(repeat, _)| repeat.count);
                let mut factors = [m, n, k].map(Some).into_iter().chain(counts);
                let flops = factors.try_fold(2, |f: u64, by| Some(f.saturating_mul(by?.into())));
                self.products.push(([m, n, k], flops));
            }
            inst.results.iter().for_each(|&value| self.result(inst, value));
        }
    }

    fn name(&self, value: Value) -> Option<&'a str> {
        self.ir.values[value.index()].name.as_deref()
    }

    fn result(&mut self, inst: &Inst, value: Value) {
        if let Some(&mark) = self.marks.get(&value) {
            let mut loops = self.loops.iter().cloned();
            let round = |Round { counter, unrolled }: &Round| {
                let (count, position) = match *unrolled {
                    Some(number) => (Some(number + 1), Position::Unrolled(number)),
                    None => loops.next().map(|(repeat, position)| (repeat.count, position))?,
                };
                Some((Repeat { name: counter.clone(), count }, position))
            };
            let stated = mark.rounds.as_ref().map(|all| all.iter().filter_map(round).collect());
            let rounds = stated.unwrap_or_else(|| self.loops.clone());
            self.end(&mark.name, value, &inst.location, rounds);
        } else if self.marks.is_empty() {
            let ty = self.ir.ty(value);
            let named = self.name(value).filter(|_| ty.element.is_float() && ty.shape != SCALAR);
            if let Some(name) = named.or(matches!(inst.op, Op::Gemm { .. }).then_some("product")) {
                self.end(name, value, &inst.location, self.loops.clone());
            }
        }
    }

    fn end(&mut self, name: &'a str, value: Value, at: &Location, rounds: Vec<(Repeat, Position)>) {
        let (repeats, positions): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
        let number = self.phase(name, value, at, &repeats);
        let (phase, products) = (&mut self.list[number], &self.products[self.claimed..]);
        for (known, seen) in phase.repeats.iter_mut().zip(repeats) {
            known.count = known.count.zip(seen.count).map(|(a, b)| a.max(b));
        }
        for (shape, _) in products {
            if !phase.products.contains(shape) {
                phase.products.push(*shape);
            }
        }
        phase.flops = phase.flops.zip(total(products)).map(|(a, b)| a.saturating_add(b));
        phase.ends.push((value, positions));
        self.claimed = self.products.len();
    }

    /// The place in `list` of a new phase, or of one whose earlier rounds gave the same type.
    fn phase(&mut self, name: &'a str, value: Value, at: &Location, repeats: &[Repeat]) -> usize {
        let (earlier, ty) = (self.by_name.entry(name).or_default(), self.ir.ty(value));
        let is_stated = |value| self.marks.get(&value).is_some_and(|mark| mark.rounds.is_some());
        let same = earlier.iter().find(|&&number| {
            let phase = &self.list[number];
            phase.ty == ty && phase.ends.iter().all(|end| is_stated(end.0))
        });
        if let Some(&number) = same.filter(|_| is_stated(value)) {
            return number;
        }
        earlier.push(self.list.len());
        // No name in a kernel has a dot.
        let name =
            if earlier.len() == 1 { name.into() } else { format!("{name}.{}", earlier.len()) };
        let (location, repeats, products, ends) = (at.clone(), repeats.to_vec(), vec![], vec![]);
        self.list.push(Phase { name, ty, location, repeats, products, flops: Some(0), ends });
        self.list.len() - 1
    }
}
