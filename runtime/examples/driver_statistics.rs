//! Prints, as JSON, what the compiler of the first Vulkan device makes of one target's modules in a
//! `tilekiln build` folder. `scripts/mesa-stats` runs it on Mesa's drivers.

use serde_json::{Value, json};
use std::process::ExitCode;
use tilekiln_runtime::{Device, ErrorKind, Library, Numerics, Result, driver_statistics};

fn report(folder: &str, target: &str) -> Result<Value> {
    let mut modules = Vec::new();
    for program in Library::open(folder)?.programs() {
        for numerics in [Numerics::Fast, Numerics::Exact] {
            let binary = match program.binary(target, numerics) {
                Err(error) if error.kind() == ErrorKind::Unsupported => continue,
                binary => binary?,
            };
            let statistics = driver_statistics(0, program.name(), &binary)?;
            let kernel = program.name();
            modules
                .push(json!({"kernel": kernel, "binary": binary.entry, "statistics": statistics}));
        }
    }
    let device = Device::open("vulkan")?;
    let description = device.description();
    Ok(json!({"device": description, "targets": description.targets(), "modules": modules}))
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, target] = arguments.as_slice() else {
        eprintln!("usage: driver_statistics FOLDER TARGET");
        return ExitCode::from(2);
    };
    match report(folder, target) {
        Ok(report) => println!("{report}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
