//! The launchers of the kernels in `build.rs`.
//!
//! This compiles, and each example after it differs in one place:
//!
//! ```
//! # use tilekiln_launcher_tests::evens_f32::*; use tilekiln_runtime::typed::*;
//! fn call<'a>(x: &'a mut Tensor<f32>, out: &'a mut Tensor<f32>) -> Arguments<'a> { Arguments { x, out } }
//! ```
//!
//! Another element type:
//!
//! ```compile_fail,E0308
//! # use tilekiln_launcher_tests::evens_f32::*; use tilekiln_runtime::typed::*;
//! fn call<'a>(x: &'a mut Tensor<f16>, out: &'a mut Tensor<f32>) -> Arguments<'a> { Arguments { x, out } }
//! ```
//!
//! An output that is only borrowed to be read:
//!
//! ```compile_fail,E0308
//! # use tilekiln_launcher_tests::evens_f32::*; use tilekiln_runtime::typed::*;
//! fn call<'a>(x: &'a mut Tensor<f32>, out: &'a Tensor<f32>) -> Arguments<'a> { Arguments { x, out } }
//! ```
//!
//! An output that is an input too:
//!
//! ```compile_fail,E0502
//! # use tilekiln_launcher_tests::evens_f32::*; use tilekiln_runtime::typed::*;
//! fn call<'a>(x: &'a mut Tensor<f32>, out: &'a mut Tensor<f32>) -> Arguments<'a> { Arguments { x, out: x } }
//! ```
//!
//! A missing argument:
//!
//! ```compile_fail,E0063
//! # use tilekiln_launcher_tests::evens_f32::*; use tilekiln_runtime::typed::*;
//! fn call<'a>(x: &'a mut Tensor<f32>, out: &'a mut Tensor<f32>) -> Arguments<'a> { Arguments { x } }
//! ```

#![forbid(unsafe_code)]

tilekiln_runtime::include_launchers!();
