//! Finds the places that an access touches, as runs of neighbouring elements.
//!
//! In every storage order an offset is a sum of one term for each axis. Most terms depend on the
//! tile's row alone or on its column alone, so they are computed once for each of those. No run
//! leaves its source.

use super::rearrange::Tile;
use tilekiln_ir::storage::Storage;
use tilekiln_ir::tile::{Access, Axis, Edge, Shape, Value};

/// The term of an index that is masked or outside. It makes any sum of terms negative.
const OUTSIDE: i64 = i64::MIN / 2;

/// The extents and order of what is accessed.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    pub extents: &'a [u32],
    pub storage: &'a Storage,
    /// If that is strided, its strides and then its offset.
    pub strides: &'a [u32],
}

/// Elements that are neighbours both in a tile and in its source.
#[derive(Clone, Copy)]
pub struct Run {
    pub in_tile: usize,
    pub in_source: usize,
    pub length: usize,
}

/// The offsets of one access.
#[derive(Default)]
pub struct Addresses {
    by_row: Vec<i64>,
    by_column: Vec<i64>,
    /// Empty unless a term depends on both.
    by_element: Vec<i64>,
    row_runs: Vec<Run>,
}

fn resolve(index: i32, extent: i32, edge: Edge) -> Option<i64> {
    let inside = match edge {
        Edge::Zero => index,
        Edge::Clamp => index.min(extent - 1).max(0),
        Edge::Mirror => {
            let distance = index.wrapping_abs();
            distance.min((2 * (extent - 1)).wrapping_sub(distance)).max(0)
        }
    };
    (0..extent).contains(&inside).then_some(inside.into())
}

impl Addresses {
    /// Works out the offsets of `access`, whose operands `tile` gives.
    pub fn locate<'a>(&mut self, space: Space, access: &Access, tile: impl Fn(Value) -> Tile<'a>) {
        let is_empty = space.extents.contains(&0);
        let offset = space.strides.last().map_or(0, |&offset| offset.into());
        self.by_row.clear();
        self.by_row.resize(access.shape[0] as usize, if is_empty { OUTSIDE } else { offset });
        self.by_column.clear();
        self.by_column.resize(access.shape[1] as usize, 0);
        self.by_element.clear();
        if is_empty {
            return;
        }
        if let Some(mask) = access.mask.map(&tile) {
            self.add(mask.shape, |row, column| (mask.at(row, column) != 0).then_some(0));
        }
        let (last, mut stride) = (space.extents.len() - 1, 1);
        for (axis, (index, &extent)) in access.indices.iter().zip(space.extents).enumerate().rev() {
            let start = tile(index.start);
            let mut varies = start.shape;
            index.along.iter().for_each(|&a| varies[a as usize] = access.shape[a as usize]);
            let [down, across] = Axis::BOTH.map(|axis| usize::from(index.along == Some(axis)));
            let at = |row: usize, column: usize| {
                let own = (row * down + column * across) as u32;
                resolve(start.at(row, column).wrapping_add(own) as i32, extent as i32, index.edge)
            };
            match space.storage {
                Storage::Planes { slot_bits } if axis == last => {
                    let tokens: i64 = space.extents[..last].iter().map(|&n| i64::from(n)).product();
                    self.add(varies, |row, column| {
                        at(row, column).map(|channel| plane_term(channel, slot_bits, tokens))
                    });
                    stride = 1 << slot_bits.len();
                }
                Storage::Strided { .. } => {
                    self.add(varies, |row, column| {
                        at(row, column).map(|i| i * i64::from(space.strides[axis]))
                    });
                }
                Storage::Planes { .. } | Storage::RowMajor => {
                    self.add(varies, |row, column| at(row, column).map(|i| i * stride));
                    stride *= i64::from(extent);
                }
                other => unreachable!("{other:?} has no rule here"),
            }
        }
    }

    /// Adds a term that is constant along the axes where `varies` is 1.
    fn add(&mut self, varies: Shape, term: impl Fn(usize, usize) -> Option<i64>) {
        let add = |offset: &mut i64, row, column| {
            *offset = term(row, column).map_or(OUTSIDE, |term| *offset + term);
        };
        let columns = self.by_column.len();
        match varies {
            [_, 1] => self.by_row.iter_mut().enumerate().for_each(|(i, at)| add(at, i, 0)),
            [1, _] => self.by_column.iter_mut().enumerate().for_each(|(j, at)| add(at, 0, j)),
            _ => {
                self.by_element.resize(self.by_row.len() * columns, 0);
                for (i, row) in self.by_element.chunks_exact_mut(columns).enumerate() {
                    row.iter_mut().enumerate().for_each(|(j, at)| add(at, i, j));
                }
            }
        }
    }

    /// Whether an element may be masked or outside.
    pub fn leaves_any_out(&self) -> bool {
        let any = |terms: &[i64]| terms.iter().fold(0, |all, term| all | term) < 0;
        any(&self.by_row) || any(&self.by_column) || any(&self.by_element)
    }

    /// Calls `visit` on the runs that are not left out, in the tile's row-major order.
    #[inline(always)]
    pub fn for_each_run(&mut self, mut visit: impl FnMut(Run)) {
        let columns = self.by_column.len();
        find_runs(self.by_column.iter().copied(), &mut self.row_runs);
        for (row, &start) in self.by_row.iter().enumerate().filter(|(_, start)| **start >= 0) {
            if !self.by_element.is_empty() {
                let terms = self.by_element[row * columns..].iter().zip(&self.by_column);
                find_runs(terms.map(|(a, b)| a + b), &mut self.row_runs);
            }
            for run in &self.row_runs {
                let in_source = run.in_source + start as usize;
                visit(Run { in_tile: run.in_tile + row * columns, in_source, length: run.length });
            }
        }
    }
}

/// What a channel adds to an offset in [`Storage::Planes`].
fn plane_term(channel: i64, slot_bits: &[u8], tokens: i64) -> i64 {
    let slot: i64 = slot_bits.iter().enumerate().map(|(i, bit)| (channel >> bit & 1) << i).sum();
    (((channel >> slot_bits.len()) * tokens) << slot_bits.len()) + slot
}

fn find_runs(offsets: impl Iterator<Item = i64>, runs: &mut Vec<Run>) {
    runs.clear();
    for (in_tile, offset) in offsets.enumerate() {
        let Ok(in_source) = usize::try_from(offset) else { continue };
        match runs.last_mut() {
            Some(run)
                if run.in_tile + run.length == in_tile
                    && run.in_source + run.length == in_source =>
            {
                run.length += 1;
            }
            _ => runs.push(Run { in_tile, in_source, length: 1 }),
        }
    }
}
