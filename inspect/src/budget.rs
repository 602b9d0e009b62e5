//! The limits on what one file may make us hold and do.
//!
//! A file's length does not bound its report: tables may point at the same rows and names again
//! and again. So every row and name is paid for, from one budget.

use crate::error::refuse;
use crate::{Result, printable};

const LARGEST_REPORT_BYTES: usize = 192 << 20;
const LONGEST_NAME_BYTES: usize = 1 << 16;
const LARGEST_BUNDLE_BYTES: u64 = 512 << 20;
const MOST_DECOMPRESSED_BYTES: u64 = 4 << 30;
/// About what an allocator adds to a short string.
const OVERHEAD_BYTES: usize = 32;

#[derive(Default)]
pub struct Budget {
    report_bytes: usize,
    decompressed_bytes: u64,
}

impl Budget {
    pub fn pay(&mut self, bytes: usize) -> Result<()> {
        self.report_bytes = self.report_bytes.saturating_add(bytes);
        if self.report_bytes > LARGEST_REPORT_BYTES {
            refuse!(
                "its tables and names take more than the limit of {} MiB; read a part with --range",
                LARGEST_REPORT_BYTES >> 20
            );
        }
        Ok(())
    }

    pub fn push<T>(&mut self, rows: &mut Vec<T>, row: T) -> Result<()> {
        if rows.len() == rows.capacity() {
            let more = rows.len().div_ceil(2).max(1);
            self.pay(more * size_of::<T>() + OVERHEAD_BYTES)?;
            rows.reserve_exact(more);
        }
        rows.push(row);
        Ok(())
    }

    /// A printable copy of a name.
    pub fn name(&mut self, name: impl AsRef<[u8]>) -> Result<String> {
        let bytes = name.as_ref().len();
        if bytes > LONGEST_NAME_BYTES {
            refuse!("a name has {bytes} bytes, and the limit is {LONGEST_NAME_BYTES}");
        }
        let name = printable(name);
        self.pay(name.capacity() + OVERHEAD_BYTES)?;
        Ok(name)
    }

    /// The name at the start of `bytes`, which ends at a zero.
    pub fn name_at(&mut self, bytes: &[u8]) -> Result<String> {
        let Some(end) = memchr::memchr(0, bytes) else { refuse!("a name is cut short") };
        self.name(&bytes[..end])
    }

    pub fn decompress(&mut self, bytes: u64) -> Result<()> {
        if bytes > LARGEST_BUNDLE_BYTES {
            refuse!("claims to hold {bytes} bytes, and the limit is {LARGEST_BUNDLE_BYTES}");
        }
        self.decompressed_bytes += bytes;
        if self.decompressed_bytes > MOST_DECOMPRESSED_BYTES {
            refuse!(
                "the bundles hold more than the limit of {} GiB together; read a part with --range",
                MOST_DECOMPRESSED_BYTES >> 30
            );
        }
        Ok(())
    }
}
