//! The text form of the tile IR: `Display for Kernel`, and [`parse::parse`].
//!
//! ```text
//! kernel scale "Doubles a vector."
//!   scalar n: i32 minimum 0 maximum 1073741824
//!   tensor x: f16[n] writable
//!   grid (n + 63) / 64
//!   test (n = 100.0)
//! {
//!   %start.1: i32 = workgroup 0
//!   %start: i32 = mul %start.1, 64
//!   %y.1: f16[1x64] = load x[%start + column]
//!   %y: f16[1x64] = mul %y.1, f16(2.0)
//!   store x[%start + column] 1x64, %y
//! }
//! ```
//!
//! A small change to a kernel is a small change to its text, so values have no numbers. One that
//! the user named prints under that name, with `~2`, `~3` and so on if the name repeats. The
//! others are counted up to the next named value, and take its name: `%y.1`. Constants and scalar
//! arguments (`$n`) print where they are used. A constant is a bare number if it is an `i32`, and
//! `f32(0x7fc00001)` gives one by its bits. A reduction's `order(4 by 2 pairwise)` is a stage with
//! a count of 4 and a stride of 2; the default order is left out. A line `allow(half_sums)` gives
//! its fast-math flags to all operations below it, up to the next such line.
//!
//! Parsing the text of a valid kernel gives one with the same signature, meaning and text.
//! Line breaks count as spaces, and `//` starts a comment.

pub mod cursor;
pub mod names;
pub mod parse;
pub mod parse_signature;
pub mod print;
pub mod print_signature;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use std::fmt;

/// The word for a variant without fields: its name in snake case.
pub fn mnemonic(variant: impl fmt::Debug) -> String {
    let mut word = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_ascii_uppercase() && !word.is_empty() {
            word.push('_');
        }
        word.push(letter.to_ascii_lowercase());
    }
    word
}

/// The variant whose [`mnemonic`] is `word`.
pub fn variant<T: DeserializeOwned + fmt::Debug>(word: &str) -> Option<T> {
    let capitalised = |part: &str| Some(part.get(..1)?.to_ascii_uppercase() + &part[1..]);
    let name: String = word.split('_').map(capitalised).collect::<Option<_>>()?;
    T::deserialize(StrDeserializer::<Error>::new(&name)).ok().filter(|it| mnemonic(it) == word)
}

pub fn join(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
