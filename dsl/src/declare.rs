//! Declares a kernel's arguments and cases, for both front ends, and checks each where it stands.

use crate::context::{self, attempt, emit, refuse, update};
use crate::element::known;
use crate::{Element, I32, Operand, Tensor, Tile, Weights, scalar, suggest};
use std::collections::BTreeMap;
use std::ops::RangeBounds;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{self, Intent, Scalar, Signature, Synthetic, Tolerance};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::tile::{Binary, Builder, Op, Value};
use tilekiln_ir::tile::{check_case, check_identifier, check_scalar, check_tensor, check_weight};
use tilekiln_ir::{self as ir, Diagnostic};

const MOST_FORMULA_TERMS: u32 = 100;
/// The most that a tensor takes in a test case that the user did not choose.
const DEFAULT_CASE_BYTES: u64 = 1 << 18;

fn mismatch<T>(found: String, allowed: impl Into<String>) -> Result<T, Diagnostic> {
    Err(Diagnostic::new(found).with_help(allowed))
}

/// The formula that a host evaluates for an extent. It leaves no operation in the kernel.
#[track_caller]
pub fn formula<T: Operand<I32>>(extent: impl FnOnce() -> T) -> Option<Expr> {
    let place = context::here();
    context::trial(|| context::at(&place, || trace(scalar(extent()))))
}

/// The formula by which `tile` follows from the scalar arguments.
#[track_caller]
pub(crate) fn trace(tile: Tile<I32>) -> Option<Expr> {
    let value = tile.value?;
    let mut terms_left = MOST_FORMULA_TERMS;
    attempt(|builder| match follow(builder, value, &mut terms_left) {
        Some(formula) => Ok(formula),
        None => mismatch(
            "this extent cannot be worked out before the launch".to_owned(),
            "use a short formula of i32 scalar arguments and whole numbers, with + - * and /",
        ),
    })
}

fn follow(builder: &Builder, value: Value, terms_left: &mut u32) -> Option<Expr> {
    *terms_left = terms_left.checked_sub(1)?;
    if builder.ty(value).element != ir::Element::I32 {
        return None;
    }
    Some(match *builder.definition(value)? {
        Op::Constant(_, bits) => Expr::Constant(bits as i32),
        Op::Argument(number) => {
            Expr::Scalar(builder.signature.scalars.get(number as usize)?.name.clone())
        }
        Op::Binary(function, a, b) => {
            let pair = Box::new([follow(builder, a, terms_left)?, follow(builder, b, terms_left)?]);
            match function {
                Binary::Add => Expr::Add(pair),
                Binary::Sub => Expr::Sub(pair),
                Binary::Mul => Expr::Mul(pair),
                Binary::Div => Expr::Div(pair),
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// An argument, with what its attributes or keys have said so far.
#[derive(Debug)]
pub struct Declaration {
    /// Its name, and its limits if it is a scalar.
    scalar: Scalar,
    extents: Option<Vec<Expr>>,
    storage: Storage,
    strides: Option<Vec<Expr>>,
    offset: Option<Expr>,
    large: bool,
    synthetic: Synthetic,
    synthetic_range: Option<[Expr; 2]>,
    tolerance: Option<Tolerance>,
    intended: Vec<Intent>,
    key: Option<String>,
    narrow: bool,
}

/// Each method that takes `self` and gives `Self` is the attribute of its name.
#[allow(missing_docs)]
impl Declaration {
    pub fn new(name: &str) -> Self {
        let (storage, synthetic, synthetic_range, tolerance, intended) = Default::default();
        let (strides, offset, large, key, narrow) = Default::default();
        let (scalar, extents) = (Scalar::new(name, ir::Element::I32), Some(vec![]));
        Declaration {
            scalar,
            extents,
            storage,
            strides,
            offset,
            large,
            synthetic,
            synthetic_range,
            tolerance,
            intended,
            key,
            narrow,
        }
    }

    /// A scalar that is the extent of an axis.
    pub fn extent(name: &str) -> Self {
        Declaration { scalar: Scalar::extent(name), ..Declaration::new(name) }
    }

    pub fn shape(self, extents: Vec<Option<Expr>>) -> Self {
        Declaration { extents: extents.into_iter().collect(), ..self }
    }

    pub fn limits(mut self, range: impl RangeBounds<i32>) -> Self {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        if range.start_bound() != Unbounded {
            self.scalar.minimum = crate::tile::bounded(&range, 0).start;
        }
        self.scalar.maximum = match range.end_bound() {
            Included(&end) => end,
            Excluded(&end) => end.saturating_sub(1),
            Unbounded => self.scalar.maximum,
        };
        self
    }

    pub fn multiple_of(mut self, factor: i32) -> Self {
        self.scalar.multiple_of = factor.max(0) as u32;
        self
    }

    pub fn group(mut self, name: &str) -> Self {
        self.scalar.group = Some(name.to_owned());
        self
    }

    pub fn planes(self, slot_bits: &[i32]) -> Self {
        let slot_bits = slot_bits.iter().map(|&bit| u8::try_from(bit).unwrap_or(u8::MAX)).collect();
        Declaration { storage: Storage::Planes { slot_bits }, ..self }
    }

    pub fn strides(self, strides: Vec<Option<Expr>>) -> Self {
        Declaration { strides: strides.into_iter().collect(), ..self }
    }

    pub fn offset(self, offset: Option<Expr>) -> Self {
        Declaration { offset, ..self }
    }

    pub fn large(self) -> Self {
        Declaration { large: true, ..self }
    }

    pub fn key(self, key: &str) -> Self {
        Declaration { key: Some(key.to_owned()), ..self }
    }

    pub fn narrow(self) -> Self {
        Declaration { narrow: true, ..self }
    }

    pub fn mean(mut self, mean: impl Into<f64>) -> Self {
        self.synthetic.mean = mean.into();
        self
    }

    pub fn amplitude(mut self, amplitude: impl Into<f64>) -> Self {
        self.synthetic.amplitude = amplitude.into();
        self
    }

    pub fn nan_share(mut self, share: impl Into<f64>) -> Self {
        self.synthetic.nan_share = share.into();
        self
    }

    /// The keys `minimum` and `maximum` of `synthetic`.
    pub fn synthetic_range(self, minimum: Option<Expr>, maximum: Option<Expr>) -> Self {
        Declaration { synthetic_range: minimum.zip(maximum).map(Into::into), ..self }
    }

    /// One word of `intended`. Both front ends have checked it.
    pub fn intended(mut self, word: &str) -> Self {
        self.intended.extend(Intent::ALL.iter().find(|intent| intent.name() == word));
        self
    }

    pub fn tolerance(self, rms: impl Into<f64>, max: impl Into<f64>) -> Self {
        Declaration { tolerance: Some(Tolerance::new(finite(rms), finite(max))), ..self }
    }

    #[track_caller]
    pub fn scalar<E: Element>(self) -> Tile<E> {
        Tile::new(self.add_scalar(known::<E>()))
    }

    #[track_caller]
    pub fn tensor<E: Element>(self, writable: bool) -> Tensor<E> {
        Tensor::new(self.add_tensor(known::<E>(), writable))
    }

    #[track_caller]
    pub fn weights<E: Element>(self) -> Weights<E> {
        Weights::new(self.add_weights(known::<E>()))
    }
}

impl Declaration {
    #[track_caller]
    pub(crate) fn add_scalar(self, element: Option<ir::Element>) -> Option<Value> {
        let mut scalar = self.scalar;
        scalar.element = element?;
        let name = scalar.name.clone();
        let number = attempt(|builder| {
            scalar.group.iter().try_for_each(|group| check_identifier(group))?;
            check_scalar(&scalar)?;
            Ok(append(&mut builder.signature.scalars, scalar))
        })?;
        Tile::<I32>::new(emit(Op::Argument(number))).named(&name).value
    }

    #[track_caller]
    pub(crate) fn add_tensor(self, element: Option<ir::Element>, writable: bool) -> Option<u32> {
        let mut tensor = signature::Tensor::new(self.scalar.name, element?, self.extents?);
        (tensor.storage, tensor.writable) = (self.storage, writable);
        (tensor.synthetic, tensor.tolerance) = (self.synthetic, self.tolerance);
        (tensor.synthetic_range, tensor.intended) = (self.synthetic_range, self.intended);
        let name = &tensor.name;
        match (self.strides, self.offset, &tensor.storage) {
            (None, None, _) => {}
            (Some(strides), offset, Storage::RowMajor) => {
                tensor.storage =
                    Storage::Strided { strides, offset: offset.unwrap_or(Expr::Constant(0)) }
            }
            // The formula of a stride was refused.
            _ if context::has_failed() => return None,
            (None, ..) => {
                return refuse(
                    format!("`{name}` has an offset, but no strides"),
                    "give it `strides` too",
                );
            }
            _ => return refuse(format!("`{name}` has both planes and strides"), "remove one"),
        }
        // A constant shape says for itself whether it is large.
        let mut extents =
            tensor.extents.iter().map(|extent| u64::try_from(extent.as_constant()?).ok());
        let bytes = extents.try_fold(tensor.element.bytes().into(), |bytes: u64, n| {
            Some(bytes.saturating_mul(n?))
        });
        tensor.large = self.large || bytes >= Some(signature::TENSOR_BYTES_LIMIT);
        attempt(|builder| {
            check_tensor(&builder.signature, &tensor)?;
            Ok(append(&mut builder.signature.tensors, tensor))
        })
    }

    #[track_caller]
    pub(crate) fn add_weights(self, element: Option<ir::Element>) -> Option<u32> {
        let mut weight = signature::Weight::new(self.scalar.name, element?, vec![]);
        (weight.synthetic, weight.synthetic_range) = (self.synthetic, self.synthetic_range);
        (weight.key, weight.narrow) = (self.key, self.narrow);
        for extent in self.extents? {
            let Some(constant @ 1..) = extent.as_constant() else {
                let found = format!("the weight `{}` has the extent `{extent}`", weight.name);
                return refuse(found, "weights need constant extents above 0; a tensor does not");
            };
            weight.shape.push(constant as u32);
        }
        attempt(|builder| {
            check_weight(&weight)?;
            Ok(append(&mut builder.signature.weights, weight))
        })
    }
}

/// A manifest is JSON, which has no infinity. The largest f64 serves as well, and is one as an f32.
pub(crate) fn finite(number: impl Into<f64>) -> f64 {
    number.into().clamp(f64::MIN, f64::MAX)
}

fn append<T>(items: &mut Vec<T>, item: T) -> u32 {
    items.push(item);
    items.len() as u32 - 1
}

/// Adds scalar values to verify the kernel with.
#[track_caller]
pub fn test_case(values: &[(&str, f64)]) {
    let case = checked_case(values);
    update(|context| context.builder.signature.test_cases.extend(case));
}

/// Sets the scalar values to time the kernel with.
#[track_caller]
pub fn bench_case(values: &[(&str, f64)]) {
    let case = checked_case(values);
    update(|context| context.builder.signature.bench_case = case);
}

#[track_caller]
fn checked_case(values: &[(&str, f64)]) -> Option<BTreeMap<String, f64>> {
    // A scalar that was refused would be reported again here.
    if context::has_failed() {
        return None;
    }
    attempt(|builder| {
        let scalars = &builder.signature.scalars;
        let mut case = BTreeMap::new();
        for &(name, value) in values {
            if !scalars.iter().any(|scalar| scalar.name == name) {
                let help = suggest::choices(name, scalars.iter().map(|scalar| &scalar.name));
                return mismatch(format!("this case sets `{name}`, which is no scalar"), help);
            }
            if case.insert(name.to_owned(), finite(value)).is_some() {
                return mismatch(format!("this case sets `{name}` twice"), "remove one");
            }
        }
        match scalars.iter().find(|scalar| !case.contains_key(&scalar.name)) {
            Some(Scalar { name, .. }) => {
                mismatch(format!("this case leaves out `{name}`"), "a case sets every scalar")
            }
            None => check_case(&builder.signature, &case).map(|()| case),
        }
    })
}

/// The case for a kernel that states none: the largest of a few ragged sizes that stays small.
pub(crate) fn default_case(signature: &Signature) -> Option<BTreeMap<String, f64>> {
    [67, 19, 5, 1].into_iter().find_map(|size| {
        let scalars = signature.scalars.iter().zip((size..).step_by(2));
        let values: Vec<_> =
            scalars.map(|(scalar, size)| (scalar, nearest(scalar, size))).collect();
        let bits: Vec<_> = values.iter().map(|(s, value)| s.element.encode(*value)).collect();
        let small = |tensor| {
            signature.tensor_bytes(tensor, &bits).is_ok_and(|bytes| bytes <= DEFAULT_CASE_BYTES)
        };
        let case = values.iter().map(|(scalar, value)| (scalar.name.clone(), *value)).collect();
        let fits = size == 1 || signature.tensors.iter().all(small);
        (fits && check_case(signature, &case).is_ok()).then_some(case)
    })
}

/// A value near `size` that an i32 scalar may have, and 1 for any other.
fn nearest(scalar: &Scalar, size: i32) -> f64 {
    if scalar.element != ir::Element::I32 {
        return 1.0;
    }
    let (size, step) = (size.clamp(scalar.minimum, scalar.maximum), f64::from(scalar.multiple_of));
    let above = (f64::from(size) / step).ceil() * step;
    if above > scalar.maximum.into() { above - step } else { above }
}
