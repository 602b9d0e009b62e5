//! Writes the Rust of `tilekiln_runtime::include_launchers!`: a module for each verified kernel, and each plan.
//!
//! Names are identifiers, which verification has checked, and are written raw. All other text of a
//! user's goes in as a string literal.

mod plan;

use std::collections::BTreeSet;
use tilekiln_dsl::__private::Built;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{Signature, Tensor};
use tilekiln_ir::{Diagnostic, Element, tile};

const RUNTIME: &str = "::tilekiln_runtime";
const EMBEDDED: &str = "__tilekiln";

/// `embedding` is the file that defines `MANIFEST` and `FILES`, beside the one that gets this text.
pub(crate) fn source(
    kernels: &[tile::Kernel],
    plans: &[Built],
    embedding: &str,
) -> Result<String, Diagnostic> {
    let all =
        kernels.iter().map(|it| &it.signature.name).chain(plans.iter().map(|it| &it.plan.name));
    let mut seen = BTreeSet::new();
    if let Some(name) = all.clone().find(|name| !seen.insert(*name)) {
        let found = Diagnostic::new(format!("two kernels or plans are named `{name}`"));
        return Err(found.with_help("rename the plan's file"));
    }
    let mut names = Names::of(all);
    let embedded = names.fresh(EMBEDDED);
    let modules = kernels.iter().map(|kernel| {
        let name = names.spell(&kernel.signature.name);
        module(kernel, &name, &embedded)
    });
    let mut modules: String = modules.collect();
    for built in plans {
        modules += &plan::module(built, &names.spell(&built.plan.name), &embedded)?;
    }
    Ok(format!(
        "#[allow(dead_code)]
mod {embedded} {{
    use ::std::sync::LazyLock;
    use {RUNTIME}::{{Library, Result}};

    ::core::include!({embedding:?});

    pub static LIBRARY: LazyLock<Result<Library>> =
        LazyLock::new(|| {RUNTIME}::built_library!(MANIFEST, FILES));
}}

/// Opens the best GPU that the kernels are built for, or else `cpu`.
#[allow(dead_code, unreachable_pub, clippy::pedantic)]
pub fn best_device() -> {RUNTIME}::Result<{RUNTIME}::Device> {{
    {RUNTIME}::typed::best_device(&{embedded}::LIBRARY)
}}
{modules}"
    ))
}

/// The names of one Rust scope.
struct Names(BTreeSet<String>);

impl Names {
    fn of<'a>(names: impl Iterator<Item = &'a String>) -> Names {
        Names(names.cloned().collect())
    }

    /// One of the names that the scope was made with.
    fn spell(&mut self, name: &str) -> String {
        let has_no_raw_form = ["_", "crate", "self", "Self", "super"].contains(&name);
        if has_no_raw_form { self.fresh(name) } else { format!("r#{name}") }
    }

    fn fresh(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

fn rust_type(element: Element) -> String {
    match element {
        Element::E4M3 | Element::E5M2 => format!("typed::{element:?}"),
        Element::F16 | Element::BF16 => format!("typed::{element}"),
        _ => element.to_string(),
    }
}

fn field(doc: &str, name: &str, ty: &str) -> String {
    format!("        #[doc = {doc:?}]\n        pub {name}: {ty},\n")
}

fn module(kernel: &tile::Kernel, module: &str, embedded: &str) -> String {
    let (signature, tile_ir) = (&kernel.signature, kernel.to_string());
    let name = &signature.name;
    let summary = signature.summary.split_whitespace().collect::<Vec<_>>().join(" ");
    let doc = format!("The kernel `{name}`. {summary}");
    let (arguments, weights) = (arguments(signature), weights(signature));
    format!(
        "
#[doc = {doc:?}]
#[allow(dead_code, nonstandard_style, unreachable_pub, rustdoc::all, clippy::all, clippy::pedantic)]
pub mod {module} {{
    use {RUNTIME}::{{Device, Launch, LoadOptions, Report, Result, typed}};

    /// The kernel on a device. A clone is the same kernel.
    #[derive(Clone, Debug)]
    pub struct Kernel(typed::Launcher);

    /// Loads the fastest binary that fits the device, in `fast` numerics.
    pub fn load(device: &Device) -> Result<Kernel> {{
        load_with(device, &LoadOptions::new())
    }}

    /// Loads the target and the numerics that `options` asks for.
    pub fn load_with(device: &Device, options: &LoadOptions) -> Result<Kernel> {{
        let library = &super::{embedded}::LIBRARY;
        typed::Launcher::load(library, {name:?}, TILE_IR, device, options).map(Kernel)
    }}

    impl Kernel {{
        /// Checks the arguments, runs the kernel and waits for it.
        pub fn launch(&self, arguments: Arguments<'_>) -> Result<Report> {{
            self.bind(arguments)?.run()
        }}

        /// The kernel as the runtime has it, with its signature and target.
        pub fn untyped(&self) -> &{RUNTIME}::Kernel {{
            &self.0.kernel
        }}
    }}

    /// Takes a kernel that was loaded from another program with this signature.
    impl ::core::convert::TryFrom<{RUNTIME}::Kernel> for Kernel {{
        type Error = {RUNTIME}::Error;

        fn try_from(kernel: {RUNTIME}::Kernel) -> Result<Kernel> {{
            typed::Launcher::adopt(&super::{embedded}::LIBRARY, {name:?}, kernel).map(Kernel)
        }}
    }}
{arguments}{weights}
    const TILE_IR: &str = {tile_ir:?};
}}
"
    )
}

fn arguments(signature: &Signature) -> String {
    let Signature { scalars, tensors, .. } = signature;
    let is_strided = |tensor: &Tensor| tensor.storage.is_strided();
    let is_extent = |name: &String| {
        let extent = Expr::Scalar(name.clone());
        tensors.iter().any(|tensor| !is_strided(tensor) && tensor.extents.contains(&extent))
    };
    let scalars: Vec<_> = scalars.iter().filter(|scalar| !is_extent(&scalar.name)).collect();
    let names = scalars.iter().map(|scalar| &scalar.name);
    let mut names = Names::of(names.chain(tensors.iter().map(|tensor| &tensor.name)));
    let (mut fields, mut numbers, mut given) = (String::new(), String::new(), String::new());
    for scalar in scalars {
        let name = names.spell(&scalar.name);
        fields += &field("A scalar.", &name, &rust_type(scalar.element));
        numbers += &format!("({:?}, f64::from(arguments.{name})), ", scalar.name);
    }
    for tensor in tensors {
        let name = names.spell(&tensor.name);
        let extents: Vec<_> = tensor.extents.iter().map(Expr::to_string).collect();
        let (role, borrow) = if tensor.writable { ("output", "mut ") } else { ("input", "") };
        let holds = if is_strided(tensor) { "that holds a strided view " } else { "" };
        let doc = format!("An {role} {holds}of the extents `[{}]`.", extents.join(", "));
        let ty = format!("&'a {borrow}typed::Tensor<{}>", rust_type(tensor.element));
        fields += &field(&doc, &name, &ty);
        given += &format!("typed::Given::of(arguments.{name}), ");
    }
    let mut weights = "None".to_owned();
    if !signature.weights.is_empty() {
        let name = names.fresh("weights");
        fields += &field("What [`Kernel::pack`] made.", &name, "&'a Packed");
        weights = format!("Some(&arguments.{name}.0)");
    } else if tensors.is_empty() {
        let unused = "::core::marker::PhantomData<&'a ()>";
        fields += &field("The kernel has no buffers.", &names.fresh("nothing"), unused);
    }
    format!(
        "
    /// What one launch takes. A scalar that is an extent of a tensor is taken from that tensor.
    #[derive(Debug)]
    pub struct Arguments<'a> {{
{fields}    }}

    impl Kernel {{
        /// Checks the arguments, and makes a launch that can run any number of times.
        #[allow(unused_variables)]
        pub fn bind(&self, arguments: Arguments<'_>) -> Result<Launch> {{
            self.0.bind(&[{numbers}], &[{given}], {weights})
        }}
    }}
"
    )
}

fn weights(signature: &Signature) -> String {
    if signature.weights.is_empty() {
        return String::new();
    }
    let mut names = Names::of(signature.weights.iter().map(|weight| &weight.name));
    let (mut fields, mut given) = (String::new(), String::new());
    for weight in &signature.weights {
        let (name, doc) =
            (names.spell(&weight.name), format!("Of the shape `{:?}`.", weight.shape));
        fields += &field(&doc, &name, &format!("&'a [{}]", rust_type(weight.element)));
        given += &format!("({:?}, &typed::weight_bytes(weights.{name})[..]), ", weight.name);
    }
    let image = signature.weight_image_bytes.map_or_else(String::new, |bytes| {
        format!(
            "
        /// As [`Kernel::pack`], from the weight image of {bytes} bytes.
        pub fn pack_image(&self, image: &[u8]) -> Result<Packed> {{
            self.0.kernel.pack({RUNTIME}::Weights::Image(image)).map(Packed)
        }}
"
        )
    });
    format!(
        "
    /// The weights on the host, each row-major.
    #[derive(Clone, Copy, Debug)]
    pub struct Weights<'a> {{
{fields}    }}

    /// The weights on the device, for the [`Kernel`] that packed them. A clone shares them.
    #[derive(Clone, Debug)]
    pub struct Packed({RUNTIME}::PackedWeights);

    /// Takes what the [untyped](Kernel::untyped) kernel packed. Binding checks whose they are.
    impl ::core::convert::From<{RUNTIME}::PackedWeights> for Packed {{
        fn from(weights: {RUNTIME}::PackedWeights) -> Packed {{
            Packed(weights)
        }}
    }}

    impl Kernel {{
        /// Puts weights on the device in this kernel's layout, for any number of launches.
        pub fn pack(&self, weights: Weights<'_>) -> Result<Packed> {{
            self.0.kernel.pack({RUNTIME}::Weights::Tensors(&[{given}])).map(Packed)
        }}

        /// As [`Kernel::pack`], from the tensors of a checkpoint whose names start with `prefix`.
        pub fn pack_from(&self, checkpoint: &{RUNTIME}::Checkpoint, prefix: &str) -> Result<Packed> {{
            self.0.kernel.pack_from(checkpoint, prefix).map(Packed)
        }}
{image}    }}
"
    )
}
