//! Build-time constants that have several candidate values. A kernel is built once for each combination.

use super::Kernel;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The tunable constants of one build of a kernel, and its other builds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The value of each in this build.
    pub constants: BTreeMap<String, i32>,
    /// Whether its grid differs from that of the first build, which is the one that hosts are told.
    pub has_own_grid: bool,
    /// The other builds, if this is the first. Of their signatures only the grids differ.
    pub alternatives: Vec<Kernel>,
}

impl Kernel {
    /// This build, and then its alternatives.
    pub fn builds(&self) -> impl Iterator<Item = &Kernel> {
        std::iter::once(self).chain(&self.tuning.alternatives)
    }
}
