//! What passes look up about the values that are in no region.

use super::products::lone_products;
use rustc_hash::FxHashMap;
use tilekiln_ir::Element;
use tilekiln_ir::tile::{Block, FastMath, Inst, Kernel, Op, SCALAR, Shape, Source, Value};

/// The longest chain of operations that is evaluated in one go. Evaluation is recursive, so a
/// longer one is cut, by giving a value in it a buffer.
pub const LONGEST_CHAIN: u32 = 96;

/// An expanded kernel, with side tables.
pub struct Graph<'a> {
    pub kernel: &'a Kernel,
    definitions: Vec<Option<&'a Inst>>,
    uses: Vec<u32>,
    /// For a rematerialisable value, the longest chain of operations that leads to it.
    depths: Vec<Option<u32>>,
    /// Whether each value is a loop's counter, or is computed from one.
    counted: Vec<bool>,
    /// Whether each value may be a GEMM, or be computed from one.
    multiplied: Vec<bool>,
}

/// Whether it only renumbers the elements of its one operand.
pub fn is_view(op: &Op) -> bool {
    matches!(op, Op::Broadcast(..) | Op::Transpose(_) | Op::Reshape(..) | Op::Slice { .. })
}

pub fn is_elementwise(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Unary(..)
            | Binary(..)
            | Fma(..)
            | Compare(..)
            | Select(..)
            | Convert(..)
            | Bitcast(..)
            | Requantise(..)
    )
}

impl<'a> Graph<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        Graph::keeping(kernel, |_| false)
    }

    /// As `new`, where some values need a buffer, however cheap they are. A constant never does.
    pub fn keeping(kernel: &'a Kernel, is_kept: impl Fn(Value) -> bool) -> Self {
        let count = kernel.values.len();
        let (definitions, uses, depths) = (vec![None; count], vec![0; count], vec![None; count]);
        let (counted, multiplied) = (vec![false; count], vec![false; count]);
        let mut graph = Graph { kernel, definitions, uses, depths, counted, multiplied };
        kernel.body.params.iter().for_each(|&counter| graph.record_counter(counter));
        kernel.body.walk(&mut |inst| graph.record(inst, &is_kept));
        graph
    }

    fn record_counter(&mut self, counter: Value) {
        (self.depths[counter.index()], self.counted[counter.index()]) = (Some(0), true);
    }

    fn record(&mut self, inst: &'a Inst, is_kept: &impl Fn(Value) -> bool) {
        let operands = inst.op.operands();
        let yields = inst.op.blocks().into_iter().flat_map(|block: &Block| &block.yields);
        operands.iter().chain(yields).for_each(|value| self.uses[value.index()] += 1);
        if let Op::For { body, .. } = &inst.op {
            self.record_counter(body.params[0]);
            body.params[1..].iter().for_each(|carried| self.multiplied[carried.index()] = true);
        }
        let is_multiplied = matches!(inst.op, Op::Gemm { .. } | Op::For { .. } | Op::If { .. })
            || operands.iter().any(|v| self.multiplied[v.index()]);
        for &result in &inst.results {
            let ty = self.kernel.ty(result);
            let is_cheap = match &inst.op {
                Op::Constant(..) | Op::Argument(_) => true,
                _ if is_kept(result) => false,
                Op::Workgroup(_) | Op::Iota(..) => true,
                Op::Load(Source::Weight(_), _) => true,
                Op::Convert(Element::F16 | Element::F32, from) => {
                    ty.shape == SCALAR || self.kernel.ty(*from).element.is_float()
                }
                op => {
                    is_view(op)
                        || is_elementwise(op) && (ty.shape == SCALAR || !ty.element.is_float())
                }
            };
            let chain =
                operands.iter().try_fold(0, |most, v| Some(most.max(self.depths[v.index()]? + 1)));
            self.depths[result.index()] = chain.filter(|&chain| is_cheap && chain <= LONGEST_CHAIN);
            self.counted[result.index()] = operands.iter().any(|v| self.counted[v.index()]);
            self.multiplied[result.index()] = is_multiplied;
            self.definitions[result.index()] = Some(inst);
        }
    }

    /// The instruction that defines it, unless it is a loop's parameter.
    pub fn inst(&self, value: Value) -> Option<&'a Inst> {
        self.definitions[value.index()]
    }

    pub fn op(&self, value: Value) -> Option<&'a Op> {
        self.inst(value).map(|inst| &inst.op)
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.kernel.ty(value).shape
    }

    pub fn uses(&self, value: Value) -> u32 {
        self.uses[value.index()]
    }

    /// Whether any lane can work out any of its elements cheaply, with nothing kept for it: it is
    /// index arithmetic, scalar arithmetic or a weight.
    pub fn is_rematerialisable(&self, value: Value) -> bool {
        self.depths[value.index()].is_some()
    }

    /// Whether it is index arithmetic on a loop's counter.
    pub fn follows_counter(&self, value: Value) -> bool {
        self.is_rematerialisable(value) && self.counted[value.index()]
    }

    /// Whether a GEMM may lead to it. One may lead to whatever a loop or branch gives.
    pub fn follows_gemm(&self, value: Value) -> bool {
        self.multiplied[value.index()]
    }

    /// Whether it is a GEMM, or what a loop or branch makes of GEMMs.
    pub fn is_sum(&self, value: Value) -> bool {
        self.is_sum_where(value, &|_| true)
    }

    /// As `is_sum`, where it and the GEMM have this flag.
    pub fn is_sum_with(&self, value: Value, flag: FastMath) -> bool {
        self.is_sum_where(value, &|value| self.allows(value, flag))
    }

    fn is_sum_where(&self, value: Value, counts: &impl Fn(Value) -> bool) -> bool {
        let Some(inst) = self.inst(value).filter(|_| counts(value)) else { return false };
        let number = inst.results.iter().position(|&result| result == value).unwrap_or(0);
        match inst.op {
            Op::Gemm { .. } => true,
            Op::Slice { tile, .. } => self.is_sum_where(tile, counts),
            ref op => {
                op.blocks().iter().any(|block| self.is_sum_where(block.yields[number], counts))
            }
        }
    }

    /// Whether the operation that defines it has this flag. In `exact` none has.
    pub fn allows(&self, value: Value, flag: FastMath) -> bool {
        self.kernel.allowed(value).has(flag)
    }

    /// The factors of each floating-point product that one operation reads, once.
    pub fn lone_products(&self) -> FxHashMap<Value, [Value; 2]> {
        lone_products(self.kernel, &self.uses)
    }

    /// Whether it is read from a tensor that may change, and so must be read at its own place.
    pub fn is_pinned(&self, value: Value) -> bool {
        matches!(self.op(value), Some(&Op::Load(Source::Tensor(number), _))
            if self.kernel.signature.tensors[number as usize].writable)
    }

    /// Whether it is read from a tensor or weight for one use alone, and so can be read in
    /// whatever layout that use likes.
    pub fn is_fresh_load(&self, value: Value) -> bool {
        let is_load =
            matches!(self.op(value), Some(Op::Load(Source::Tensor(_) | Source::Weight(_), _)));
        is_load && self.uses(value) == 1
    }
}
