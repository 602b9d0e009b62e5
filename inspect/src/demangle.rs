//! C++ names. Device code has the Itanium ABI's, even in a module for Windows.

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;

const LONGEST_SYMBOL_BYTES: usize = 4096;
/// Back references let a short symbol stand for a name of any length.
const LONGEST_NAME_BYTES: usize = 16 << 10;

/// The name without its parameters, and the whole. A symbol that is not C++, or is past the
/// limits, has neither.
pub fn demangle(symbol: &str) -> Option<[String; 2]> {
    if !symbol.starts_with("_Z") || symbol.len() > LONGEST_SYMBOL_BYTES {
        return None;
    }
    let symbol = Symbol::new(symbol).ok()?;
    let write = |options| {
        let mut name = Bounded(String::new());
        symbol.structured_demangle(&mut name, &options).ok().map(|()| name.0)
    };
    let whole = DemangleOptions::new();
    Some([write(whole.no_params().no_return_type())?, write(whole)?])
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}
