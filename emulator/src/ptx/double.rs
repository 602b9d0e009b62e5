//! The little of f64 that hand-written kernels use: moves, sums, products, and conversions from and
//! to f32 (PTX ISA, "Floating-Point Instructions" and "cvt").

use super::decoder::Decoder;
use super::fail;
use super::instruction::Operation;
use super::real::{from_f32, to_f32};
use crate::{Class, Result};

pub fn decode(name: &str, decoder: &mut Decoder<'_>) -> Result<(Class, Operation)> {
    if name == "cvt" {
        return Ok((Class::Conversion, convert(decoder)?));
    }
    decoder.require(&["f64"])?;
    let function: fn(f64, f64) -> f64 = match name {
        "mov" => {
            decoder.signature(64, &[64])?;
            return Ok((Class::Vector, Operation::lanewise(|a, _, _| a)));
        }
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        _ => fail!("unknown instruction for f64"),
    };
    decoder.has("rn");
    decoder.signature(64, &[64, 64])?;
    let apply = move |a, b, _| function(f64::from_bits(a), f64::from_bits(b)).to_bits();
    Ok((Class::Vector, Operation::lanewise(apply)))
}

fn convert(decoder: &mut Decoder<'_>) -> Result<Operation> {
    match [(); 2].map(|()| decoder.choose(&["f32", "f64"])) {
        [Some("f64"), Some("f32")] => {
            decoder.signature(64, &[32])?;
            Ok(Operation::lanewise(|a, _, _| from_f32(a).to_bits()))
        }
        [Some("f32"), Some("f64")] => {
            decoder.require(&["rn"])?;
            decoder.signature(32, &[64])?;
            Ok(Operation::lanewise(|a, _, _| to_f32(f64::from_bits(a))))
        }
        _ => fail!("unknown conversion"),
    }
}
