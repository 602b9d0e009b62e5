//! Builds a kernel one checked operation at a time. Both front ends and the passes use it.

use super::{Binary, Block, FastMath, Inst, Kernel, Op, SCALAR, Type, Value};
use super::{ValueInfo, result_type};
use crate::signature::Signature;
use crate::{Diagnostic, Element, Location};

/// A kernel under construction. An operation that is refused leaves it unchanged.
#[derive(Debug)]
pub struct Builder {
    /// The signature. Arguments may be added at any time before they are used.
    pub signature: Signature,
    /// The place given to the operations and errors that follow.
    pub location: Location,
    /// The flags given to the operations that follow.
    pub allowed: FastMath,
    declared_at: Location,
    values: Vec<ValueInfo>,
    /// Whether each value's block is still open.
    visible: Vec<bool>,
    /// Each value as a number, if it is an integer that only constants lead to.
    integers: Vec<Option<i64>>,
    body: Block,
    nested: Vec<Block>,
}

impl Builder {
    /// Starts a kernel that the user declared at `location`.
    pub fn new(signature: Signature, location: Location) -> Self {
        let (allowed, values, visible, integers, body, nested) = Default::default();
        let declared_at = location.clone();
        Builder {
            signature,
            location,
            allowed,
            declared_at,
            values,
            visible,
            integers,
            body,
            nested,
        }
    }

    /// The type of `value`.
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    /// Names a value in the text form, unless it has a name.
    pub fn name(&mut self, value: Value, name: &str) {
        self.values[value.index()].name.get_or_insert_with(|| name.to_owned());
    }

    /// The operation that defines `value`, if it is visible and not a block's parameter.
    pub fn definition(&self, value: Value) -> Option<&Op> {
        let insts = self.nested.iter().rev().chain([&self.body]).flat_map(|b| b.insts.iter().rev());
        insts.into_iter().find(|inst| inst.results.contains(&value)).map(|inst| &inst.op)
    }

    /// The number in every element of `value`, if it is a constant integer, or `+ - * / %` of such.
    pub fn integer(&self, value: Value) -> Option<i64> {
        self.integers.get(value.index()).copied().flatten()
    }

    /// A mark for [`Builder::allow_since`].
    pub fn mark(&self) -> usize {
        self.values.len()
    }

    /// Adds flags to every operation since `mark`.
    pub fn allow_since(&mut self, mark: usize, flags: FastMath) {
        self.values.iter_mut().skip(mark).for_each(|info| info.allowed |= flags);
    }

    /// Adds a scalar constant: `value`, rounded to `element`.
    pub fn constant(&mut self, element: Element, value: f64) -> Value {
        self.append(Op::Constant(element, element.encode(value)), &[Type::new(element, SCALAR)])[0]
    }

    /// Adds an operation that has one result.
    pub fn value(&mut self, op: Op) -> Result<Value, Diagnostic> {
        self.push(op)?.pop().ok_or_else(|| Diagnostic::internal("an operation has no result"))
    }

    /// Adds any operation, and gives its results. The blocks of a loop or branch come from
    /// [`Builder::close_block`].
    pub fn push(&mut self, op: Op) -> Result<Vec<Value>, Diagnostic> {
        self.check_visible(&op.operands())?;
        let types = result_type(&op, &self.signature, &self.values);
        let types = types.map_err(|error| error.at(&self.location))?;
        Ok(self.append(op, &types))
    }

    /// Opens a block with parameters of these types. Operations go there until it is closed.
    pub fn open_block(&mut self, params: &[Type]) -> Vec<Value> {
        let params = self.define(params);
        self.nested.push(Block { params: params.clone(), ..Block::default() });
        params
    }

    /// Gives the innermost block a last parameter.
    pub fn add_param(&mut self, ty: Type) -> Value {
        let param = self.define(&[ty])[0];
        self.nested.last_mut().into_iter().for_each(|block| block.params.push(param));
        param
    }

    /// Closes the innermost block, even if `yields` are refused.
    pub fn close_block(&mut self, yields: Vec<Value>) -> Result<Block, Diagnostic> {
        let checked = self.check_visible(&yields);
        let block = self.nested.pop().ok_or_else(|| Diagnostic::internal("no block is open"))?;
        for value in block.params.iter().chain(block.insts.iter().flat_map(|inst| &inst.results)) {
            self.visible[value.index()] = false;
        }
        checked.map(|()| Block { yields, ..block })
    }

    /// Opens a block whose operations are only wanted for their types, and gives the mark for
    /// [`Builder::discard_trial`].
    pub fn open_trial(&mut self) -> usize {
        self.open_block(&[]);
        self.mark()
    }

    /// Forgets the innermost block, and every value defined since `mark`.
    pub fn discard_trial(&mut self, mark: usize) {
        self.nested.pop();
        self.values.truncate(mark);
        self.visible.truncate(mark);
        self.integers.truncate(mark);
    }

    /// The finished kernel.
    pub fn finish(self) -> Kernel {
        let Builder { mut signature, values, body, declared_at: location, .. } = self;
        signature.half_sums = values.iter().any(|info| info.allowed.has(FastMath::HALF_SUMS));
        Kernel { signature, values, body, location, tuning: <_>::default() }
    }

    fn check_visible(&self, values: &[Value]) -> Result<(), Diagnostic> {
        if values.iter().all(|value| self.visible.get(value.index()) == Some(&true)) {
            return Ok(());
        }
        Err(Diagnostic::new("a tile is used outside the loop or branch that made it")
            .with_help(
                "carry it out: assign it to an outer variable in a `for`, or make it the result of \
                 `repeat` or `branch`; a method call or a closure carries nothing",
            )
            .at(&self.location))
    }

    /// The instructions so far, which leave the kernel though their values stay visible.
    pub(crate) fn take_insts(&mut self) -> Vec<Inst> {
        std::mem::take(&mut self.body.insts)
    }

    pub(crate) fn define(&mut self, types: &[Type]) -> Vec<Value> {
        let first = self.values.len() as u32;
        let allowed = self.allowed;
        self.values.extend(types.iter().map(|&ty| ValueInfo { ty, name: None, allowed }));
        self.integers.resize(self.values.len(), None);
        self.visible.resize(self.values.len(), true);
        (first..self.values.len() as u32).map(Value).collect()
    }

    fn fold(&self, op: &Op, element: Element) -> Option<i64> {
        let number = match *op {
            _ if !element.is_integer() => return None,
            Op::Constant(_, bits) => element.decode(bits) as i64,
            Op::Broadcast(a, _) | Op::Convert(_, a) => self.integer(a)?,
            Op::Binary(Binary::Add, a, b) => self.integer(a)? + self.integer(b)?,
            Op::Binary(Binary::Sub, a, b) => self.integer(a)? - self.integer(b)?,
            Op::Binary(Binary::Mul, a, b) => self.integer(a)?.checked_mul(self.integer(b)?)?,
            Op::Binary(Binary::Div, a, b) => self.integer(a)?.checked_div(self.integer(b)?)?,
            Op::Binary(Binary::Rem, a, b) => self.integer(a)?.checked_rem(self.integer(b)?)?,
            _ => return None,
        };
        // One that wraps is left to run time.
        (element.decode(element.encode(number as f64)) == number as f64).then_some(number)
    }

    pub(crate) fn append(&mut self, op: Op, types: &[Type]) -> Vec<Value> {
        let results = self.define(types);
        if let ([result], [ty]) = (&results[..], types) {
            self.integers[result.index()] = self.fold(&op, ty.element);
        }
        let inst = Inst { results: results.clone(), op, location: self.location.clone() };
        self.nested.last_mut().unwrap_or(&mut self.body).insts.push(inst);
        results
    }
}
