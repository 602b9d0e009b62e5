//! Tensors that know their element type and extents, for the launchers that a build script
//! generates. [`include_launchers!`](crate::include_launchers) describes those.

mod launcher;
mod plan;
mod tensor;
mod value;

pub use half::{bf16, f16};
#[doc(hidden)]
pub use launcher::{Given, Launcher, best_device, weight_bytes};
#[doc(hidden)]
pub use plan::PlanLauncher;
pub use tensor::Tensor;
pub use value::{E4M3, E5M2, Value};

/// Defines a module for each kernel that the package's build script gave to
/// `tilekiln_driver::build_script`, with the kernel's name. It embeds the binaries, and defines
/// `best_device()`, which opens the best GPU that they are built for, or else `cpu`.
///
/// | Item | What it is |
/// |---|---|
/// | `load(&device)`, `load_with(&device, &options)` | The `Kernel`, on any device, `cpu` included |
/// | `Arguments` | A field for each [`Tensor`](crate::typed::Tensor), for the packed `weights`, and for each scalar that is not itself an extent of a tensor |
/// | `Kernel::launch(arguments)` | Checks the arguments, runs the kernel and waits for it |
/// | `Kernel::bind(arguments)` | Checks them, and gives a [`Launch`](crate::Launch) to run later |
/// | `Weights`, `Kernel::pack(weights)` | A row-major slice for each weight, and their `Packed` form on the device |
/// | `Kernel::pack_image(bytes)` | The same, for a kernel that has a weight image |
/// | `Kernel::try_from(kernel)`, `Packed::from(weights)` | The typed forms of a [`Kernel`](crate::Kernel) with this signature, and of weights that it packed |
///
/// A plan's module has `load` and `load_with` too, which give its `Plan`:
///
/// | Item | What it is |
/// |---|---|
/// | `Arguments` | A field for each input, state and output, and for the packed `weights` |
/// | `Plan::pack(&checkpoint)` | The `Packed` weights of every step, from a [`Checkpoint`](crate::Checkpoint) |
/// | `Plan::launch(arguments)` | Checks the arguments, runs the steps and waits for the last |
/// | `Plan::bind(arguments)` | Checks them, and gives a [`Graph`](crate::Graph) to run any number of times |
/// | `Parameters`, `Plan::bind_with(arguments, parameters)` | The same, with other values for the parameters that neither the inputs nor the kernels decide |
///
/// A name that Rust does not allow even with `r#`, such as `self`, gets a `_` at its end.
#[macro_export]
macro_rules! include_launchers {
    () => {
        ::core::include!(::core::concat!(
            ::core::env!(
                "OUT_DIR",
                "this package needs a build.rs that calls `tilekiln_driver::build_script`"
            ),
            "/tilekiln-launchers.rs"
        ));
    };
}
