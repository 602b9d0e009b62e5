//! Tensors and weights, and the loads and stores on them. No access leaves its buffer.

use crate::access::Indexed;
use crate::context::{attempt, peek, update};
use crate::declare::Declaration;
use crate::tile::operation;
use crate::{Bool, Element, Indices, MemoryOrder, Operand, Tile};
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use tilekiln_ir as ir;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::tile::{self, Access, Atomic, Op, Value};

/// A buffer that is given at launch. A kernel reads a `&Tensor`, and also writes one that it
/// takes as `&mut Tensor`. A function that it calls can write that one through either.
#[derive(Debug)]
pub struct Tensor<E: Element> {
    /// `None` after an error.
    pub(crate) number: Option<u32>,
    /// That of its atomic operations.
    pub(crate) order: MemoryOrder,
    element: PhantomData<*const E>,
}

/// A constant tensor, which is packed once in the layout that suits the target.
#[derive(Debug)]
pub struct Weights<E: Element> {
    /// `None` after an error.
    pub(crate) number: Option<u32>,
    element: PhantomData<*const E>,
}

/// The element type and the extents of a source.
pub(crate) fn describe(source: tile::Source) -> Option<(ir::Element, Indexed)> {
    let constant = |shape: &[u32]| shape.iter().map(|&extent| Some(extent as i32)).collect();
    peek(|context| {
        let (element, name, extents) = match source {
            tile::Source::Tensor(number) => {
                let tensor = context.builder.signature.tensors.get(number as usize)?;
                let extents = tensor.extents.iter().map(|extent| extent.as_constant());
                (tensor.element, format!("`{}`", tensor.name), extents.collect())
            }
            tile::Source::Weight(number) => {
                let weight = context.builder.signature.weights.get(number as usize)?;
                (weight.element, format!("`{}`", weight.name), constant(&weight.shape))
            }
            tile::Source::Tile(tile) => {
                let ty = context.builder.ty(tile);
                (ty.element, ty.to_string(), constant(&ty.shape))
            }
        };
        Some((element, Indexed { name, extents }))
    })
}

#[track_caller]
pub(crate) fn load<E: Element>(
    source: Option<tile::Source>,
    indices: impl Indices,
    mask: Option<Tile<Bool>>,
) -> Tile<E> {
    let Some((_, indexed)) = source.and_then(describe) else { return Tile::new(None) };
    let access = indexed.access(&indices.into_list(), mask, [1, 1]);
    operation!(Op::Load(source?, access?))
}

/// What has elements to load: a [`Tensor`], [`Weights`] or a [`Tile`].
pub trait Source<E: Element>: Loadable {}

mod sealed {
    pub trait Loadable {
        fn source(&self) -> Option<super::tile::Source>;
    }
}
pub(crate) use sealed::Loadable;

/// A descriptor's operand, whose type has been checked.
impl<E: Element> Source<E> for tile::Source {}
impl Loadable for tile::Source {
    fn source(&self) -> Option<tile::Source> {
        Some(*self)
    }
}

macro_rules! loads {
    ($($name:ident: $source:ident($field:ident)),*) => {$(
        impl<E: Element> Source<E> for $name<E> {}
        impl<E: Element> Loadable for $name<E> {
            fn source(&self) -> Option<tile::Source> {
                self.$field.map(tile::Source::$source)
            }
        }

        impl<E: Element> $name<E> {
            /// Reads a tile. Places outside the extents read as zero, unless an
            /// [`Edge`](crate::Edge) says otherwise.
            #[track_caller]
            pub fn load(&self, indices: impl Indices) -> Tile<E> {
                load(self.source(), indices, None)
            }

            /// As `load`, with zero where `mask` is false.
            #[track_caller]
            pub fn load_where(&self, indices: impl Indices, mask: Tile<Bool>) -> Tile<E> {
                load(self.source(), indices, Some(mask))
            }
        }
    )*};
}
loads!(Tensor: Tensor(number), Weights: Weight(number), Tile: Tile(value));

impl<E: Element> Weights<E> {
    /// Adds a weight to the kernel that is being built, as a parameter would. A function that
    /// several kernels share can thus declare its own. Synthetic values lie in `values`.
    #[track_caller]
    pub fn declare(name: &str, shape: &[i32], values: RangeInclusive<f64>) -> Self {
        let (low, high) = values.into_inner();
        let extents = shape.iter().map(|&extent| Some(Expr::Constant(extent))).collect();
        let declaration = Declaration::new(name).shape(extents);
        declaration.mean((low + high) / 2.0).amplitude((high - low) / 4.0).weights()
    }

    pub(crate) fn new(number: Option<u32>) -> Self {
        Weights { number, element: PhantomData }
    }
}

impl<E: Element> Tensor<E> {
    pub(crate) fn new(number: Option<u32>) -> Self {
        Tensor { number, order: MemoryOrder::default(), element: PhantomData }
    }

    /// Writes a tile, leaving out the places that lie outside the extents.
    #[track_caller]
    pub fn store(&self, indices: impl Indices, tile: impl Operand<E>) {
        self.write(indices, tile, None, None);
    }

    /// As `store`, also leaving out the places where `mask` is false.
    #[track_caller]
    pub fn store_where(&self, indices: impl Indices, tile: impl Operand<E>, mask: Tile<Bool>) {
        self.write(indices, tile, Some(mask), None);
    }

    #[track_caller]
    pub(crate) fn write(
        &self,
        indices: impl Indices,
        tile: impl Operand<E>,
        mask: Option<Tile<Bool>>,
        atomic: Option<Atomic>,
    ) -> Option<Value> {
        let number = self.number?;
        let (element, indexed) = describe(tile::Source::Tensor(number))?;
        let tile = tile.into_tile(Some(element));
        let value = tile.value?;
        let access: Access = indexed.access(&indices.into_list(), mask, tile.shape())?;
        let op = match atomic {
            Some(function) => Op::Atomic(function, number, access, value),
            None => Op::Store(number, access, value),
        };
        update(|context| context.writes += 1);
        attempt(|builder| builder.push(op))?.pop()
    }
}
