//! The readers behind `tilekiln inspect`. Internal to tilekiln.
//!
//! The input may be anything. No number from a file decides an allocation before it has been
//! compared with the file's length or a limit, the work is linear in the input and in what it
//! decompresses to, and every name is made [`printable`] as it is read.

mod budget;
mod bundle;
mod bytes;
mod code_object;
pub mod compare;
mod compressed;
mod demangle;
mod elf;
mod error;
mod kernel;
pub mod manifest;
mod pe;
mod report;
pub mod scan;
mod spirv;
mod text;
pub mod weights;

pub use error::{Error, Result, printable};
pub use kernel::{Argument, Kernel, Resources};
pub use pe::data_resource;
pub use report::{Report, section};
