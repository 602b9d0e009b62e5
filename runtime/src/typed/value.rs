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

macro_rules! fp8 {
    ($name:ident, $range:literal) => {
        #[doc = concat!("An OCP FP8 ", stringify!($name), " number, by its code.")]
        /// Its default is zero, and it compares by its code.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub u8);

        impl $name {
            /// The nearest number, ties to even. It keeps NaN, and
            #[doc = $range]
            pub fn from_f32(value: f32) -> $name {
                $name(Element::$name.encode(value.into()) as u8)
            }

            /// Its value, exactly.
            pub fn to_f32(self) -> f32 {
                Element::$name.decode(self.0.into()) as f32
            }

            fn to_le_bytes(self) -> [u8; 1] {
                [self.0]
            }

            fn from_le_bytes([code]: [u8; 1]) -> $name {
                $name(code)
            }
        }
    };
}

fp8!(E4M3, "saturates at ±448.");
fp8!(E5M2, "overflows to infinity.");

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

values!(u8: U8, u16: U16, u32: U32, i8: I8, i32: I32, i64: I64);
values!(E4M3: E4M3, E5M2: E5M2, f16: F16, bf16: BF16, f32: F32);
