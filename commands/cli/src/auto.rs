//! `--device auto`, tested with the catalog's matrix products.

use crate::catalog::catalog;
use crate::terminal;
use anyhow::Result;
use tilekiln_runtime::{Auto, Device, RejectionKind};

pub fn chooser() -> Result<Auto> {
    let mut names = catalog().self_tests.iter();
    names.try_fold(Auto::new(), |auto, name| Ok(auto.self_test(catalog().find(name)?.program)))
}

/// The best device, or the best that runs `target`. A GPU that failed is a warning, since the work
/// then takes longer than its owner expects.
pub fn open(target: Option<&str>) -> Result<Device> {
    let (device, choice) = target.into_iter().fold(chooser()?, Auto::target).open()?;
    for failure in choice.rejected.iter().filter(|why| why.kind == RejectionKind::Failed) {
        terminal::print_warning(format_args!("not using {failure}"));
    }
    Ok(device)
}
