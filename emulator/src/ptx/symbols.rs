//! Names in scope. A register gets its row when it is first used, so unused ones cost nothing.

use std::collections::HashMap;

use super::fail;
use super::registers::{Initial, LANES, Register};
use crate::Result;

/// A register or a constant, as an operand.
#[derive(Clone, Copy)]
pub struct Value {
    pub register: Register,
    /// The declared width. Constants, special registers and the sink `_` suit any.
    pub bits: Option<u32>,
    pub initial: Initial,
}

#[derive(Default)]
struct Scope<'a> {
    values: HashMap<&'a str, Value>,
    /// The count and the width of each `%name<count>`.
    ranges: HashMap<&'a str, (u32, u32)>,
}

pub struct Symbols<'a> {
    pub rows: Vec<Initial>,
    fixed: HashMap<Initial, Register>,
    /// The module's scope, then the open blocks'.
    scopes: Vec<Scope<'a>>,
}

impl<'a> Symbols<'a> {
    pub fn new() -> Self {
        let mut symbols =
            Symbols { rows: Vec::new(), fixed: HashMap::new(), scopes: vec![Scope::default()] };
        symbols.constant(0);
        symbols
    }

    pub fn open_block(&mut self) {
        self.scopes.push(Scope::default());
    }

    /// Returns whether a block is still open.
    pub fn close_block(&mut self) -> bool {
        self.scopes.pop();
        self.scopes.len() > 1
    }

    pub fn constant(&mut self, value: u64) -> Value {
        self.fixed(Initial::Constant(value))
    }

    /// A row of its own.
    pub fn fresh(&mut self, initial: Initial, bits: Option<u32>) -> Value {
        self.rows.push(initial);
        Value { register: self.rows.len() as Register - 1, bits, initial }
    }

    pub fn declare(&mut self, name: &'a str, value: Value) -> Result<()> {
        if self.innermost().values.insert(name, value).is_some() {
            fail!("`{name}` is declared twice");
        }
        Ok(())
    }

    pub fn declare_range(&mut self, prefix: &'a str, count: u32, bits: u32) {
        self.innermost().ranges.insert(prefix, (count, bits));
    }

    pub fn find(&mut self, name: &'a str) -> Result<Value> {
        for depth in (0..self.scopes.len()).rev() {
            if let Some(&value) = self.scopes[depth].values.get(name) {
                return Ok(value);
            }
            if let Some(bits) = self.scopes[depth].width_in_range(name) {
                let value = self.fresh(Initial::Poison, Some(bits));
                self.scopes[depth].values.insert(name, value);
                return Ok(value);
            }
        }
        match special(name) {
            Some(initial) => Ok(self.fixed(initial)),
            None if name == "_" => Ok(self.fresh(Initial::Poison, None)),
            None => fail!("`{name}` is not a register, a parameter, or shared or local memory"),
        }
    }

    fn fixed(&mut self, initial: Initial) -> Value {
        let register = *self.fixed.entry(initial).or_insert_with(|| {
            self.rows.push(initial);
            self.rows.len() as Register - 1
        });
        Value { register, bits: None, initial }
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the module's scope is never closed")
    }
}

impl Scope<'_> {
    fn width_in_range(&self, name: &str) -> Option<u32> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (stem..name.len()).find_map(|at| {
            let &(count, bits) = self.ranges.get(&name[..at])?;
            (name[at..].parse::<u32>().ok()? < count).then_some(bits)
        })
    }
}

fn special(name: &str) -> Option<Initial> {
    let (name, component) = name.split_once('.').unwrap_or((name, ""));
    let axis = ["x", "y", "z"].iter().position(|&axis| axis == component);
    Some(match (name, axis) {
        ("%tid", Some(axis)) => Initial::Thread { axis },
        ("%ntid", Some(axis)) => Initial::WorkgroupSize { axis },
        ("%ctaid", Some(axis)) => Initial::Workgroup { axis },
        ("%nctaid", Some(axis)) => Initial::GridSize { axis },
        ("%laneid", None) => Initial::Lane,
        ("%warpid", None) => Initial::Warp,
        ("%globaltimer", None) => Initial::Constant(0),
        ("WARP_SZ", None) => Initial::Constant(LANES as u64),
        _ => return None,
    })
}
