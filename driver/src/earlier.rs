//! What an earlier build left in a folder.

use crate::cache::sha256;
use crate::folder::MANIFEST_FILE;
use crate::{BinaryEntry, Error, KernelEntry, Manifest, Options};
use serde::Deserialize;
use std::io::ErrorKind;
use std::path::Path;
use tilekiln_ir::manifest::{LARGEST_FILE_BYTES, VERSION};
use tilekiln_ir::{Diagnostic, input, tile};

/// The kernels of the folder's manifest, less the binaries whose files have been deleted. Any other
/// file of that name is an error, since it would be lost.
pub fn kernels(folder: &Path) -> Result<Vec<KernelEntry>, Error> {
    let path = folder.join(MANIFEST_FILE);
    let read = match path.symlink_metadata().map_err(|cause| cause.kind()) {
        Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        _ if !path.is_file() => Err("it is not a regular file".into()),
        _ => input::read(&path, LARGEST_FILE_BYTES).map_err(Into::into).and_then(|it| parse(&it)),
    };
    let mut kernels = read.map_err(|cause| {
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

fn parse(bytes: &[u8]) -> Result<Vec<KernelEntry>, Box<dyn std::error::Error>> {
    /// Another program's manifest may have these two keys among its own.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Outline {
        version: u32,
        #[serde(rename = "kernels")]
        _kernels: serde::de::IgnoredAny,
    }
    input::check_room_for_json(bytes)?;
    let json = input::text(MANIFEST_FILE, bytes).map_err(|error| error.message)?;
    match serde_json::from_str::<Outline>(json)?.version {
        1..=VERSION => Ok(serde_json::from_str::<Manifest>(json)?.kernels),
        other => Err(format!("its format is version {other}").into()),
    }
}

pub fn tile_ir_sha256(kernel: &tile::Kernel) -> Option<String> {
    Some(sha256(kernel.to_string()))
}

/// Sorts the binaries that `wanted` does not replace into those that stay as they are, and those to
/// compile again. A binary stays if it is whole and from this same kernel. Both modes of a target
/// go together, since the names of their files depend on each other.
pub fn carry_over(
    folder: &Path,
    (earlier, kernel): (KernelEntry, &tile::Kernel),
    wanted: &[&Options],
) -> Result<(Vec<BinaryEntry>, Vec<Options>), Error> {
    let (name, before) = (&kernel.signature.name, &earlier.signature.name);
    if name != before {
        let found = format!("{} has the kernel `{before}` already", folder.display());
        let help = format!("`{name}` would share its files on Windows and macOS; rename it");
        return Err(Diagnostic::new(found).at(&kernel.location).with_help(help).into());
    }
    let is_same = earlier.tile_ir_sha256 == tile_ir_sha256(kernel);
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
