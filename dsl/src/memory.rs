//! Tensors and weights, and the loads and stores on them. No access leaves its buffer.

use crate::access::Indexed;
use crate::context::{attempt, peek, update};
use crate::declare::Declaration;
use crate::tile::operation;
use crate::{Bool, Element, Indices, Operand, Tile};
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use tilekiln_ir as ir;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::tile::{Access, Atomic, Op, Source, Value};

/// A buffer that is given at launch. A kernel reads a `&Tensor`, and also writes one that it
/// takes as `&mut Tensor`. A function that it calls can write that one through either.
#[derive(Debug)]
pub struct Tensor<E: Element> {
    /// `None` after an error.
    pub(crate) number: Option<u32>,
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
pub(crate) fn describe(source: Source) -> Option<(ir::Element, Indexed)> {
    let constant = |shape: &[u32]| shape.iter().map(|&extent| Some(extent as i32)).collect();
    peek(|context| {
        let (element, name, extents) = match source {
            Source::Tensor(number) => {
                let tensor = context.builder.signature.tensors.get(number as usize)?;
                let extents = tensor.extents.iter().map(|extent| extent.as_constant());
                (tensor.element, format!("`{}`", tensor.name), extents.collect())
            }
            Source::Weight(number) => {
                let weight = context.builder.signature.weights.get(number as usize)?;
                (weight.element, format!("`{}`", weight.name), constant(&weight.shape))
            }
            Source::Tile(tile) => {
                let ty = context.builder.ty(tile);
                (ty.element, ty.to_string(), constant(&ty.shape))
            }
        };
        Some((element, Indexed { name, extents }))
    })
}

#[track_caller]
pub(crate) fn load<E: Element>(
    source: Option<Source>,
    indices: impl Indices,
    mask: Option<Tile<Bool>>,
) -> Tile<E> {
    let Some((_, indexed)) = source.and_then(describe) else { return Tile::new(None) };
    let access = indexed.access(&indices.into_list(), mask, [1, 1]);
    operation!(Op::Load(source?, access?))
}

macro_rules! loads {
    ($($name:ident: $source:ident($field:ident)),*) => {$(
        impl<E: Element> $name<E> {
            /// Reads a tile. Places outside the extents read as zero, unless an
            /// [`Edge`](crate::Edge) says otherwise.
            #[track_caller]
            pub fn load(&self, indices: impl Indices) -> Tile<E> {
                load(self.$field.map(Source::$source), indices, None)
            }

            /// As `load`, with zero where `mask` is false.
            #[track_caller]
            pub fn load_where(&self, indices: impl Indices, mask: Tile<Bool>) -> Tile<E> {
                load(self.$field.map(Source::$source), indices, Some(mask))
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
        Tensor { number, element: PhantomData }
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

    /// Adds atomically to 32-bit elements, and gives what was there. It has acquire and release
    /// order for the whole device. Places outside the extents are left out, and give zero.
    #[track_caller]
    pub fn atomic_add(&self, indices: impl Indices, tile: impl Operand<E>) -> Tile<E> {
        Tile::new(self.write(indices, tile, None, Some(Atomic::Add)))
    }

    /// As `atomic_add`, but replaces 32-bit integers.
    #[track_caller]
    pub fn atomic_exchange(&self, indices: impl Indices, tile: impl Operand<E>) -> Tile<E> {
        Tile::new(self.write(indices, tile, None, Some(Atomic::Exchange)))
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
        let (element, indexed) = describe(Source::Tensor(number))?;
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
