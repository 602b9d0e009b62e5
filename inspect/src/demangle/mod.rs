//! C++ names. Device code has the Itanium ABI's, even in a module for Windows.

mod cost;

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;

const LONGEST_SYMBOL_BYTES: usize = 8 << 10;
/// Back references let a short symbol stand for a name of any length.
const LONGEST_NAME_BYTES: usize = 32 << 10;

/// The name without its parameters, and the whole. A symbol that is not C++, or is past the
/// limits, has neither.
pub fn demangle(symbol: &str) -> Option<[String; 2]> {
    if symbol.len() > LONGEST_SYMBOL_BYTES || !cost::is_modest(symbol) {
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

#[cfg(test)]
mod tests {
    use super::demangle;
    use crate::Kernel;

    #[test]
    fn symbols_give_their_names_and_our_spellings() {
        for (symbol, name, ours) in [
            ("_Z16k_swin_1h_32_fp810SwinParams", "k_swin_1h_32_fp8", "k_swin_1h_32_fp8"),
            ("_Z10k_flag_setPjjS_", "k_flag_set", "k_flag_set"),
            (
                "_Z10k_swin_varILi256ELb0EEv9VarParams",
                "k_swin_var<256, false>",
                "k_swin_var_256_false",
            ),
            (
                "_ZN12_GLOBAL__N_11kILj8EEEvPDF16_",
                "(anonymous namespace)::k<(unsigned int)8>",
                "k_8",
            ),
            (
                "_ZN2nr1kIfEENSt9enable_ifIXsr3std7is_sameIT_fEE5valueEvE4typeEPS2_",
                "nr::k<float>",
                "k_float",
            ),
            ("_Z1kIZ4mainEUliE_EvT_", "k<main::{lambda(int)#1}>", "k_1"),
        ] {
            let [found, _] = demangle(symbol).expect(symbol);
            let kernel = Kernel::plain(found, Default::default(), Vec::new());
            assert_eq!([&kernel.name, &kernel.our_spelling()], [name, ours]);
        }
    }
}
