//! Loops and branches. What a loop carries is fitted to the same facts in every iteration.

use super::facts::{Facts, power};
use super::generator::Generator;
use tilekiln_ir::Element::{Bool, F32, I32};
use tilekiln_ir::signature::Scalar;
use tilekiln_ir::tile::{Binary, Block, Op, SCALAR, Type, Unary, Value};

impl Generator {
    pub const MOST_ITERATIONS: u32 = 4;
    pub const MOST_NESTING: u32 = 3;

    pub fn may_nest(&self) -> bool {
        self.nesting < Self::MOST_NESTING
    }

    /// A block whose parameters have these types and facts, and which yields what `fill` gives.
    fn block(
        &mut self,
        params: &[(Type, Facts)],
        fill: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Block {
        let (pool, counters) = (self.pool.len(), self.counters.len());
        let values = self.builder.open_block(&params.iter().map(|p| p.0).collect::<Vec<_>>());
        for (&value, &(_, facts)) in values.iter().zip(params) {
            self.know(value, facts);
            self.pool.push(value);
        }
        self.nesting += 1;
        let yields = fill(self, &values);
        if self.dice.percent(12) {
            self.statement();
        }
        self.nesting -= 1;
        self.pool.truncate(pool);
        self.counters.truncate(counters);
        self.builder.close_block(yields).expect("a block yields its own values")
    }

    /// A loop's count, and the most that it can be.
    fn count(&mut self) -> (Value, u32) {
        let most = self.dice.between(1, Self::MOST_ITERATIONS - self.nesting);
        let number = self.dice.weighted(&[(12, most.into()), (1, 0.0), (1, -2.0)]);
        if self.dice.percent(35)
            && let Some(argument) = self.scalar(Scalar::new("", I32), number)
        {
            return (self.push(Op::Argument(argument)), most);
        } else if self.dice.percent(60) {
            return (self.constant(I32, number), most);
        }
        let varying = match self.dice.percent(70) {
            true => self.dice.pick(&self.counters).0,
            false => self.tile(I32, SCALAR),
        };
        let varying = self.with_constant(Binary::Add, varying, self.dice.between(0, 2));
        (self.with_constant(Binary::Min, varying, most), most)
    }

    /// A loop over these initial values. The facts beside each hold in every iteration.
    pub fn repeat(
        &mut self,
        carried: &[(Value, Facts)],
        fill: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let count = self.count();
        self.repeat_times(count, carried, fill)
    }

    /// As `repeat`, with a count and the most that it can be.
    pub fn repeat_times(
        &mut self,
        (count, most): (Value, u32),
        carried: &[(Value, Facts)],
        fill: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut params = vec![(self.ty(count), Facts::number(most.into()))];
        params.extend(carried.iter().map(|&(value, facts)| (self.ty(value), facts)));
        let body = self.block(&params, |this, params| {
            // Twice, so that offsets depend on it more often than on the workgroup.
            this.counters.extend([(params[0], most - 1); 2]);
            fill(this, &params[1..])
        });
        let initial = carried.iter().map(|pair| pair.0).collect();
        let results = self.push_all(Op::For { count, initial, body });
        self.adopt(results, carried.iter().map(|pair| pair.1))
    }

    fn adopt(&mut self, results: Vec<Value>, facts: impl Iterator<Item = Facts>) -> Vec<Value> {
        for (&result, facts) in results.iter().zip(facts) {
            self.know(result, facts);
            self.pool.push(result);
        }
        results
    }

    /// `ty`, and sometimes more types for a loop or branch to give.
    fn result_types(&self, ty: Type) -> Vec<Type> {
        let other = |_| self.dice.pick(&[ty, Type::new(self.element(), self.part_of(ty.shape))]);
        std::iter::once(ty).chain((0..self.dice.pick(&[0, 0, 1, 2])).map(other)).collect()
    }

    /// One tile of the first one's type that depends on them all.
    fn merge(&mut self, results: &[Value]) -> Value {
        let element = self.ty(results[0]).element;
        results[1..].iter().fold(results[0], |all, &other| {
            let other = self.convert(other, element);
            let condition = self.simple_condition(self.ty(all).shape);
            self.push(Op::Select(condition, all, other))
        })
    }

    pub fn for_loop(&mut self, ty: Type) -> Option<Value> {
        self.may_nest().then_some(())?;
        let is_exact = self.dice.percent(30);
        let limit = |element| match element {
            _ if is_exact => Facts::finite(16.0, 0.125).rounded(element),
            F32 => Facts { bound: power(20), step: power(-26), special: true },
            _ => Facts::any(element),
        };
        let mut carried = vec![];
        for Type { element, shape } in self.result_types(ty) {
            let start = self.tile(element, shape);
            carried.push((self.fit(start, limit(element)), limit(element)));
        }
        let results = self.repeat(&carried, |this, params| {
            this.perhaps_break(15);
            let next = |&param: &Value| {
                let ty = this.ty(param);
                // Carried values that change places must not overwrite one another.
                let twins = params.iter().copied().filter(|&p| p != param && this.ty(p) == ty);
                let next = match this.dice.try_pick(twins) {
                    Some(twin) if this.dice.percent(50) => twin,
                    _ if this.dice.percent(65) => this.combine(param),
                    _ => this.tile(ty.element, ty.shape),
                };
                this.fit(next, limit(ty.element))
            };
            let next = params.iter().map(next).collect();
            this.perhaps_break(25);
            next
        });
        Some(self.merge(&results))
    }

    /// Only a loop's own body may call this.
    pub fn perhaps_break(&mut self, percent: u32) {
        if self.dice.percent(percent) {
            let stays = self.condition();
            let leaves = self.push(Op::Unary(Unary::Not, stays));
            self.push_all(Op::Break(leaves));
        }
    }

    fn condition(&mut self) -> Value {
        if self.dice.percent(60) { self.simple_condition(SCALAR) } else { self.tile(Bool, SCALAR) }
    }

    pub fn branch(&mut self, ty: Type) -> Option<Value> {
        self.may_nest().then_some(())?;
        let condition = self.condition();
        let types = self.result_types(ty);
        let [then, otherwise] = [(); 2].map(|()| {
            self.block(&[], |this, _| types.iter().map(|t| this.tile(t.element, t.shape)).collect())
        });
        let sides = then.yields.iter().zip(&otherwise.yields);
        let facts: Vec<_> = sides.map(|(&a, &b)| self.facts(a).or(self.facts(b))).collect();
        let results = self.push_all(Op::If { condition, then, otherwise });
        let results = self.adopt(results, facts.into_iter());
        Some(self.merge(&results))
    }
}
