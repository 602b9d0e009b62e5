//! Compiles the library's kernels for a device as they are needed, and binds them.

use anyhow::Result;
use std::cell::RefCell;
use std::collections::HashMap;
use tilekiln_driver::{Compiler, Options};
use tilekiln_runtime::{
    Arguments, Binary, Buffer, Device, Error, ErrorKind, Kernel, Launch, LoadOptions, Program,
};

pub struct Accelerator {
    pub device: Device,
    options: LoadOptions,
    /// A kernel's name has its types and constants.
    loaded: RefCell<HashMap<String, Kernel>>,
}

impl Accelerator {
    pub fn new(device: Device, target: Option<&str>) -> Accelerator {
        let options = target.into_iter().fold(LoadOptions::new(), LoadOptions::target);
        Accelerator { device, options, loaded: RefCell::default() }
    }

    /// `tensors` are in the order of the kernel's parameters.
    pub fn bind(
        &self,
        source: tilekiln_dsl::Kernel,
        scalars: &[(&str, f64)],
        tensors: &[&Buffer],
    ) -> Result<Launch> {
        let mut loaded = self.loaded.borrow_mut();
        if !loaded.contains_key(source.name()) {
            loaded
                .insert(source.name().into(), self.device.load(&program(&source)?, &self.options)?);
        }
        let kernel = &loaded[source.name()];
        let mut arguments =
            scalars.iter().fold(Arguments::new(), |all, &(name, value)| all.scalar(name, value));
        for (declared, buffer) in kernel.signature().tensors.iter().zip(tensors) {
            arguments = arguments.tensor(&declared.name, buffer);
        }
        Ok(kernel.bind(&arguments)?)
    }
}

fn program(source: &tilekiln_dsl::Kernel) -> Result<Program> {
    let (ir, source) = (source.build().map_err(tilekiln_driver::Error::from)?, source.clone());
    let compile = move |target: &str, numerics| {
        let binary = Options::new(target, numerics)
            .and_then(|options| Compiler::new().compile(&source, &options));
        binary
            .map(|it| Binary::new(it.entry, it.bytes))
            .map_err(|error| Error::new(ErrorKind::Failed, error))
    };
    // SAFETY: this is tilekiln's compiler, on the kernel whose signature the program has.
    Ok(unsafe { Program::new(ir.signature.clone()).with_tile_ir(ir).with_compiler(compile) })
}
