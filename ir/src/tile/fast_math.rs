//! What a kernel lets `fast` do to an operation, beyond what it always may.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{BitOr, BitOrAssign};

/// A set of fast-math flags. Each is a permission, which a target need not use and `exact` ignores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FastMath(u8);

impl FastMath {
    /// Nothing more.
    pub const NONE: FastMath = FastMath(0);
    /// A quotient may be a product with the hardware's reciprocal, and a square root the hardware's.
    pub const APPROXIMATE_DIVISION: FastMath = FastMath(1);
    /// An f16 result may stay an f32 for some of its readers, a rounding before another may be left
    /// out, a multiply-add may round its product, and a zero may lose its sign.
    pub const DROPPED_ROUNDINGS: FastMath = FastMath(2);
    /// A sum of products may be rounded to f16 at any step, even toward zero, or at none.
    pub const HALF_SUMS: FastMath = FastMath(4);
    /// `Minimum` and `Maximum` may be `Min` and `Max`.
    pub const IGNORING_NAN: FastMath = FastMath(8);
    /// An f16 result that overflows may be the largest finite one, and an infinity that is
    /// requantised may give NaN.
    pub const SATURATION: FastMath = FastMath(16);

    /// Each flag, and its name in descriptors and in the text form.
    pub const NAMED: [(&str, FastMath); 5] = [
        ("approximate_division", FastMath::APPROXIMATE_DIVISION),
        ("dropped_roundings", FastMath::DROPPED_ROUNDINGS),
        ("half_sums", FastMath::HALF_SUMS),
        ("ignoring_nan", FastMath::IGNORING_NAN),
        ("saturation", FastMath::SATURATION),
    ];

    /// Whether it has any of these flags.
    pub fn has(self, flags: FastMath) -> bool {
        self.0 & flags.0 != 0
    }
}

impl BitOr for FastMath {
    type Output = FastMath;
    fn bitor(self, other: FastMath) -> FastMath {
        FastMath(self.0 | other.0)
    }
}

impl BitOrAssign for FastMath {
    fn bitor_assign(&mut self, other: FastMath) {
        *self = *self | other;
    }
}

impl fmt::Display for FastMath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held = FastMath::NAMED.iter().filter(|(_, flag)| self.has(*flag));
        f.write_str(&held.map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
    }
}
