//! Runs any compiler's PTX or AMD code object, and prints what it executed as JSON. The benchmark
//! counts its peers with it.
//!
//! Its one argument is a JSON file with `binary` (a `.ptx` or `.hsaco` file), `entry`, `grid`,
//! `workgroup`, `dynamic_shared_bytes` and `arguments`. An argument is a 32-bit integer, or the
//! path of a buffer's file, which is rewritten after the launch.

use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};
use tilekiln_emulator::{Class, Kernel, Launch, Memory, amdgcn, ptx};

#[derive(Deserialize)]
struct Description {
    binary: PathBuf,
    entry: String,
    grid: [u32; 3],
    workgroup: [u32; 3],
    dynamic_shared_bytes: u32,
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Argument {
    Integer(i32),
    Buffer(PathBuf),
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = env::args_os().nth(1).ok_or("usage: launch DESCRIPTION.json")?;
    let description: Description = serde_json::from_slice(&fs::read(path)?)?;
    let Description { binary, entry, grid, workgroup, dynamic_shared_bytes, .. } = description;
    let kernel: Box<dyn Kernel> = if binary.extension().is_some_and(|ending| ending == "ptx") {
        Box::new(ptx::load(&fs::read_to_string(binary)?, &entry)?)
    } else {
        Box::new(amdgcn::load(&fs::read(binary)?, &entry)?)
    };

    let (mut memory, mut arguments, mut buffers) = (Memory::default(), Vec::new(), Vec::new());
    for argument in description.arguments {
        match argument {
            Argument::Integer(value) => arguments.extend(value.to_le_bytes()),
            Argument::Buffer(path) => {
                let address = memory.allocate(fs::read(&path)?)?;
                arguments.resize(arguments.len().next_multiple_of(8), 0);
                arguments.extend(address.to_le_bytes());
                buffers.push((path, address));
            }
        }
    }
    // Arguments that a compiler appends for itself are zeros.
    arguments.resize(arguments.len().max(kernel.argument_bytes()), 0);
    let launch = Launch { grid, workgroup, arguments: &arguments, dynamic_shared_bytes };
    let counts = kernel.run(&launch, &mut memory)?;
    for (path, address) in buffers {
        fs::write(path, memory.free(address)?)?;
    }

    let instructions = BTreeMap::from(Class::ALL.map(|class| (class.name(), counts.of(class))));
    let report = json!({
        "instructions": instructions,
        "moves": counts.moves,
        "global_read_bytes": counts.global_read_bytes,
        "global_written_bytes": counts.global_written_bytes,
    });
    println!("{report}");
    Ok(())
}
