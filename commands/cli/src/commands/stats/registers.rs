//! A binary's registers and spills, from an AMD code object's metadata or from NVIDIA's `ptxas`.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::process::Command;
use std::{fmt, io};
use tilekiln_driver::Resources;
use tilekiln_ir::Target;
use tilekiln_ir::target::Family;

#[derive(Debug, PartialEq, Serialize)]
pub struct Registers {
    /// The 32-bit registers of each lane.
    pub vector: u32,
    /// The registers of each AMD wave.
    scalar: Option<u32>,
    /// Registers that were spilled; for PTX, the 32-bit words that spill stores write.
    pub spills: u32,
    /// Each lane's scratch memory or stack frame.
    pub scratch_bytes: u32,
}

impl Registers {
    pub fn of(target: &Target, binary: &[u8]) -> Result<Option<Registers>> {
        match target.family {
            Family::Spirv => Ok(None),
            Family::Ptx => from_ptxas(target, binary),
            Family::Amdgcn => {
                let used = Resources::read(binary)?;
                let (spills, scratch_bytes) =
                    (used.vgpr_spills + used.sgpr_spills, used.scratch_bytes);
                Ok(Some(Registers {
                    vector: used.vgprs,
                    scalar: Some(used.sgprs),
                    spills,
                    scratch_bytes,
                }))
            }
        }
    }
}

pub fn why_unknown(target: &Target) -> &'static str {
    match target.family {
        Family::Ptx => "registers: put ptxas on PATH to see them",
        Family::Spirv | Family::Amdgcn => "registers: the driver decides them",
    }
}

fn from_ptxas(target: &Target, ptx: &[u8]) -> Result<Option<Registers>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("kernel.ptx");
    std::fs::write(&path, ptx)?;
    let mut ptxas = Command::new("ptxas");
    ptxas.args(["-v", "-arch", target.name, "-o"]).arg(path.with_extension("cubin")).arg(&path);
    let output = match ptxas.output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        output => output.context("cannot run ptxas")?,
    };
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "ptxas failed:\n{log}");
    parse_ptxas(&log).map(Some).with_context(|| format!("ptxas reported no registers:\n{log}"))
}

fn parse_ptxas(log: &str) -> Option<Registers> {
    let before = |unit| log.split_once(unit)?.0.split_whitespace().next_back()?.parse::<u32>().ok();
    Some(Registers {
        vector: before(" registers")?,
        scalar: None,
        spills: before(" bytes spill stores")?.div_ceil(4),
        scratch_bytes: before(" bytes stack frame")?,
    })
}

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} registers", self.vector)?;
        self.scalar.iter().try_for_each(|scalar| write!(f, " and {scalar} scalar ones"))?;
        write!(f, ", {} spills, {} scratch bytes", self.spills, self.scratch_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spills_are_read_from_the_log_of_ptxas() {
        let log = "    24 bytes stack frame, 40 bytes spill stores, 48 bytes spill loads\n\
                   ptxas info    : Used 255 registers, used 1 barriers, 8192 bytes smem\n";
        let expected = Registers { vector: 255, scalar: None, spills: 10, scratch_bytes: 24 };
        assert_eq!(parse_ptxas(log), Some(expected));
    }
}
