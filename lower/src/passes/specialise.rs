//! Makes a constant of each scalar whose limits allow one value, and of what follows from those.

use rustc_hash::FxHashMap;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::placed::Kernel;
use tilekiln_ir::signature::{LARGEST_EXTENT, Scalar, Signature};
use tilekiln_ir::tile::{self, Binary, Block, Compare, Op, Value};
use tilekiln_ir::{Diagnostic, Element};

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    specialise(&mut kernel.tile);
    Ok(())
}

/// Folds the constants of a specialised kernel. What is left of it keeps its values' numbers.
pub fn specialise(kernel: &mut tile::Kernel) {
    if !kernel.signature.is_specialised() {
        return;
    }
    let Signature { scalars, tensors, grid, .. } = &mut kernel.signature;
    let value = |name: &str| scalars.iter().find(|it| it.name == name)?.only_value();
    let extents = tensors.iter_mut().flat_map(|tensor| &mut tensor.extents);
    for formula in extents.chain(grid) {
        if let Some(number) =
            formula.evaluate(&value).filter(|it| (0..=LARGEST_EXTENT).contains(it))
        {
            *formula = Expr::Constant(number);
        }
    }
    let (known, aliases) = Default::default();
    Folder { scalars, known, aliases }.block(&mut kernel.body);
}

struct Folder<'a> {
    scalars: &'a [Scalar],
    /// The scalars that are a known `i32` or truth value.
    known: FxHashMap<Value, (Element, i32)>,
    /// What stands for the results of a branch that is gone.
    aliases: FxHashMap<Value, Value>,
}

impl Folder<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut inst in std::mem::take(&mut block.insts) {
            self.rename(inst.op.operands_mut());
            match &mut inst.op {
                Op::If { condition, then, otherwise } => {
                    if let Some(&(_, truth)) = self.known.get(condition) {
                        let taken = if truth == 1 { then } else { otherwise };
                        self.block(taken);
                        self.aliases.extend(inst.results.into_iter().zip(taken.yields.drain(..)));
                        block.insts.append(&mut taken.insts);
                        continue;
                    }
                    [then, otherwise].into_iter().for_each(|side| self.block(side));
                }
                Op::For { body, .. } => self.block(body),
                op => {
                    if let Some((element, number)) = self.fold(op) {
                        self.known.insert(inst.results[0], (element, number));
                        *op = Op::Constant(element, number as u32);
                    }
                }
            }
            block.insts.push(inst);
        }
        self.rename(&mut block.yields);
    }

    fn rename<'a>(&self, values: impl IntoIterator<Item = &'a mut Value>) {
        values.into_iter().for_each(|it| *it = self.aliases.get(it).copied().unwrap_or(*it));
    }

    /// What overflows or divides by zero is left to run time.
    fn fold(&self, op: &Op) -> Option<(Element, i32)> {
        let integer = |it| self.known.get(it).filter(|it| it.0 == Element::I32).map(|it| it.1);
        let number = match op {
            &Op::Constant(element @ (Element::I32 | Element::Bool), bits) => {
                return Some((element, bits as i32));
            }
            &Op::Argument(number) => self.scalars[number as usize].only_value()?,
            Op::Binary(Binary::Add, a, b) => integer(a)?.checked_add(integer(b)?)?,
            Op::Binary(Binary::Sub, a, b) => integer(a)?.checked_sub(integer(b)?)?,
            Op::Binary(Binary::Mul, a, b) => integer(a)?.checked_mul(integer(b)?)?,
            Op::Binary(Binary::Div, a, b) => integer(a)?.checked_div(integer(b)?)?,
            Op::Binary(Binary::Rem, a, b) => integer(a)?.checked_rem(integer(b)?)?,
            Op::Binary(Binary::Min, a, b) => integer(a)?.min(integer(b)?),
            Op::Binary(Binary::Max, a, b) => integer(a)?.max(integer(b)?),
            Op::Compare(relation, a, b) => {
                let order = integer(a)?.cmp(&integer(b)?);
                let holds = match relation {
                    Compare::Equal => order.is_eq(),
                    Compare::NotEqual => order.is_ne(),
                    Compare::Less => order.is_lt(),
                    Compare::LessEqual => order.is_le(),
                };
                return Some((Element::Bool, holds.into()));
            }
            _ => return None,
        };
        Some((Element::I32, number))
    }
}
