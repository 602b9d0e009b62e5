//! Makes a per-lane operation from a typed closure, whose types say how its operands are read.

use std::cmp::Ordering;

use super::wave::{Row, join};

/// The type of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    U16,
    I16,
    B32,
    B64,
    F16,
    F32,
    F64,
    /// One bit for each lane, in scalar registers.
    Mask,
    /// The mode register's `FP16_OVFL` bit.
    Saturation,
}

impl Kind {
    pub fn bits(self) -> u32 {
        match self {
            Kind::U16 | Kind::I16 | Kind::F16 => 16,
            Kind::B32 | Kind::F32 | Kind::Mask | Kind::Saturation => 32,
            Kind::B64 | Kind::F64 => 64,
        }
    }
}

/// An operand's low and high words for every lane. Narrow values are held widened to 32 bits.
pub type Slot = [Row; 2];

#[derive(Clone, Copy)]
pub struct Slots {
    pub sources: [Slot; 4],
    pub results: [Slot; 2],
}

impl Slots {
    pub const EMPTY: Slots = Slots { sources: [[[0; 64]; 2]; 4], results: [[[0; 64]; 2]; 2] };
}

/// An `f16` operand. As a result it is rounded after the operation returns it.
#[derive(Clone, Copy)]
pub struct Half(pub f32);

/// The source that [`Kind::Saturation`] describes.
#[derive(Clone, Copy)]
pub struct Saturation(pub bool);

pub trait Value: Copy {
    const KIND: Kind;
    fn from_bits(bits: u64) -> Self;
    fn bits(self) -> u64;

    #[inline(always)]
    fn read(slot: &Slot, lane: usize) -> Self {
        Self::from_bits(join(slot[0][lane], slot[1][lane]))
    }

    #[inline(always)]
    fn write(self, slot: &mut Slot, lane: usize) {
        slot[0][lane] = self.bits() as u32;
        if const { matches!(Self::KIND, Kind::B64 | Kind::F64) } {
            slot[1][lane] = (self.bits() >> 32) as u32;
        }
    }
}

macro_rules! values {
    ($($name:ty: $kind:ident, |$x:ident| $from:expr, $to:expr;)*) => {$(
        impl Value for $name {
            const KIND: Kind = Kind::$kind;
            #[inline(always)]
            fn from_bits($x: u64) -> Self { $from }
            #[inline(always)]
            fn bits(self) -> u64 { let $x = self; $to }
        }
    )*};
}
values! {
    u16: U16, |x| x as u16, x.into();
    i16: I16, |x| x as i16, x as u64;
    u32: B32, |x| x as u32, x.into();
    i32: B32, |x| x as i32, x as u64;
    u64: B64, |x| x, x;
    i64: B64, |x| x as i64, x as u64;
    f32: F32, |x| f32::from_bits(x as u32), x.to_bits().into();
    f64: F64, |x| f64::from_bits(x), x.to_bits();
    Half: F16, |x| Half(f32::from_bits(x as u32)), x.0.to_bits().into();
    bool: Mask, |x| x & 1 == 1, x.into();
    Saturation: Saturation, |x| Saturation(x & 1 == 1), x.0.into();
}

/// What a closure returns: a value, or a value and a carry.
pub trait Results {
    const KINDS: &[Kind];
    fn store(self, slots: &mut [Slot; 2], lane: usize);
}

impl<T: Value> Results for T {
    const KINDS: &[Kind] = &[T::KIND];
    #[inline(always)]
    fn store(self, slots: &mut [Slot; 2], lane: usize) {
        self.write(&mut slots[0], lane);
    }
}

impl<T: Value> Results for (T, bool) {
    const KINDS: &[Kind] = &[T::KIND, Kind::Mask];
    #[inline(always)]
    fn store(self, slots: &mut [Slot; 2], lane: usize) {
        self.0.write(&mut slots[0], lane);
        self.1.write(&mut slots[1], lane);
    }
}

/// Fills the results of the given number of lanes.
pub type Compute = dyn Fn(&mut Slots, usize) + Send + Sync;

pub struct Operation {
    pub sources: Vec<Kind>,
    pub results: Vec<Kind>,
    pub compute: Box<Compute>,
}

impl Operation {
    fn new(sources: &[Kind], results: &[Kind], compute: Box<Compute>) -> Operation {
        Operation { sources: sources.to_vec(), results: results.to_vec(), compute }
    }

    /// The same operation on 16-bit operands: floats become `f16`, and words become `integer`.
    pub fn narrowed(mut self, integer: Kind) -> Operation {
        for kind in self.sources.iter_mut().chain(&mut self.results) {
            *kind = match *kind {
                Kind::F32 => Kind::F16,
                Kind::B32 => integer,
                other => other,
            };
        }
        self
    }
}

/// A closure of one to four [`Value`]s.
pub trait PerLane<Sources> {
    fn operation(self) -> Operation;
}

macro_rules! per_lane {
    ($($source:ident $index:tt),*) => {
        impl<F, D: Results, $($source: Value),*> PerLane<($($source,)*)> for F
        where
            F: Fn($($source),*) -> D + Send + Sync + 'static,
        {
            fn operation(self) -> Operation {
                let compute = move |slots: &mut Slots, lanes: usize| {
                    for lane in 0..lanes.min(64) {
                        let result = self($($source::read(&slots.sources[$index], lane)),*);
                        result.store(&mut slots.results, lane);
                    }
                };
                Operation::new(&[$($source::KIND),*], D::KINDS, Box::new(compute))
            }
        }
    };
}
per_lane!(A 0);
per_lane!(A 0, B 1);
per_lane!(A 0, B 1, C 2);
per_lane!(A 0, B 1, C 2, E 3);

pub fn op<Sources>(closure: impl PerLane<Sources>) -> Operation {
    closure.operation()
}

/// The outcomes that a comparison accepts. From bit 0: less, equal, greater, unordered.
#[derive(Clone, Copy)]
pub struct Relation(u8);

impl Relation {
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let outcome = match a.partial_cmp(&b) {
            Some(Ordering::Less) => 1,
            Some(Ordering::Equal) => 2,
            Some(Ordering::Greater) => 4,
            None => 8,
        };
        self.0 & outcome != 0
    }
}

pub fn relation(name: &str) -> Option<Relation> {
    const BY_OUTCOMES: [&str; 16] = [
        "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq",
        "nlt", "tru",
    ];
    let name = match name {
        "ne" => "lg",
        "t" => "tru",
        other => other,
    };
    BY_OUTCOMES.iter().position(|&known| known == name).map(|outcomes| Relation(outcomes as u8))
}
