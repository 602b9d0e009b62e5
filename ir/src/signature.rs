//! What a kernel takes and gives, whatever the target. Manifests store these types, so a new
//! field needs a serde default.

use crate::Element;
use crate::expr::Expr;
use crate::storage::{BlockLayout, Storage};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a kernel addresses with 32-bit offsets is smaller: its packed weights, and a tensor that is not large.
pub const TENSOR_BYTES_LIMIT: u64 = 1 << 31;

/// A large tensor is smaller than this.
pub const LARGE_TENSOR_BYTES_LIMIT: u64 = 1 << 40;

/// The largest extent of one axis of a tensor, which leaves indices room to pass the edge.
pub const LARGEST_EXTENT: i32 = 1 << 30;

/// The name of a weight image in a checkpoint.
pub const IMAGE_KEY: &str = "weights";

/// Compiled code assumes that every buffer starts at a multiple of this many bytes.
pub const BUFFER_ALIGNMENT: u32 = 16;

/// A kernel's name, arguments and grid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signature {
    /// The kernel's name, which is also its entry point: ASCII letters, digits and `_`.
    pub name: String,
    /// One line on what it computes.
    pub summary: String,
    /// Numbers given at launch.
    pub scalars: Vec<Scalar>,
    /// Buffers given at launch. One that is written overlaps no other.
    pub tensors: Vec<Tensor>,
    /// Constant tensors, which are packed for a target once, before any launch.
    pub weights: Vec<Weight>,
    /// The size of the one image that holds all weights, if they can be given so.
    pub weight_image_bytes: Option<u64>,
    /// Workgroups along up to three axes. An axis that is left out has one.
    pub grid: Vec<Expr>,
    /// Scalar values to verify the kernel with, by name. The first is also the default.
    #[serde(deserialize_with = "cases")]
    pub test_cases: Vec<BTreeMap<String, f64>>,
    /// Scalar values to time the kernel with.
    #[serde(default, deserialize_with = "optional_case")]
    pub bench_case: Option<BTreeMap<String, f64>>,
    /// Whether the kernel lets `fast` keep any sums of products in f16. Its operations say which.
    #[serde(default)]
    pub half_sums: bool,
}

/// JSON writes NaN as `null`.
#[derive(Deserialize)]
struct StoredCase(BTreeMap<String, Option<f64>>);

impl StoredCase {
    fn values(self) -> BTreeMap<String, f64> {
        self.0.into_iter().map(|(name, value)| (name, value.unwrap_or(f64::NAN))).collect()
    }
}

fn cases<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Vec<BTreeMap<String, f64>>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(StoredCase::values).collect())
}

fn optional_case<'a, D: serde::Deserializer<'a>>(
    from: D,
) -> Result<Option<BTreeMap<String, f64>>, D::Error> {
    Ok(Option::deserialize(from)?.map(StoredCase::values))
}

impl Signature {
    /// Each weight's name in a checkpoint, and then that of their image, all after `prefix`.
    pub fn weight_names(&self, prefix: &str) -> Vec<String> {
        let keys = self.weights.iter().map(Weight::key).chain([IMAGE_KEY]);
        keys.map(|key| format!("{prefix}{key}")).collect()
    }

    /// As `==`, but a NaN in a case equals itself.
    pub fn is_same(&self, other: &Signature) -> bool {
        self == other || format!("{self:?}") == format!("{other:?}")
    }
}

/// A number given at launch. Compiled code relies on its limits, so a host must check them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scalar {
    /// Its name.
    pub name: String,
    /// `I32`, `U32` or `F32`.
    pub element: Element,
    /// The least value of an `I32`.
    pub minimum: i32,
    /// The greatest value of an `I32`.
    pub maximum: i32,
    /// An `I32` is a multiple of this.
    pub multiple_of: u32,
    /// Scalars of one group are stored in one array file of that name, in their order.
    pub group: Option<String>,
}

impl Scalar {
    /// A scalar with no limits.
    pub fn new(name: impl Into<String>, element: Element) -> Self {
        let (minimum, maximum) = (i32::MIN, i32::MAX);
        Scalar { name: name.into(), element, minimum, maximum, multiple_of: 1, group: None }
    }

    /// A scalar that is the extent of a tensor's axis.
    pub fn extent(name: impl Into<String>) -> Self {
        Scalar { minimum: 0, maximum: LARGEST_EXTENT, ..Scalar::new(name, Element::I32) }
    }
}

/// A buffer given at launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tensor {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Its extents, outermost first; at least one. Each is from 0 to [`LARGEST_EXTENT`].
    pub extents: Vec<Expr>,
    /// The order of its elements.
    pub storage: Storage,
    /// Whether the kernel may write it.
    pub writable: bool,
    /// Its synthetic values, where the kernel reads it.
    pub synthetic: Synthetic,
    /// How far an output may be from the interpreter's, on a device that rounds its own way.
    pub tolerance: Option<Tolerance>,
    /// For integers: the least and the greatest synthetic value, in place of `synthetic`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub synthetic_range: Option<[Expr; 2]>,
    /// What `verify` accepts of an output, and would otherwise report as a mistake.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intended: Vec<Intent>,
    /// Whether it may have [`TENSOR_BYTES_LIMIT`] and more. The kernel then has 64-bit offsets for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub large: bool,
}

impl Tensor {
    /// A read-only, row-major tensor.
    pub fn new(name: impl Into<String>, element: Element, extents: Vec<Expr>) -> Self {
        Tensor {
            name: name.into(),
            element,
            extents,
            storage: Storage::RowMajor,
            writable: false,
            synthetic: Synthetic::default(),
            tolerance: None,
            synthetic_range: None,
            intended: Vec::new(),
            large: false,
        }
    }
}

/// Something that is usually a mistake, and that a kernel may declare of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Intent {
    /// The order of workgroups may decide its values.
    Race,
    /// Some of its elements may keep what they held before the launch.
    Unwritten,
    /// The test data may leave it all NaN, or never run a loop that it depends on.
    Vacuous,
}

impl Intent {
    /// Every intent.
    pub const ALL: &[Intent] = &[Intent::Race, Intent::Unwritten, Intent::Vacuous];

    /// Its name in kernels, descriptors, manifests and messages.
    pub fn name(self) -> &'static str {
        match self {
            Intent::Race => "race",
            Intent::Unwritten => "unwritten",
            Intent::Vacuous => "vacuous",
        }
    }
}

/// A constant tensor: one matrix, or several along leading axes. A vector is a matrix of one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Weight {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Its extents, outermost first; at least one, and none is zero.
    pub shape: Vec<u32>,
    /// Where it lies in the weight image, if there is one.
    pub image: Option<ImagePlace>,
    /// Its synthetic values.
    pub synthetic: Synthetic,
    /// For integers: the least and the greatest synthetic value, in place of `synthetic`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub synthetic_range: Option<[Expr; 2]>,
    /// Its name in a checkpoint, if that is not `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether a checkpoint's floats may be rounded to its type.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub narrow: bool,
}

impl Weight {
    /// Its name in a checkpoint, after any prefix.
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.name)
    }

    /// A weight that is given as a row-major tensor.
    pub fn new(name: impl Into<String>, element: Element, shape: Vec<u32>) -> Self {
        let (image, synthetic, synthetic_range, key, narrow) = Default::default();
        Weight { name: name.into(), element, shape, image, synthetic, synthetic_range, key, narrow }
    }

    /// The rows and columns of each of its matrices.
    pub fn matrix_shape(&self) -> [u32; 2] {
        let mut extents = self.shape.iter().rev().copied();
        let columns = extents.next().unwrap_or(1);
        [extents.next().unwrap_or(1), columns]
    }

    /// How many matrices it holds.
    pub fn matrices(&self) -> u64 {
        self.shape.iter().rev().skip(2).map(|&extent| u64::from(extent)).product()
    }
}

/// Where a weight lies in a weight image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImagePlace {
    /// The start of each of its matrices.
    pub offsets_bytes: Vec<u64>,
    /// The order of a matrix's elements.
    pub layout: BlockLayout,
}

impl ImagePlace {
    /// A place with these fields.
    pub fn new(offsets_bytes: Vec<u64>, layout: BlockLayout) -> Self {
        ImagePlace { offsets_bytes, layout }
    }
}

/// The seeded values that stand in for real data: bell-shaped, within `mean ± 2 × amplitude`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Synthetic {
    /// The centre.
    pub mean: f64,
    /// Half the greatest distance from the centre.
    pub amplitude: f64,
    /// The share of elements that are NaN.
    pub nan_share: f64,
}

impl Default for Synthetic {
    fn default() -> Self {
        Synthetic { mean: 0.0, amplitude: 1.0, nan_share: 0.0 }
    }
}

/// Limits on an output's error, as fractions of the reference's root mean square.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tolerance {
    /// The limit on the error's root mean square.
    pub rms: f64,
    /// The limit on the largest error.
    pub max: f64,
}

impl Tolerance {
    /// Limits with these fields.
    pub fn new(rms: f64, max: f64) -> Self {
        Tolerance { rms, max }
    }
}
