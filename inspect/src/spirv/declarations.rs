//! What a module says about its ids. Decorations come before types, and a type after its parts, so
//! one pass finds every size.

use super::Words;
use crate::Result;
use crate::budget::Budget;
use crate::error::refuse;
use spirv::{BuiltIn, Decoration, ExecutionMode, Op, StorageClass};
use std::collections::BTreeMap;

/// An id, or one member of a struct.
pub type Subject = (u32, Option<u32>);

#[derive(Default)]
pub struct Declarations<'a> {
    pub entry_points: Vec<Stated<'a>>,
    pub names: BTreeMap<Subject, String>,
    /// The first operand of each decoration, or zero.
    decorations: BTreeMap<(Subject, u32), u32>,
    pub types: BTreeMap<u32, Type<'a>>,
    /// The low word of each number, with the default of one that can be specialised.
    pub constants: BTreeMap<u32, u32>,
    /// The ids of the workgroup size that overrides every entry point's own.
    pub built_in_size: Option<Words<'a>>,
    /// By function, its workgroup size, and whether that is given by ids.
    pub sizes: BTreeMap<u32, (Words<'a>, bool)>,
    /// Of each variable outside functions, its storage class and the type of its contents.
    pub variables: BTreeMap<u32, (u32, u32)>,
    pub functions: BTreeMap<u32, Function>,
    called: BTreeMap<u32, ()>,
    /// The function that has not ended yet, and its offset.
    open: Option<(u32, usize, Function)>,
}

/// An entry point, as its instruction states it.
pub struct Stated<'a> {
    pub model: u32,
    pub function: u32,
    pub name: String,
    pub interface: Words<'a>,
}

#[derive(Default)]
pub struct Function {
    /// The type and the id of each.
    pub parameters: Vec<(u32, u32)>,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Type<'a> {
    /// For a number or a vector, as in `f16x4`.
    pub name: Option<String>,
    /// Without the padding that a driver may add where the module states no layout.
    pub bytes: Option<u32>,
    pub members: Option<Words<'a>>,
    /// For a pointer, its storage class and the type that it points at.
    pub pointee: Option<(u32, u32)>,
}

impl<'a> Declarations<'a> {
    pub fn decoration(&self, subject: Subject, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&(subject, decoration as u32)).copied()
    }

    pub fn bytes(&self, of_type: u32) -> Option<u32> {
        self.types.get(&of_type)?.bytes
    }

    pub fn take(
        &mut self,
        op: Op,
        operands: Words<'a>,
        offset: usize,
        budget: &mut Budget,
    ) -> Result<()> {
        let word = |index| operands.get(index);
        match op {
            Op::EntryPoint => {
                let (name, interface) = operands.from(2).string(budget)?;
                let stated = Stated { model: word(0)?, function: word(1)?, name, interface };
                budget.push(&mut self.entry_points, stated)
            }
            Op::ExecutionMode | Op::ExecutionModeId => {
                let by_ids = match ExecutionMode::from_u32(word(1)?) {
                    Some(ExecutionMode::LocalSize) => false,
                    Some(ExecutionMode::LocalSizeId) => true,
                    _ => return Ok(()),
                };
                keep(&mut self.sizes, word(0)?, (operands.from(2), by_ids), budget)
            }
            Op::Name | Op::MemberName => {
                let (subject, rest) = subject(operands, op == Op::MemberName)?;
                keep(&mut self.names, subject, rest.string(budget)?.0, budget)
            }
            Op::Decorate | Op::MemberDecorate => {
                let (subject, rest) = subject(operands, op == Op::MemberDecorate)?;
                let value = rest.iter().nth(1).unwrap_or(0);
                keep(&mut self.decorations, (subject, rest.get(0)?), value, budget)
            }
            Op::Constant | Op::SpecConstant => {
                keep(&mut self.constants, word(1)?, word(2)?, budget)
            }
            Op::ConstantComposite | Op::SpecConstantComposite => {
                let built_in = self.decoration((word(1)?, None), Decoration::BuiltIn);
                if built_in == Some(BuiltIn::WorkgroupSize as u32) {
                    self.built_in_size = Some(operands.from(2));
                }
                Ok(())
            }
            Op::Variable if self.open.is_none() => {
                let pointee = self.types.get(&word(0)?).and_then(|pointer| pointer.pointee);
                let contents = pointee.map_or(0, |(_, contents)| contents);
                keep(&mut self.variables, word(1)?, (word(2)?, contents), budget)
            }
            Op::Function if self.open.is_some() => refuse!("starts a function inside another"),
            Op::Function => {
                self.open = Some((word(1)?, offset, Function::default()));
                Ok(())
            }
            Op::FunctionParameter => match &mut self.open {
                Some((.., open)) => budget.push(&mut open.parameters, (word(0)?, word(1)?)),
                None => refuse!("is a parameter outside any function"),
            },
            Op::FunctionEnd => {
                let Some((id, start, open)) = self.open.take() else { refuse!("ends no function") };
                keep(
                    &mut self.functions,
                    id,
                    Function { bytes: offset + 4 - start, ..open },
                    budget,
                )
            }
            Op::FunctionCall => keep(&mut self.called, word(2)?, (), budget),
            _ => match self.type_of(op, operands)? {
                Some(declared) => keep(&mut self.types, word(0)?, declared, budget),
                None => Ok(()),
            },
        }
    }

    /// A module states no length, so only what it leaves undefined shows that it is cut short.
    pub fn check_whole(&self, is_library: bool) -> Result<()> {
        if self.open.is_some() {
            refuse!("is cut short: its last function has no end");
        }
        let entered = self.entry_points.iter().map(|stated| &stated.function);
        if let Some(id) =
            entered.chain(self.called.keys()).find(|id| !self.functions.contains_key(id))
        {
            refuse!("is cut short or damaged: function %{id} is missing");
        }
        if self.entry_points.is_empty() && !is_library {
            refuse!("is cut short or damaged: it has no entry point");
        }
        Ok(())
    }

    fn type_of(&self, op: Op, operands: Words<'a>) -> Result<Option<Type<'a>>> {
        let word = |index| operands.get(index);
        let sized = |bytes| Type { bytes, ..Type::default() };
        let number =
            |letter, bits| Type { name: Some(format!("{letter}{bits}")), ..sized(Some(bits / 8)) };
        Ok(Some(match op {
            Op::TypeBool => Type { name: Some("bool".into()), ..sized(Some(4)) },
            Op::TypeInt => number(if word(2)? == 0 { "u" } else { "i" }, word(1)?),
            // A third operand names another encoding than IEEE 754's.
            Op::TypeFloat if word(2).is_ok() => sized(Some(word(1)? / 8)),
            Op::TypeFloat => number("f", word(1)?),
            Op::TypeVector | Op::TypeMatrix => {
                let (element, count) = (self.types.get(&word(1)?), word(2)?);
                let name = element.and_then(|element| element.name.as_ref());
                let name = name.filter(|name| name.matches('x').count() < 2);
                Type {
                    name: name.map(|name| format!("{name}x{count}")),
                    ..sized(element.and_then(|element| element.bytes?.checked_mul(count)))
                }
            }
            Op::TypeArray => {
                let stride = self.decoration((word(0)?, None), Decoration::ArrayStride);
                let stride = stride.or(self.bytes(word(1)?));
                sized(self.constants.get(&word(2)?).and_then(|count| count.checked_mul(stride?)))
            }
            Op::TypeStruct => {
                let (id, members) = (word(0)?, operands.from(1));
                let bytes = members.iter().zip(0..).try_fold(0, |end: u32, (member, number)| {
                    let offset = self.decoration((id, Some(number)), Decoration::Offset);
                    Some(offset.unwrap_or(end).checked_add(self.bytes(member)?)?.max(end))
                });
                Type { members: Some(members), ..sized(bytes) }
            }
            Op::TypePointer | Op::TypeForwardPointer => {
                let class = word(1)?;
                let is_address = class == StorageClass::PhysicalStorageBuffer as u32;
                let pointee = Some((class, word(2).unwrap_or(0)));
                Type { name: Some("pointer".into()), pointee, ..sized(is_address.then_some(8)) }
            }
            _ => return Ok(None),
        }))
    }
}

/// What a name or a decoration is about, and the operands after that.
fn subject(operands: Words<'_>, is_member: bool) -> Result<(Subject, Words<'_>)> {
    let member = is_member.then(|| operands.get(1)).transpose()?;
    Ok(((operands.get(0)?, member), operands.from(1 + usize::from(is_member))))
}

fn keep<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: V, budget: &mut Budget) -> Result<()> {
    // A tree's nodes are at least half full.
    budget.pay(2 * size_of::<(K, V)>())?;
    map.insert(key, value);
    Ok(())
}
