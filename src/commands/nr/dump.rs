//! The NR network's blocks as folders of `.npy` files, as `nr_oracle.py --dump` writes them.

use crate::spool::Spool;
use anyhow::{Context, Result};
use std::path::Path;
use tilekiln::nr::trace::{Observer, Tap};
use tilekiln_cli::data::npy::{self, Array};
use tilekiln_ir::Element;

/// Where a traced frame's arrays come from and go.
pub struct Folders<'a> {
    /// Each block reads its `in` and `skip` here.
    pub replay: Option<&'a Path>,
    /// Each block's arrays go here, when `outputs` is finished.
    pub dump: Option<&'a Path>,
    pub outputs: &'a mut Spool,
}

impl Observer for Folders<'_> {
    type Error = anyhow::Error;

    fn replace(&mut self, tap: &Tap) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.replay.map(|folder| folder.join(tap.file_name())) else {
            return Ok(None);
        };
        let halves = Array::read(&path)?.into_bytes(Element::F16, &tap.shape());
        Ok(Some(halves.with_context(|| path.display().to_string())?))
    }

    fn wants(&self, _: &Tap) -> bool {
        self.dump.is_some()
    }

    fn see(&mut self, tap: &Tap, halves: Vec<u8>) -> Result<()> {
        let Some(folder) = self.dump else { return Ok(()) };
        let file = npy::encode(Element::F16, &tap.shape(), &halves);
        self.outputs.add(folder.join(tap.file_name()), &file)
    }
}
