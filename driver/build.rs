//! Hashes the compiler's sources, so that the cache never gives what another compiler made.
//!
//! Each crate names its own folder, which holds in a checkout and in a registry alike. Cargo runs
//! this again when one of them changes, since they are its dependencies.

use sha2::{Digest, Sha256};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hash = Sha256::new();
    for folder in [
        env!("CARGO_MANIFEST_DIR"),
        tilekiln_ir::SOURCE_FOLDER,
        tilekiln_lower::SOURCE_FOLDER,
        tilekiln_codegen_amdgcn::SOURCE_FOLDER,
        tilekiln_codegen_ptx::SOURCE_FOLDER,
        tilekiln_codegen_spirv::SOURCE_FOLDER,
    ] {
        add(&mut hash, &Path::new(folder).join("src"))?;
    }
    println!("cargo::rustc-env=TILEKILN_SOURCE_HASH={:x}", hash.finalize());
    println!("cargo::rerun-if-changed=src");
    Ok(())
}

fn add(hash: &mut Sha256, folder: &Path) -> io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if path.is_dir() {
            add(hash, &path)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            hash.update(entry.file_name().as_encoded_bytes());
            hash.update(Sha256::digest(fs::read(path)?));
        }
    }
    Ok(())
}
