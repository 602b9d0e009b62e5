//! The Rust types that stand for a tensor's elements.

use crate::Element;
use half::{bf16, f16};

mod sealed {
    pub trait Sealed: Sized {
        fn encode(values: &[Self]) -> Vec<u8>;
        fn decode(bytes: &[u8]) -> Vec<Self>;
    }
}

/// A type that a [`Tensor`](super::Tensor) can hold.
pub trait Value: sealed::Sealed + Copy + 'static {
    /// The kernel's name for it.
    const ELEMENT: Element;
}

/// An OCP FP8 E4M3 number, by its code. Its default is zero, and it compares by its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct E4M3(pub u8);

impl E4M3 {
    /// The nearest number, ties to even. It saturates at ±448, and keeps NaN.
    pub fn from_f32(value: f32) -> E4M3 {
        E4M3(Element::E4M3.encode(value.into()) as u8)
    }

    /// Its value, exactly.
    pub fn to_f32(self) -> f32 {
        Element::E4M3.decode(self.0.into()) as f32
    }

    fn to_le_bytes(self) -> [u8; 1] {
        [self.0]
    }

    fn from_le_bytes([code]: [u8; 1]) -> E4M3 {
        E4M3(code)
    }
}

macro_rules! values {
    ($($type:ty: $element:ident),*) => {$(
        impl sealed::Sealed for $type {
            fn encode(values: &[Self]) -> Vec<u8> {
                values.iter().flat_map(|value| value.to_le_bytes()).collect()
            }

            fn decode(bytes: &[u8]) -> Vec<Self> {
                bytes.as_chunks().0.iter().map(|&chunk| Self::from_le_bytes(chunk)).collect()
            }
        }

        impl Value for $type {
            const ELEMENT: Element = Element::$element;
        }
    )*};
}

values!(u8: U8, u16: U16, u32: U32, i32: I32, E4M3: E4M3, f16: F16, bf16: BF16, f32: F32);
