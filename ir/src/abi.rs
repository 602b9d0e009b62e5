//! How a host launches one compiled kernel. Manifests store these types, so a new field needs a
//! serde default.

use crate::Element;
use crate::storage::BlockLayout;
use serde::{Deserialize, Serialize};

/// What a host must know to launch a binary, beyond the kernel's signature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Abi {
    /// Lanes in a workgroup, all along x.
    pub workgroup_lanes: u32,
    /// The subgroup size that the code needs, if it needs one.
    pub subgroup_lanes: Option<u32>,
    /// Shared memory that the binary declares.
    pub shared_bytes: u32,
    /// The argument block's fields in order, each at its natural alignment, little-endian.
    pub arguments: Vec<Argument>,
    /// The size of the argument block, which ends with its last field.
    pub argument_bytes: u32,
    /// The parts of the packed weights. A weight may be there in several layouts, or in none.
    pub packed_weights: Vec<PackedWeight>,
    /// The size of the packed weights.
    pub packed_weight_bytes: u64,
}

/// One field of the argument block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Argument {
    /// What it holds.
    pub kind: ArgumentKind,
    /// Its place in the block.
    pub offset_bytes: u32,
}

/// What a field of the argument block holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ArgumentKind {
    /// The 64-bit address of the signature's tensor of this number.
    Tensor(u32),
    /// The 64-bit address of the packed weights.
    Weights,
    /// The 32 bits of the signature's scalar of this number.
    Scalar(u32),
    /// A 32-bit number that the kernel adds to its workgroup's coordinate on this axis. It is
    /// zero, unless the host cuts a grid that is too large for its device into several launches.
    FirstWorkgroup(u32),
}

impl ArgumentKind {
    /// The field's size, and its alignment.
    pub fn bytes(self) -> u32 {
        match self {
            ArgumentKind::Tensor(_) | ArgumentKind::Weights => 8,
            ArgumentKind::Scalar(_) | ArgumentKind::FirstWorkgroup(_) => 4,
        }
    }
}

/// One copy of a weight in the packed weights. Its matrices follow one another, each padded as
/// its layout says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PackedWeight {
    /// The number of the signature's weight.
    pub weight: u32,
    /// The type it is stored in: its own, or a wider floating-point one.
    pub element: Element,
    /// The order of a matrix's elements.
    pub layout: BlockLayout,
    /// The start of its first matrix.
    pub offset_bytes: u64,
}

impl Abi {
    /// Appends a field to the argument block.
    #[doc(hidden)]
    pub fn push_argument(&mut self, kind: ArgumentKind) {
        let offset_bytes = self.argument_bytes.next_multiple_of(kind.bytes());
        self.arguments.push(Argument { kind, offset_bytes });
        self.argument_bytes = offset_bytes + kind.bytes();
    }
}
