//! Sizes the global workspace, in which a workgroup keeps the tiles for which it has no other room.
//!
//! The workgroup at `[x, y, z]` of a dispatch uses slot `x + X * (y + Y * z)`, where `X` and `Y` are
//! the extents of the whole grid. So a dispatch's slots have no gaps if it is part of one row, some
//! whole rows of one plane, or some whole planes.

use crate::Description;
use tilekiln_ir::abi::Abi;

/// No workspace is larger, unless one slot is.
const LIMIT_BYTES: u64 = 256 << 20;

/// How a grid is cut for a device, and the workspace that the dispatches then take in turn.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    /// The most workgroups along each axis of one dispatch.
    pub most: [u32; 3],
    /// Zero if the binary has no workspace, or the grid is empty.
    pub workspace_bytes: usize,
}

pub(crate) fn partition(abi: &Abi, grid: [u32; 3], device: &Description) -> Partition {
    let slot_bytes = u64::from(abi.workspace_bytes);
    if slot_bytes == 0 || grid.contains(&0) {
        return Partition { most: device.grid, workspace_bytes: 0 };
    }
    let slots = LIMIT_BYTES.min(device.allocation_bytes) / slot_bytes;
    let strides = [1, u64::from(grid[0]), u64::from(grid[0]) * u64::from(grid[1])];
    let most = [0, 1, 2].map(|axis| {
        let fitting = (slots / strides[axis]) as u32;
        fitting.min(grid[axis]).min(device.grid[axis]).max(1)
    });
    let last_slot: u64 = (0..3).map(|axis| u64::from(most[axis] - 1) * strides[axis]).sum();
    Partition { most, workspace_bytes: ((last_slot + 1) * slot_bytes) as usize }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Api;

    /// The most workgroups of a dispatch, and the workspace's slots.
    fn cut(slot_bytes: u32, grid: [u32; 3], device_grid: [u32; 3]) -> ([u32; 3], usize) {
        let mut abi = Abi::default();
        abi.workspace_bytes = slot_bytes;
        let device = Description { grid: device_grid, ..Description::new(Api::Cuda, "") };
        let Partition { most, workspace_bytes } = partition(&abi, grid, &device);
        (most, workspace_bytes / slot_bytes as usize)
    }

    #[test]
    fn a_grid_is_cut_into_planes_rows_or_parts_of_a_row() {
        for (grid, expected) in [
            ([4, 4, 4], ([4, 4, 4], 64)),
            ([10, 10, 7], ([10, 10, 2], 200)),
            ([100, 7, 3], ([100, 2, 1], 200)),
            ([1000, 7, 3], ([256, 1, 1], 256)),
            ([1 << 30; 3], ([256, 1, 1], 256)),
            ([5, 0, 1], ([u32::MAX; 3], 0)),
        ] {
            assert_eq!(cut(1 << 20, grid, [u32::MAX; 3]), expected, "{grid:?}");
        }
    }

    #[test]
    fn a_slot_beyond_the_limit_runs_alone() {
        assert_eq!(cut(1 << 30, [3, 3, 3], [u32::MAX; 3]), ([1; 3], 1));
    }

    #[test]
    fn rows_that_the_device_cuts_keep_the_whole_grids_stride() {
        assert_eq!(cut(128, [100_000, 2, 1], [65_535; 3]), ([65_535, 2, 1], 165_535));
    }
}
