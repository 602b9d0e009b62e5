//! The description of one of our manifests. The runtime has the reader, and the program fills
//! this in from what that finds.

use crate::Kernel;
use serde::Serialize;

/// A manifest's binaries. Its text must be [`printable`](crate::printable).
#[derive(Debug, Serialize)]
pub struct Manifest {
    /// One for each kernel, target and mode.
    pub binaries: Vec<Binary>,
}

/// One binary that a manifest lists.
#[derive(Debug, Serialize)]
pub struct Binary {
    /// The target's name.
    pub target: String,
    /// The mode that it was compiled in.
    pub numerics: String,
    /// Its path from the manifest's folder.
    pub file: String,
    /// The file's size, if it is there.
    pub file_bytes: Option<u64>,
    /// What a Vulkan device must have.
    pub features: Vec<String>,
    /// What the manifest says of the kernel, and what the file adds.
    #[serde(flatten)]
    pub kernel: Kernel,
}
