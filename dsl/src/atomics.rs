//! Atomic updates of a tensor. Each gives what was there. Places outside the extents are left out,
//! and give zero.

use crate::memory::{Loadable, describe};
use crate::{Bool, Element, Indices, Operand, Tensor, Tile};
use tilekiln_ir::tile::{Atomic, Ordering, Update};

/// What an atomic operation orders, for the whole device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryOrder {
    /// Nothing but the accesses to its own place.
    Relaxed,
    /// The workgroup's later accesses see what was released to the value that it reads.
    Acquire,
    /// Whoever acquires what it writes sees the workgroup's earlier accesses.
    Release,
    /// Both. The compiler leaves out an order that no access of the kernel could observe.
    #[default]
    AcquireRelease,
}

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident $update:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, indices: impl Indices, tile: impl Operand<E>) -> Tile<E> {
            self.update(Update::$update, indices, tile, None, None)
        }
    )*};
}

impl<E: Element> Tensor<E> {
    /// The same tensor, with this order for its atomic operations.
    pub fn ordered(&self, order: MemoryOrder) -> Tensor<E> {
        let mut tensor = Tensor::new(self.number);
        tensor.order = order;
        tensor
    }

    updates! {
        /// Adds atomically to 32-bit integers, f16, bf16 or f32, and gives what was there. Places
        /// outside the extents are left out, and give zero.
        atomic_add Add
        /// As `atomic_add`, but keeps the smaller. A NaN loses to a number.
        atomic_min Min
        /// As `atomic_add`, but keeps the larger. A NaN loses to a number.
        atomic_max Max
        /// As `atomic_add`, with `&` of 32-bit integers.
        atomic_and And
        /// As `atomic_add`, with `|` of 32-bit integers.
        atomic_or Or
        /// As `atomic_add`, with `^` of 32-bit integers.
        atomic_xor Xor
        /// As `atomic_add`, but replaces 32-bit integers.
        atomic_exchange Exchange
    }

    /// As `atomic_exchange`, but only where `expected` is there.
    #[track_caller]
    pub fn atomic_compare_exchange(
        &self,
        indices: impl Indices,
        expected: impl Operand<E>,
        new: impl Operand<E>,
    ) -> Tile<E> {
        let expected = expected.into_tile(self.source().and_then(describe).map(|it| it.0));
        self.update(Update::Exchange, indices, new, Some(expected), None)
    }

    #[track_caller]
    pub(crate) fn update(
        &self,
        update: Update,
        indices: impl Indices,
        tile: impl Operand<E>,
        expected: Option<Tile<E>>,
        mask: Option<Tile<Bool>>,
    ) -> Tile<E> {
        let ordering = match self.order {
            MemoryOrder::Relaxed => Ordering::Relaxed,
            MemoryOrder::Acquire => Ordering::Acquire,
            MemoryOrder::Release => Ordering::Release,
            MemoryOrder::AcquireRelease => Ordering::AcquireRelease,
        };
        match expected.map(|tile| tile.value) {
            Some(None) => Tile::new(None),
            expected => Tile::new(self.write(
                indices,
                tile,
                mask,
                Some(Atomic { update, ordering, expected: expected.flatten() }),
            )),
        }
    }
}
