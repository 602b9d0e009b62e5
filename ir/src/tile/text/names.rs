//! What each value is called in the text form. No two values that are defined there share a name.

use crate::Element;
use crate::tile::{Inst, Kernel, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Whether an operation prints where its result is used, and not on a line of its own.
pub fn is_inline(op: &Op) -> bool {
    matches!(op, Op::Constant(..) | Op::Argument(_))
}

/// A program's values, in the order in which its text first defines them.
#[derive(Default)]
pub struct Definitions {
    inline: FxHashMap<Value, String>,
    pub defined: Vec<Value>,
    seen: FxHashSet<Value>,
}

impl Definitions {
    pub fn value(&mut self, value: Value) {
        self.defined.extend(self.seen.insert(value).then_some(value));
    }

    /// Adds an instruction's results, and its blocks' parameters.
    pub fn inst(&mut self, kernel: &Kernel, inst: &Inst) {
        let inline = match inst.op {
            Op::Constant(element, bits) => constant(element, bits),
            Op::Argument(number) => {
                let scalar = kernel.signature.scalars.get(number as usize);
                format!("${}", scalar.map_or("?", |scalar| &scalar.name))
            }
            _ => {
                let params = inst.op.blocks().into_iter().flat_map(|block| &block.params);
                return inst.results.iter().chain(params).for_each(|&value| self.value(value));
            }
        };
        self.inline.extend(inst.results.iter().map(|&result| (result, inline.clone())));
    }
}

/// The text that stands for each value as an operand.
pub fn operand_texts(kernel: &Kernel, definitions: Definitions) -> FxHashMap<Value, String> {
    let Definitions { inline: mut texts, defined, .. } = definitions;
    let mut repeats = FxHashMap::default();
    for group in defined.split_inclusive(|&value| user_name(kernel, value).is_some()) {
        let (mut stem, mut unnamed) = ("%".to_owned(), group);
        if let [before @ .., last] = group
            && let Some(name) = user_name(kernel, *last)
        {
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            stem = match *repeats.entry(name.clone()).and_modify(|n| *n += 1).or_insert(1) {
                1 => format!("%{name}"),
                repeat => format!("%{name}~{repeat}"),
            };
            texts.insert(*last, stem.clone());
            unnamed = before;
        }
        texts.extend(unnamed.iter().zip(1..).map(|(&value, n)| (value, format!("{stem}.{n}"))));
    }
    texts
}

fn user_name(kernel: &Kernel, value: Value) -> Option<&str> {
    kernel.values.get(value.index())?.name.as_deref().filter(|name| !name.is_empty())
}

/// The user's name in what follows a `%`, if it holds one.
pub fn name_in(label: &str) -> Option<&str> {
    label.split('~').next().filter(|_| !label.contains('.'))
}

/// The shortest text that gives these bits back.
fn constant(element: Element, bits: u32) -> String {
    let value = element.decode(bits);
    match element {
        Element::Bool => (bits != 0).to_string(),
        Element::I32 => value.to_string(),
        Element::U8 | Element::U16 | Element::U32 | Element::I8 | Element::I64 => {
            format!("{element}({value})")
        }
        Element::E4M3 | Element::E5M2 | Element::F16 | Element::BF16 | Element::F32 => {
            let whole = Some(value).filter(|value| value.fract() == 0.0 && value.abs() < 1e8);
            let rounded = (0..9).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
            let mut candidates = whole.into_iter().chain(rounded);
            match candidates.find(|&number| !number.is_nan() && element.encode(number) == bits) {
                Some(number) => format!("{element}({number:?})"),
                None => format!("{element}({bits:#x})"),
            }
        }
    }
}
