//! The result's files.

use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// Writes files into a folder. None appears until all have been written whole.
pub fn write(folder: &Path, files: &[(&str, Vec<u8>)]) -> Result<()> {
    let attempt = || -> Result<()> {
        fs::create_dir_all(folder)?;
        let staging = tempfile::tempdir_in(folder)?;
        for (name, bytes) in files {
            anyhow::ensure!(!folder.join(name).is_dir(), "{name} is a folder");
            fs::write(staging.path().join(name), bytes)?;
        }
        for (name, _) in files {
            fs::rename(staging.path().join(name), folder.join(name))?;
        }
        Ok(())
    };
    attempt().with_context(|| format!("cannot write into the folder {}", folder.display()))
}

/// A NumPy file of f32 values.
pub fn npy(values: &[f32], shape: &[usize]) -> Vec<u8> {
    let shape: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let fields = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}");
    // With the ten bytes before it, a header of 118 puts the data on a multiple of 64.
    let mut file = [b"\x93NUMPY\x01\0\x76\0", format!("{fields:117}\n").as_bytes()].concat();
    file.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    file
}
