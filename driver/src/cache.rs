//! The name under which a compiled kernel is cached: the hash of all that went into it.

use crate::{Error, Options};
use sha2::{Digest, Sha256};
use tilekiln_ir::{Diagnostic, Location, tile};
use tilekiln_system::cache::Key;

/// Source locations are left out, so that moving a kernel, or adding a comment, keeps its key.
pub fn key(kernel: &tile::Kernel, options: &Options) -> Result<Key, Error> {
    let mut kernel = kernel.clone();
    forget_places(&mut kernel);
    let compiler = (env!("TILEKILN_SOURCE_HASH"), options.emitter().tools_version()?);
    let inputs = (compiler, options.target.name, options.numerics, &options.schedule, kernel);
    Ok(Key::of(&[&serde_json::to_vec(&inputs).map_err(Diagnostic::internal)?]))
}

/// A digest in hexadecimal, as a manifest gives it.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn forget_places(kernel: &mut tile::Kernel) {
    kernel.location = Location::default();
    forget_locations(&mut kernel.body);
    kernel.tuning.alternatives.iter_mut().for_each(forget_places);
}

fn forget_locations(block: &mut tile::Block) {
    for inst in &mut block.insts {
        inst.location = Location::default();
        inst.op.blocks_mut().into_iter().for_each(forget_locations);
    }
}
