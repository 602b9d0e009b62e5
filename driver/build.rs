//! Hashes the compiler's sources, so that the cache never gives what another compiler made.
//!
//! Each crate names its own folder, which holds in a checkout and in a registry alike. Cargo runs
//! this again when one of them changes, since they are its dependencies.

#[path = "src/source_hash.rs"]
mod source_hash;

use sha2::{Digest, Sha256};
use std::io;
use std::path::Path;

fn main() -> io::Result<()> {
    let mut hash = Sha256::new();
    for folder in [
        env!("CARGO_MANIFEST_DIR"),
        tilekiln_ir::SOURCE_FOLDER,
        tilekiln_lower::SOURCE_FOLDER,
        tilekiln_codegen_amdgcn::SOURCE_FOLDER,
        tilekiln_codegen_ptx::SOURCE_FOLDER,
        tilekiln_codegen_spirv::SOURCE_FOLDER,
        tilekiln_system::SOURCE_FOLDER,
    ] {
        source_hash::add_folder(&mut hash, &Path::new(folder).join("src"))?;
    }
    println!("cargo::rustc-env=TILEKILN_SOURCE_HASH={:x}", hash.finalize());
    println!("cargo::rerun-if-changed=src");
    Ok(())
}
