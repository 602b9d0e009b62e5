//! Declares a kernel's arguments and cases, for both front ends, and checks each where it stands.

use crate::context::{self, attempt, emit, refuse, update};
use crate::element::known;
use crate::{Element, I32, Operand, Tensor, Tile, Weights, scalar, suggest};
use std::collections::BTreeMap;
use std::ops::RangeBounds;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{self, LARGEST_EXTENT, Scalar, Signature, Synthetic, Tolerance};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::tile::{Binary, Builder, Op, Value};
use tilekiln_ir::{self as ir, Diagnostic};

const MOST_FORMULA_TERMS: u32 = 100;
const MOST_AXES: usize = 8;
pub(crate) const MOST_MATRICES: u64 = 1 << 16;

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

/// Names become entry points, file names and fields of launchers.
pub(crate) fn check_name(name: &str) -> Result<(), Diagnostic> {
    let letters = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if letters && name.len() <= 128 && name.starts_with(|first: char| !first.is_ascii_digit()) {
        return Ok(());
    }
    let allowed = "a name is up to 128 ASCII letters, digits and `_`, and starts with no digit";
    mismatch(format!("`{name}` cannot be a name"), allowed)
}

/// An argument, with what its attributes or keys have said so far.
#[derive(Debug)]
pub struct Declaration {
    /// Its name, and its limits if it is a scalar.
    scalar: Scalar,
    extents: Option<Vec<Expr>>,
    storage: Storage,
    synthetic: Synthetic,
    tolerance: Option<Tolerance>,
}

/// Each method that takes `self` and gives `Self` is the attribute of its name.
#[allow(missing_docs)]
impl Declaration {
    pub fn new(name: &str) -> Self {
        let (storage, synthetic, tolerance) = Default::default();
        let (scalar, extents) = (Scalar::new(name, ir::Element::I32), Some(vec![]));
        Declaration { scalar, extents, storage, synthetic, tolerance }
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

    pub fn tolerance(self, rms: impl Into<f64>, max: impl Into<f64>) -> Self {
        Declaration { tolerance: Some(Tolerance::new(rms.into(), max.into())), ..self }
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
            check_scalar(&scalar)?;
            Ok(append(&mut builder.signature.scalars, scalar))
        })?;
        Tile::<I32>::new(emit(Op::Argument(number))).named(&name).value
    }

    #[track_caller]
    pub(crate) fn add_tensor(self, element: Option<ir::Element>, writable: bool) -> Option<u32> {
        let mut tensor = signature::Tensor::new(&self.scalar.name, element?, self.extents.clone()?);
        attempt(|builder| {
            self.check_buffer(tensor.element, &tensor.extents, 0)?;
            (tensor.storage, tensor.writable) = (self.storage, writable);
            (tensor.synthetic, tensor.tolerance) = (self.synthetic, self.tolerance);
            check_planes(&tensor)?;
            Ok(append(&mut builder.signature.tensors, tensor))
        })
    }

    #[track_caller]
    pub(crate) fn add_weights(self, element: Option<ir::Element>) -> Option<u32> {
        let (name, element, extents) = (&self.scalar.name, element?, self.extents.as_ref()?);
        if let Some(extent) = extents.iter().find(|extent| extent.as_constant().is_none()) {
            let found = format!("the weight `{name}` has the run-time extent `{extent}`");
            return refuse(found, "weights have a fixed shape: use a constant, or a tensor");
        }
        attempt(|builder| {
            self.check_buffer(element, extents, 1)?;
            let shape = extents.iter().filter_map(Expr::as_constant).map(|extent| extent as u32);
            let mut weight = signature::Weight::new(name, element, shape.collect());
            weight.synthetic = self.synthetic;
            if weight.matrices() > MOST_MATRICES {
                let found = format!("`{name}` holds {} matrices", weight.matrices());
                return mismatch(found, format!("a weight holds at most {MOST_MATRICES}"));
            }
            Ok(append(&mut builder.signature.weights, weight))
        })
    }

    fn check_buffer(
        &self,
        element: ir::Element,
        extents: &[Expr],
        least_extent: i32,
    ) -> Result<(), Diagnostic> {
        let name = &self.scalar.name;
        check_name(name)?;
        if element == ir::Element::Bool {
            return mismatch(format!("`{name}` holds bool"), "only tiles do: store it as u8");
        }
        if !(1..=MOST_AXES).contains(&extents.len()) {
            let found = format!("`{name}` has {} axes", extents.len());
            return mismatch(found, format!("a shape has from 1 to {MOST_AXES} extents"));
        }
        let constants = || extents.iter().filter_map(Expr::as_constant);
        if let Some(extent) = constants().find(|n| !(least_extent..=LARGEST_EXTENT).contains(n)) {
            let allowed = format!("it must be from {least_extent} to {LARGEST_EXTENT}");
            return mismatch(format!("`{name}` has the extent {extent}"), allowed);
        }
        let bytes = constants().map(f64::from).product::<f64>() * f64::from(element.bytes());
        if bytes >= signature::TENSOR_BYTES_LIMIT as f64 {
            return mismatch(format!("`{name}` takes {bytes} bytes"), "it must take under 2 GiB");
        }
        let Synthetic { mean, amplitude, nan_share, .. } = self.synthetic;
        let limits = self.tolerance.map_or([0.0; 2], |limits| [limits.rms, limits.max]);
        let sizes = [mean.abs(), amplitude, nan_share, 1.0 - nan_share, limits[0], limits[1]];
        if sizes.iter().any(|size| !size.is_finite() || *size < 0.0) {
            let found = format!("`{name}` has a synthetic value or tolerance that is out of range");
            let allowed =
                "all are finite, only `mean` may be negative, and `nan_share` is at most 1";
            return mismatch(found, allowed);
        }
        Ok(())
    }
}

fn append<T>(items: &mut Vec<T>, item: T) -> u32 {
    items.push(item);
    items.len() as u32 - 1
}

fn check_scalar(scalar: &Scalar) -> Result<(), Diagnostic> {
    let Scalar { name, element, minimum, maximum, multiple_of, .. } = scalar;
    scalar.group.iter().chain([name]).try_for_each(|name| check_name(name))?;
    let limited = (*minimum, *maximum, *multiple_of) != (i32::MIN, i32::MAX, 1);
    match element {
        ir::Element::I32
            if *multiple_of == 0 || least_from(scalar, *minimum) > (*maximum).into() =>
        {
            let found = format!("no value of `{name}` is {}", describe_limits(scalar));
            mismatch(found, "the limits must leave a value, and `multiple_of` is at least 1")
        }
        ir::Element::U32 | ir::Element::F32 if limited => {
            mismatch(format!("`{name}` is {element} and has limits"), "only i32 scalars have them")
        }
        ir::Element::I32 | ir::Element::U32 | ir::Element::F32 => Ok(()),
        _ => mismatch(format!("the scalar `{name}` is {element}"), "allowed: i32, u32, f32"),
    }
}

/// The least multiple of a scalar's factor that is not below `start`.
fn least_from(scalar: &Scalar, start: i32) -> i64 {
    let start = i64::from(start);
    start + (-start).rem_euclid(scalar.multiple_of.into())
}

fn describe_limits(Scalar { minimum, maximum, multiple_of, .. }: &Scalar) -> String {
    match multiple_of {
        1 => format!("a whole number from {minimum} to {maximum}"),
        _ => format!("a multiple of {multiple_of} from {minimum} to {maximum}"),
    }
}

fn check_planes(tensor: &signature::Tensor) -> Result<(), Diagnostic> {
    let Storage::Planes { slot_bits } = &tensor.storage else { return Ok(()) };
    let (name, bits) = (&tensor.name, slot_bits.len());
    if bits > 16 || !(0..bits as u8).all(|bit| slot_bits.contains(&bit)) {
        let found = format!("the planes of `{name}` have the slot bits {slot_bits:?}");
        return mismatch(found, "list the numbers from 0 up, each once, in any order; at most 16");
    }
    match tensor.extents.last() {
        Some(last) if last.as_constant().is_none_or(|channels| channels % (1 << bits) != 0) => {
            let allowed = format!("its planes need a constant multiple of {}", 1 << bits);
            mismatch(format!("`{name}` has {last} channels"), allowed)
        }
        _ => Ok(()),
    }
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
            let Some(scalar) = scalars.iter().find(|scalar| scalar.name == name) else {
                let help = suggest::choices(name, scalars.iter().map(|scalar| &scalar.name));
                return mismatch(format!("this case sets `{name}`, which is no scalar"), help);
            };
            check_value(scalar, value)?;
            if case.insert(name.to_owned(), value).is_some() {
                return mismatch(format!("this case sets `{name}` twice"), "remove one");
            }
        }
        match scalars.iter().find(|scalar| !case.contains_key(&scalar.name)) {
            Some(Scalar { name, .. }) => {
                mismatch(format!("this case leaves out `{name}`"), "a case sets every scalar")
            }
            None => Ok(case),
        }
    })
}

fn check_value(scalar: &Scalar, value: f64) -> Result<(), Diagnostic> {
    let Scalar { name, element, minimum, maximum, multiple_of, .. } = scalar;
    let inside = (f64::from(*minimum)..=f64::from(*maximum)).contains(&value);
    let allowed = match element {
        ir::Element::I32 if !inside || value % f64::from(*multiple_of) != 0.0 => {
            describe_limits(scalar)
        }
        ir::Element::U32 if f64::from(value as u32) != value => "a value of u32".to_owned(),
        _ if !value.is_finite() => "finite".to_owned(),
        _ => return Ok(()),
    };
    mismatch(format!("this case sets `{name}` to {value}"), format!("it must be {allowed}"))
}

/// The case for a kernel that states none: small extents, each different and ragged if it may be.
pub(crate) fn default_case(signature: &Signature) -> BTreeMap<String, f64> {
    let value = |number: usize, scalar: &Scalar| {
        if scalar.element != ir::Element::I32 {
            return 1.0;
        }
        let wanted = (67 + 2 * number as i32).clamp(scalar.minimum, scalar.maximum);
        let value = least_from(scalar, wanted);
        let excess = if value > scalar.maximum.into() { scalar.multiple_of } else { 0 };
        (value - i64::from(excess)) as f64
    };
    let scalars = signature.scalars.iter().enumerate();
    scalars.map(|(number, scalar)| (scalar.name.clone(), value(number, scalar))).collect()
}
