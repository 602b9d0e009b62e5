//! What an earlier build left in a folder.

use crate::cache::sha256;
use crate::folder::MANIFEST_FILE;
use crate::{BinaryEntry, Error, KernelEntry, Options};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::io::ErrorKind;
use std::path::Path;
use tilekiln_ir::manifest::{self, LARGEST_FILE_BYTES, LARGEST_MANIFEST_BYTES};
use tilekiln_ir::{Diagnostic, input, tile};

/// The kernels of the folder's manifest, less the binaries whose files have been deleted. Any other
/// file of that name is an error, since it would be lost.
pub fn kernels(folder: &Path) -> Result<Vec<KernelEntry>, Error> {
    let path = folder.join(MANIFEST_FILE);
    let found = match path.symlink_metadata().map_err(|cause| cause.kind()) {
        Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        _ if !path.is_file() => Err("it is not a regular file".into()),
        _ => read(&path),
    };
    let mut kernels = found.map_err(|cause| {
        let found = format!("{} is not a manifest that this release can add to", path.display());
        let help = "it is left as it is; build into another folder, or move the file away";
        Diagnostic::new(format!("{found}: {cause}")).with_help(help)
    })?;
    kernels.retain_mut(|kernel| {
        kernel.binaries.retain(|binary| folder.join(&binary.file).exists());
        !kernel.binaries.is_empty()
    });
    Ok(kernels)
}

fn read(path: &Path) -> Result<Vec<KernelEntry>, Box<dyn std::error::Error>> {
    let bytes = input::read(path, LARGEST_MANIFEST_BYTES)?;
    let json = input::text(MANIFEST_FILE, &bytes).map_err(|error| error.message)?;
    let kernels = manifest::parse(json)?.kernels;
    serde_json::from_str::<OwnKeys>(json)?;
    Ok(kernels)
}

/// Another program's manifest may have these two keys among its own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnKeys {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(rename = "kernels")]
    _kernels: IgnoredAny,
}

/// Sorts the binaries that `wanted` does not replace into those that stay as they are, and those to
/// compile again. A binary stays if it is whole and from this same kernel. Both modes of a target
/// go together, since the names of their files depend on each other.
pub fn carry_over(
    folder: &Path,
    (earlier, new): (KernelEntry, &KernelEntry),
    kernel: &tile::Kernel,
    wanted: &[&Options],
) -> Result<(Vec<BinaryEntry>, Vec<Options>), Error> {
    let (name, before) = (&kernel.signature.name, &earlier.signature.name);
    if name != before {
        let found = format!("{} has the kernel `{before}` already", folder.display());
        let help = format!("`{name}` would share its files on Windows and macOS; rename it");
        return Err(Diagnostic::new(found).at(&kernel.location).with_help(help).into());
    }
    let is_same = earlier.tile_ir_sha256 == new.tile_ir_sha256;
    let is_whole = |binary: &BinaryEntry| {
        let bytes = input::read(&folder.join(&binary.file), LARGEST_FILE_BYTES);
        bytes.is_ok_and(|bytes| sha256(bytes) == binary.sha256)
    };
    let (mut kept, mut again) = (Vec::new(), Vec::new());
    for binary @ BinaryEntry { target, numerics, .. } in &earlier.binaries {
        let modes: Vec<_> = wanted.iter().filter(|options| options.target() == target).collect();
        let mut siblings = earlier.binaries.iter().filter(|other| other.target == *target);
        if is_same && modes.is_empty() && siblings.all(is_whole) {
            kept.push(binary.clone());
        } else if modes.iter().all(|options| options.numerics != *numerics) {
            again.push(Options::new(target, *numerics)?);
        }
    }
    Ok((kept, again))
}
