//! Makes the nests and homes, walking the kernel backwards: by the time a value is reached, every
//! nest that needs it has said how.

use super::reach::Reach;
use super::{Action, Body, Buffer, Choices, Form, Home, Nest, Plan, Read, Step, spread};
use crate::graph::{Graph, LONGEST_CHAIN, is_view};
use crate::layout::{Distribution, Product, ProductRequest, in_memory};
use tilekiln_ir::lane::{Role, Type};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::tile::{Axis, Block, FastMath, Inst, Op, SCALAR, Shape, Source, Value};

/// A nest's need of a value.
#[derive(Clone, Copy, PartialEq)]
struct Demand {
    nest: usize,
    reach: Reach,
    /// The type of accumulators that would serve it as they are.
    accumulators: Option<Type>,
}

struct Planner<'g, 'a> {
    graph: &'g Graph<'a>,
    plan: Plan<'a>,
    distributions: Vec<Distribution>,
    demands: Vec<Vec<Demand>>,
    /// For each value, the longest chain of operations in one nest that leads from it; and that of
    /// the value whose operands are being demanded.
    chains: Vec<u32>,
    chain: u32,
    /// For each value, the nests that take it as A from registers, and their products.
    as_operand: Vec<Vec<(usize, Value)>>,
    /// A number for the block that each nest is in, and for the one being planned.
    blocks: Vec<usize>,
    block: usize,
    /// The steps of that block so far, last first.
    steps: Vec<Step>,
}

pub(super) fn plan<'a>(graph: &Graph<'a>, choices: Choices) -> Plan<'a> {
    let (count, distributions) = (graph.kernel.values.len(), spread::distribute(graph, &choices));
    let (nests, homes, products, row_splits, body, heaviest) = Default::default();
    let (scratch_bytes, shared_bytes, registers) = (0, 0, 0);
    let plan = Plan {
        choices,
        nests,
        homes,
        products,
        row_splits,
        body,
        scratch_bytes,
        shared_bytes,
        registers,
        heaviest,
    };
    let (demands, as_operand) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    let mut planner = Planner {
        graph,
        plan,
        distributions,
        demands,
        chains: vec![0; count],
        chain: 0,
        as_operand,
        blocks: vec![],
        block: 0,
        steps: vec![],
    };
    graph.kernel.body.walk(&mut |inst| planner.choose_product(inst));
    planner.plan.body = planner.body(&graph.kernel.body, &[]);
    (0..planner.plan.nests.len()).for_each(|nest| planner.free_up(nest));
    planner.plan
}

impl<'a> Planner<'_, 'a> {
    fn choose_product(&mut self, inst: &Inst) {
        let Op::Gemm { a, step, .. } = inst.op else { return };
        let is_in_order = match self.graph.op(a) {
            Some(&Op::Load(Source::Tensor(number), _)) => {
                self.graph.kernel.signature.tensors[number as usize].storage == Storage::RowMajor
            }
            _ => false,
        };
        let (ty, chained) =
            (self.graph.kernel.ty(a), !(is_in_order && self.graph.is_fresh_load(a)));
        let half_sums = self.graph.allows(inst.results[0], FastMath::HALF_SUMS);
        let (operand, depth) = (ty.element, ty.shape[1]);
        let request = ProductRequest { operand, depth, step, half_sums, chained };
        let product = Product::choose(self.plan.choices.target, &request);
        self.plan.products.insert(inst.results[0], product);
    }

    fn distribution(&self, value: Value) -> Distribution {
        self.distributions[value.index()].clone()
    }

    fn home(&mut self, value: Value, form: Form, distribution: Distribution) -> usize {
        self.plan.homes.push(Home { value, form, distribution, is_variable: false });
        self.plan.homes.len() - 1
    }

    fn nest(&mut self, action: Action<'a>, shape: Shape, distribution: Distribution) -> usize {
        let (reads, windows, loads, multiplies, unrolled, barrier, early) = Default::default();
        let nest = Nest {
            action,
            shape,
            distribution,
            reads,
            windows,
            loads,
            multiplies,
            unrolled,
            barrier,
            early,
        };
        self.plan.nests.push(nest);
        self.blocks.push(self.block);
        self.plan.nests.len() - 1
    }

    /// A nest that puts `value` in `home`, and what it needs of that value.
    fn filler(&mut self, value: Value, home: usize) -> Demand {
        let (shape, Home { form, distribution, .. }) =
            (self.graph.shape(value), &self.plan.homes[home]);
        let (mut reach, mut accumulators) = (Reach::identity(shape), None);
        match form {
            Form::Accumulators(ty) => accumulators = Some(*ty),
            Form::Operands(product) if product.chaining().is_none() => {
                reach = reach.in_any_column_order()
            }
            _ => {}
        }
        let nest = self.nest(Action::Fill(value, home), shape, distribution.clone());
        Demand { nest, reach, accumulators }
    }

    /// A new home for `value`, filled here.
    fn settle(&mut self, value: Value, form: Form, distribution: Distribution) -> (usize, Demand) {
        let home = self.home(value, form, distribution);
        let demand = self.filler(value, home);
        self.steps.push(Step::Nest(demand.nest));
        (home, demand)
    }

    fn demand(&mut self, value: Value, demand: Demand) {
        self.chains[value.index()] = self.chains[value.index()].max(self.chain + 1);
        let is_kept = !self.graph.is_light(value) || self.plan.choices.staged.contains(&value);
        if is_kept && !self.demands[value.index()].contains(&demand) {
            self.demands[value.index()].push(demand);
        }
    }

    fn control(&mut self, value: Value) -> usize {
        let nest = self.nest(Action::Control(value), SCALAR, self.distribution(value));
        self.demand(value, Demand { nest, reach: Reach::identity(SCALAR), accumulators: None });
        nest
    }

    /// The nests that put values in variables.
    fn assign(&mut self, values: &[Value], variables: &[usize]) -> Vec<usize> {
        let assign = |(&value, &variable)| {
            let demand = self.filler(value, variable);
            self.demand(value, demand);
            demand.nest
        };
        values.iter().zip(variables).map(assign).collect()
    }

    fn body(&mut self, block: &'a Block, variables: &[usize]) -> Body {
        let outer = (self.block, std::mem::take(&mut self.steps));
        self.block = std::ptr::from_ref(block).addr();
        let yields = self.assign(&block.yields, variables);
        block.insts.iter().rev().for_each(|inst| self.inst(inst));
        for (&param, &variable) in block.params.iter().skip(1).zip(variables) {
            self.place(param, Some(variable));
        }
        let mut steps = std::mem::replace(&mut self.steps, outer.1);
        self.block = outer.0;
        steps.reverse();
        Body { steps, yields }
    }

    /// The type of the accumulators that a value comes as, if it does.
    fn accumulators(&self, value: Value) -> Option<Type> {
        let inst = self.graph.inst(value)?;
        let number = inst.results.iter().position(|&result| result == value)?;
        match &inst.op {
            Op::Gemm { .. } => Some(self.plan.products[&value].ty(Role::Accumulator)),
            // A variable's distribution is its products' only if it is in their class.
            Op::For { .. } | Op::If { .. } if self.graph.shape(value).contains(&1) => None,
            op => op.blocks().iter().find_map(|block| self.accumulators(block.yields[number])),
        }
    }

    /// The homes of a loop's or branch's results, which it fills.
    fn variables(&mut self, results: &[Value]) -> Vec<usize> {
        let variable = |&result: &Value| {
            let form = self.accumulators(result).map_or(Form::Registers, Form::Accumulators);
            let home = self.home(result, form, self.distribution(result));
            self.plan.homes[home].is_variable = true;
            self.place(result, Some(home));
            home
        };
        results.iter().map(variable).collect()
    }

    fn inst(&mut self, inst: &'a Inst) {
        self.chain = 0;
        match &inst.op {
            Op::For { count, initial, body } => {
                let variables = self.variables(&inst.results);
                let (counter, body) = (body.params[0], self.body(body, &variables));
                let count = self.control(*count);
                self.steps.push(Step::Loop { count, counter, body });
                let nests = self.assign(initial, &variables);
                self.steps.extend(nests.into_iter().rev().map(Step::Nest));
            }
            Op::If { condition, then, otherwise } => {
                let variables = self.variables(&inst.results);
                let sides = [then, otherwise].map(|side| self.body(side, &variables));
                let condition = self.control(*condition);
                self.steps.push(Step::Branch { condition, sides });
            }
            Op::Store(_, access, value) | Op::Atomic(_, _, access, value) => {
                // Only one lane performs each atomic operation, so all read its result from memory.
                let result = inst.results.first().and_then(|&result| {
                    let demands = self.take_demands(result);
                    (!demands.is_empty()).then(|| self.share(result, &demands))
                });
                let nest =
                    self.nest(Action::Write(inst, result), access.shape, self.distribution(*value));
                self.steps.push(Step::Nest(nest));
                let reach = Reach::identity(access.shape);
                self.pass_on(&inst.op, access.shape, Demand { nest, reach, accumulators: None });
            }
            _ => self.place(inst.results[0], None),
        }
    }

    /// What is needed of a value, once the homes that hold it as A are made.
    fn take_demands(&mut self, value: Value) -> Vec<Demand> {
        let mut made: Vec<usize> = Vec::new();
        for (nest, gemm) in std::mem::take(&mut self.as_operand[value.index()]) {
            let form = Form::Operands(self.plan.products[&gemm].clone());
            let Distribution { fragment, split } = self.plan.nests[nest].distribution.clone();
            let distribution = Distribution { fragment, split: [split[0], 1] };
            let is_alike = |&home: &usize| {
                (&self.plan.homes[home].form, &self.plan.homes[home].distribution)
                    == (&form, &distribution)
            };
            let home = made.iter().copied().find(is_alike).unwrap_or_else(|| {
                let (home, demand) = self.settle(value, form, distribution);
                self.demand(value, demand);
                made.push(home);
                home
            });
            self.plan.nests[nest].reads.push(Read { value, home, in_place: false });
        }
        std::mem::take(&mut self.demands[value.index()])
    }

    /// Has a value computed where it is needed, or gives it homes. `variable` is one that it has.
    fn place(&mut self, value: Value, variable: Option<usize>) {
        let mut demands = self.take_demands(value);
        let (shape, distribution) = (self.graph.shape(value), self.distribution(value));
        self.chain = self.chains[value.index()];
        let may_fuse = variable.is_none() && self.chain < LONGEST_CHAIN;
        if let Some(op) = self.graph.op(value).filter(|op| may_fuse && is_view(op)) {
            return demands.into_iter().for_each(|demand| self.pass_on(op, shape, demand));
        }
        if demands.is_empty() || may_fuse && self.fuse(value, &demands) {
            return;
        }
        self.chain = 0;
        let aligned = |planner: &Self, demand: &Demand| {
            demand.reach.is_aligned(
                &planner.plan.nests[demand.nest].distribution,
                &distribution,
                shape,
            )
        };
        // All lanes must agree on a scalar, even if another workgroup is writing it.
        let only_shared =
            self.plan.choices.demoted.contains(&value) || shape == SCALAR && self.is_pinned(value);
        let far: Vec<Demand> =
            demands.extract_if(.., |d| only_shared || !aligned(self, d)).collect();
        if !far.is_empty() {
            let home = self.share(value, &far);
            let demand = self.filler(value, home);
            self.steps.push(Step::Nest(demand.nest));
            demands.push(demand);
            if demands.len() == 1 && variable.is_none() && !self.is_reduction(value) {
                return self.compute(value, demand);
            }
        }
        let accumulators = match variable.map(|home| &self.plan.homes[home].form) {
            Some(&Form::Accumulators(ty)) => Some(ty),
            Some(_) => None,
            None => self
                .accumulators(value)
                .filter(|&ty| demands.iter().any(|d| d.accumulators == Some(ty))),
        };
        // The elements of a cooperative matrix are out of reach until they are in plain registers.
        let takes = |demand: &Demand| match accumulators {
            Some(ty @ Type::Matrix(..)) => demand.accumulators == Some(ty) && demand.reach.in_place,
            Some(_) => true,
            None => variable.is_some(),
        };
        let plain: Vec<Demand> = demands.extract_if(.., |demand| !takes(demand)).collect();
        if !plain.is_empty() {
            let (home, demand) = self.settle(value, Form::Registers, distribution.clone());
            self.serve(value, home, &plain);
            if accumulators.is_none() {
                return self.compute(value, demand);
            }
            self.plan.nests[demand.nest].windows.push(value);
            demands.push(demand);
        }
        let home = variable.or_else(|| {
            let (home, demand) =
                self.settle(value, Form::Accumulators(accumulators?), distribution);
            self.compute(value, demand);
            Some(home)
        });
        home.into_iter().for_each(|home| self.serve(value, home, &demands));
    }

    fn serve(&mut self, value: Value, home: usize, demands: &[Demand]) {
        for demand in demands {
            self.plan.nests[demand.nest].reads.push(Read {
                value,
                home,
                in_place: demand.reach.in_place,
            });
        }
    }

    /// A home in shared memory that serves these demands, laid out for the first product among them.
    fn share(&mut self, value: Value, demands: &[Demand]) -> usize {
        let operand = demands.iter().find_map(|demand| demand.reach.operand);
        let operand = operand.map(|(gemm, k)| (&self.plan.products[&gemm], k));
        let buffer = Buffer::new(value, self.graph.kernel.ty(value), operand, &self.plan.choices);
        let home = self.home(value, Form::Shared(buffer), self.distribution(value));
        self.serve(value, home, demands);
        home
    }

    fn is_reduction(&self, value: Value) -> bool {
        matches!(self.graph.op(value), Some(Op::Reduce(..)))
    }

    /// Whether it is read from a tensor that may change, and so must be read at its own place.
    fn is_pinned(&self, value: Value) -> bool {
        let Some(&Op::Load(Source::Tensor(number), _)) = self.graph.op(value) else { return false };
        self.graph.kernel.signature.tensors[number as usize].writable
    }

    /// Has the one nest that needs a value compute it, if that repeats no work.
    fn fuse(&mut self, value: Value, demands: &[Demand]) -> bool {
        let &[demand] = demands else { return false };
        let (nest, [rows, columns]) = (&self.plan.nests[demand.nest], self.graph.shape(value));
        let suits = match self.graph.op(value) {
            Some(Op::Gemm { .. }) => {
                demand.reach.in_place && nest.distribution == self.distribution(value)
            }
            Some(Op::Load(..)) => !self.is_pinned(value),
            Some(Op::Reduce(..)) => false,
            _ => rows == 1 || columns > 1 || nest.shape[1] == 1,
        };
        let fuses = suits && !demand.reach.is_free() && self.blocks[demand.nest] == self.block;
        if fuses {
            self.compute(value, demand);
        }
        fuses
    }

    /// Records that a nest computes `value`, and so needs its operands.
    fn compute(&mut self, value: Value, demand: Demand) {
        let Some(inst) = self.graph.inst(value) else { return };
        let nest = &mut self.plan.nests[demand.nest];
        match inst.op {
            Op::Gemm { a, b, c, .. } => return self.multiply(value, [a, b, c], demand),
            Op::Reduce(_, tile, _) => {
                let mut reach = Reach::identity(self.graph.shape(tile));
                reach.in_place = false;
                return self.demand(tile, Demand { reach, ..demand });
            }
            Op::Concat(..) => nest.unrolled = true,
            Op::Load(Source::Tensor(_), _) => nest.loads.push(inst),
            _ => {}
        }
        self.pass_on(&inst.op, self.graph.shape(value), demand);
    }

    fn pass_on(&mut self, op: &Op, shape: Shape, Demand { nest, reach, .. }: Demand) {
        let distribution = &self.plan.nests[nest].distribution;
        for (operand, reach) in reach.through(op, shape, distribution, |v| self.graph.shape(v)) {
            self.demand(operand, Demand { nest, reach, accumulators: None });
        }
    }

    fn multiply(&mut self, gemm: Value, [a, b, c]: [Value; 3], demand: Demand) {
        let (product, nest) = (&self.plan.products[&gemm], &mut self.plan.nests[demand.nest]);
        let accumulators = Some(product.ty(Role::Accumulator));
        nest.multiplies = true;
        self.plan.row_splits.insert(gemm, nest.distribution.split[0]);
        if demand.accumulators != accumulators {
            nest.windows.push(gemm);
        }
        // Rows of A that several subgroups need are staged in shared memory, unless they are
        // scattered anyway, and no loop could read them early.
        let is_lone_gather = matches!(self.graph.op(a), Some(Op::Load(_, access))
            if access.operands().any(|operand| self.graph.shape(operand) != SCALAR)
                && !access.operands().any(|operand| self.graph.follows_counter(operand)));
        let reads_again =
            self.graph.is_fresh_load(a) && (is_lone_gather || self.plan.choices.tight);
        let is_own = (nest.distribution.split[1] == 1 || reads_again) && self.graph.shape(a)[0] > 1;
        let can_hold =
            product.chaining().is_some() || self.graph.is_fresh_load(a) && product.step.is_some();
        let holds = is_own
            && can_hold
            && !self.graph.is_light(a)
            && !self.plan.choices.demoted.contains(&a);
        let mut from_memory = |value, k| {
            let mut reach = Reach::FREE;
            reach.operand = Some((gemm, k));
            self.demand(value, Demand { nest: demand.nest, reach, accumulators: None });
        };
        from_memory(b, Axis::Row);
        if holds {
            self.as_operand[a.index()].push((demand.nest, gemm));
        } else {
            from_memory(a, Axis::Column);
        }
        self.demand(c, Demand { accumulators, ..demand });
    }

    /// Gives a nest that touches no registers the distribution that suits its memories.
    fn free_up(&mut self, number: usize) {
        let (plan, nest) = (&self.plan, &self.plan.nests[number]);
        let (bytes, contiguous) = match nest.action {
            Action::Fill(value, home) => match plan.buffer(home) {
                Some(buffer) if plan.choices.staged.contains(&value) => {
                    let distribution = spread::for_weights(nest.shape, buffer, &plan.choices);
                    return self.plan.nests[number].distribution = distribution;
                }
                Some(buffer) => (buffer.scalar.bytes(), buffer.contiguous),
                None => return,
            },
            Action::Write(&Inst { op: Op::Store(.., value) | Op::Atomic(.., value), .. }, _) => {
                (in_memory(self.graph.kernel.ty(value).element).bytes(), Axis::Column)
            }
            _ => return,
        };
        let is_free = |read: &Read| {
            plan.buffer(read.home).is_some() || self.graph.shape(read.value) == SCALAR
        };
        if !nest.multiplies && nest.reads.iter().all(is_free) {
            self.plan.nests[number].distribution =
                spread::for_copy(nest.shape, bytes, contiguous, &plan.choices);
        }
    }
}
