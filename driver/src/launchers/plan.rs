//! Writes the module of one plan.

use super::{Names, RUNTIME, field, rust_type};
use std::collections::BTreeMap;
use tilekiln_dsl::__private::Built;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::plan::{Plan, Role};

pub(super) fn module(
    Built { plan, kernels }: &Built,
    module: &str,
    embedded: &str,
) -> Result<String, Diagnostic> {
    let (doc, json) =
        (format!("The plan `{}`. {}", plan.name, plan.summary), serde_json::to_string(plan));
    let json = json.map_err(Diagnostic::internal)?;
    let tile_ir: Vec<_> = kernels.iter().map(|(_, ir)| ir.to_string()).collect();
    let has_weights = kernels.iter().any(|(_, ir)| !ir.signature.weights.is_empty());
    let ([fields, given, weights], [parameters, usual, set]) =
        (arguments(plan, has_weights), parameters(plan));
    Ok(format!(
        "
#[doc = {doc:?}]
#[allow(dead_code, nonstandard_style, unreachable_pub, rustdoc::all, clippy::all, clippy::pedantic)]
pub mod {module} {{
    use {RUNTIME}::{{Checkpoint, Device, Graph, LoadOptions, Result, typed}};

    /// The plan's kernels on a device. A clone is the same plan.
    #[derive(Clone, Debug)]
    pub struct Plan(typed::PlanLauncher);

    /// The weights on the device, for the [`Plan`] that packed them. A clone shares them.
    #[derive(Clone, Debug)]
    pub struct Packed({RUNTIME}::plan::Packed);

    /// What one run takes. Its sizes are taken from the inputs.
    #[derive(Debug)]
    pub struct Arguments<'a> {{
{fields}    }}

    /// The parameters that neither the inputs nor the kernels decide. The default is the file's.
    #[derive(Clone, Copy, Debug)]
    pub struct Parameters {{
{parameters}    }}

    impl ::core::default::Default for Parameters {{
        fn default() -> Parameters {{
            Parameters {{ {usual} }}
        }}
    }}

    /// Loads the fastest binaries that fit the device, in `fast` numerics.
    pub fn load(device: &Device) -> Result<Plan> {{
        load_with(device, &LoadOptions::new())
    }}

    /// Loads the target and the numerics that `options` asks for.
    pub fn load_with(device: &Device, options: &LoadOptions) -> Result<Plan> {{
        typed::PlanLauncher::load(&super::{embedded}::LIBRARY, PLAN, TILE_IR, device, options).map(Plan)
    }}

    impl Plan {{
        /// Puts every step's weights on the device, for any number of runs.
        pub fn pack(&self, checkpoint: &Checkpoint) -> Result<Packed> {{
            self.0.pack(checkpoint).map(Packed)
        }}

        /// Checks the arguments, runs the steps and waits for the last.
        pub fn launch(&self, arguments: Arguments<'_>) -> Result<()> {{
            self.bind(arguments)?.run()
        }}

        /// Checks the arguments, and makes a graph that can run any number of times.
        pub fn bind(&self, arguments: Arguments<'_>) -> Result<Graph> {{
            self.bind_with(arguments, ::core::default::Default::default())
        }}

        /// As [`Plan::bind`], with other parameters.
        #[allow(unused_variables)]
        pub fn bind_with(&self, arguments: Arguments<'_>, parameters: Parameters) -> Result<Graph> {{
            self.0.bind(&[{set}], &[{given}], {weights})
        }}
    }}

    const PLAN: &str = {json:?};
    const TILE_IR: &[&str] = &{tile_ir:?};
}}
"
    ))
}

/// The field of each name. Its dots become `_`.
fn fields_of<'a>(all: impl Iterator<Item = &'a String> + Clone) -> (Names, Vec<String>) {
    let mut names = Names::of(all.clone());
    let mut seen = std::collections::BTreeSet::new();
    let fields = all.map(|name| match name.contains('.') || !seen.insert(name) {
        true => names.fresh(&format!(
            "{}{}",
            name.replace('.', "_"),
            if name.contains('.') { "" } else { "_out" }
        )),
        false => names.spell(name),
    });
    let fields = fields.collect();
    (names, fields)
}

/// The fields of `Arguments`, its tensors as the runtime takes them, and its weights.
fn arguments(plan: &Plan, has_weights: bool) -> [String; 3] {
    let ports = plan.tensors.iter().filter(|tensor| tensor.role != Role::Result);
    let ports = ports.chain(plan.outputs.iter().map(|(_, tensor)| tensor));
    let (mut names, spelt) = fields_of(ports.clone().map(|tensor| &tensor.name));
    let (values, mut fields, mut given) =
        (plan.values(&BTreeMap::new()), String::new(), String::new());
    for (tensor, name) in ports.zip(spelt) {
        let (role, borrow) = match tensor.role {
            Role::Input => ("An input", ""),
            Role::State => ("A state, which starts as zeros and which each run changes,", "mut "),
            Role::Result => ("An output", "mut "),
        };
        let extents = Vec::from_iter(tensor.extents.iter().map(|it| values[it.0 as usize] as u32));
        let doc = format!("{role} of the extents `{extents:?}` at the plan's own sizes.");
        fields += &field(
            &doc,
            &name,
            &format!("&'a {borrow}typed::Tensor<{}>", rust_type(tensor.element)),
        );
        given += &format!("typed::Given::of(arguments.{name}), ");
    }
    let mut weights = "None".to_owned();
    if has_weights {
        let name = names.fresh("weights");
        fields += &field("What [`Plan::pack`] made.", &name, "&'a Packed");
        weights = format!("Some(&arguments.{name}.0)");
    } else if fields.is_empty() {
        fields +=
            &field("The plan has no buffers.", "nothing", "::core::marker::PhantomData<&'a ()>");
    }
    [fields, given, weights]
}

/// The fields of `Parameters`, their defaults, and their values as the runtime takes them.
fn parameters(plan: &Plan) -> [String; 3] {
    let (values, mut inferred) = (plan.values(&BTreeMap::new()), BTreeMap::new());
    let ports = plan.tensors.iter().enumerate().filter(|(_, tensor)| tensor.role != Role::Result);
    let shapes = ports
        .map(|(at, it)| (at, it.extents.iter().map(|it| values[it.0 as usize] as u64).collect()));
    plan.infer(&Vec::from_iter(shapes), &mut inferred);
    let free = plan
        .variables
        .iter()
        .enumerate()
        .filter(|(at, it)| !plan.fixes(*at) && !inferred.contains_key(&it.0));
    let mut parts = <[String; 3]>::default();
    for ((_, (name, value)), spelt) in free.clone().zip(fields_of(free.map(|(_, it)| &it.0)).1) {
        parts[0] += &field(&format!("By default {value}."), &spelt, "f64");
        parts[1] += &format!("{spelt}: {value:?}, ");
        parts[2] += &format!("({name:?}, parameters.{spelt}), ");
    }
    parts
}
