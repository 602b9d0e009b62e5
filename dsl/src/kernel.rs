//! A kernel as a value: a name, and a way to build its tile IR.

use crate::declare::default_case;
use crate::descriptor::{
    self, Added, Content, Entry, File, Findings, Library, Node, Operation, Origin, Settings,
};
use crate::phase::Phase;
use crate::test_data::TestData;
use crate::tuning::{Tunable, every_build};
use crate::{Element, context};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tilekiln_ir::signature::Signature;
use tilekiln_ir::tile::{self, Op};
use tilekiln_ir::{Diagnostic, Location};

/// Enough for sums over the deepest repeats, which follow one another.
const MOST_ATTEMPTS: usize = 16;

/// A kernel, ready to be compiled. A `#[kernel]` function returns one, and a descriptor makes one.
///
/// Making one is cheap and cannot fail: its errors are reported when it is compiled.
#[derive(Clone)]
pub struct Kernel {
    name: String,
    location: Location,
    body: Body,
    operations: Vec<Added>,
    specialised: Vec<(String, i32)>,
    pub(crate) settings: Settings,
    /// In place of its own.
    pub(crate) bench_case: Option<BTreeMap<String, f64>>,
    pub(crate) test_data: Vec<TestData>,
}

#[derive(Clone)]
enum Body {
    Rust(Arc<dyn Fn() + Send + Sync>),
    Descriptor(File),
}

impl Kernel {
    /// The kernel that `text` describes. `path` gives its name (the file's stem), the place in
    /// messages, and the folder in which `extends` looks.
    pub fn from_descriptor(path: impl AsRef<Path>, text: impl Into<String>) -> Kernel {
        Kernel::described(path.as_ref(), Origin::Given(text.into()), &[])
    }

    /// The kernel that a file describes. The file is read when the kernel is compiled.
    pub fn from_descriptor_file(path: impl AsRef<Path>) -> Kernel {
        Kernel::described(path.as_ref(), Origin::Disk, &[])
    }

    /// Lets a descriptor call `function` as `name`, in an epilogue or any other expression.
    /// `parameters` names its parameters, for labelled operands and `[defaults]`. It hides a
    /// built-in operation of that name.
    ///
    /// ```
    /// # use tilekiln_dsl::*;
    /// fn leaky(x: Tile<F32>, slope: f64) -> Tile<F32> {
    ///     select(x.lt(0.0), x * slope, x)
    /// }
    ///
    /// // epilogue = ["leaky(slope = 0.1)"]
    /// let layer = Kernel::from_descriptor_file("layer.toml");
    /// let layer = layer.with_operation("leaky", ["x", "slope"], leaky);
    /// ```
    #[must_use]
    pub fn with_operation<Types, const N: usize>(
        mut self,
        name: &'static str,
        parameters: [&'static str; N],
        function: impl Operation<Types, N>,
    ) -> Kernel {
        self.operations.push(Added::new(name, parameters, function));
        self
    }

    /// Lets a descriptor call the operations that were added to `other`.
    #[must_use]
    pub fn with_operations_of(mut self, other: &Kernel) -> Kernel {
        self.operations.extend_from_slice(&other.operations);
        self
    }

    /// Whether this is the descriptor at `path`.
    pub fn is_read_from(&self, path: &Path) -> bool {
        let Body::Descriptor(file) = &self.body else { return false };
        let paths = file.path.canonicalize().ok().zip(path.canonicalize().ok());
        paths.is_some_and(|(own, other)| own == other)
    }

    /// One of the descriptors in `library`, which holds the path and text of each.
    pub fn embedded(path: &str, text: impl Into<Cow<'static, str>>, library: Library) -> Kernel {
        Kernel::described(Path::new(path), Origin::Embedded(text.into()), library)
    }

    /// Lets a descriptor extend those in `library`, where no file of that name lies beside it.
    #[must_use]
    pub fn with_library(mut self, library: Library) -> Kernel {
        if let Body::Descriptor(file) = &mut self.body {
            file.library = library;
        }
        self
    }

    /// The files that building it reads, for a build script to watch.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut read = Vec::new();
        if let Body::Descriptor(file) = &self.body {
            file.load(&mut read);
        }
        read
    }

    fn described(path: &Path, origin: Origin, library: Library) -> Kernel {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let location = Location::new(path.display().to_string(), 1, 1);
        let body = Body::Descriptor(File { path: path.to_owned(), origin, library });
        Kernel::new(spelt_in_ascii(&stem), location, body)
    }

    fn new(name: String, location: Location, body: Body) -> Kernel {
        Kernel {
            name,
            location,
            body,
            operations: Vec::new(),
            specialised: Vec::new(),
            settings: Settings::default(),
            bench_case: None,
            test_data: Vec::new(),
        }
    }

    /// Its name, which is also its entry point.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same kernel under another name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Kernel {
        Kernel { name: name.into(), ..self }
    }

    /// The kernel for just one value of an `i32` scalar, which the compiler takes for a constant. It may
    /// then also resize tiles to suit the GPU. The name gains the scalar's, and the value: `matmul_m16`.
    #[must_use]
    pub fn specialised(mut self, scalar: &str, value: i32) -> Kernel {
        self.specialised.push((scalar.into(), value));
        self.suffixed(scalar, value)
    }

    /// The descriptor with another value for a parameter: a number, `true` or `false`, the name of an
    /// operation or a type, or any other expression. The name gains both: `linear_outputs10`.
    #[must_use]
    pub fn with_parameter(mut self, parameter: &str, value: impl fmt::Display) -> Kernel {
        let place = self.location.clone();
        let node = Node { place: place.clone(), content: Content::Text(value.to_string()) };
        self.settings.parameters.push(Entry { key: parameter.into(), place, node });
        self.suffixed(parameter, value)
    }

    fn suffixed(self, name: &str, value: impl fmt::Display) -> Kernel {
        let suffix = spelt_in_ascii(&format!("_{name}{value}").replace('-', "m"));
        Kernel { name: self.name + &suffix, ..self }
    }

    pub(crate) fn file(&self) -> Option<&File> {
        match &self.body {
            Body::Descriptor(file) => Some(file),
            Body::Rust(_) => None,
        }
    }

    /// Its tile IR, or what is wrong with it.
    pub fn build(&self) -> Result<tile::Kernel, Vec<Diagnostic>> {
        self.build_finding(&mut Findings::default())
    }

    pub(crate) fn build_finding(
        &self,
        findings: &mut Findings,
    ) -> Result<tile::Kernel, Vec<Diagnostic>> {
        every_build(|tunables| self.build_marking(&mut None, tunables, findings))
    }

    /// Its first build, with each traced tile and the end of each of a descriptor's phases marked.
    pub fn build_with_phases(&self) -> Result<(tile::Kernel, Vec<Phase>), Vec<Diagnostic>> {
        let mut phases = Some(Vec::new());
        let kernel = self.build_marking(&mut phases, &mut Vec::new(), &mut Findings::default())?;
        Ok((kernel, phases.unwrap_or_default()))
    }

    /// Only a failed build shows that a sum is read after an outer repeat, and so must run over that too.
    fn build_marking(
        &self,
        phases: &mut Option<Vec<Phase>>,
        tunables: &mut Vec<Tunable>,
        findings: &mut Findings,
    ) -> Result<tile::Kernel, Vec<Diagnostic>> {
        let mut attempts = 1..MOST_ATTEMPTS;
        loop {
            let before = findings.carried.clone();
            phases.iter_mut().for_each(Vec::clear);
            let built = self.build_once(phases, tunables, findings);
            if built.is_ok() || findings.carried == before || attempts.next().is_none() {
                return built;
            }
        }
    }

    fn build_once(
        &self,
        phases: &mut Option<Vec<Phase>>,
        tunables: &mut Vec<Tunable>,
        findings: &mut Findings,
    ) -> Result<tile::Kernel, Vec<Diagnostic>> {
        tile::check_identifier(&self.name).map_err(|error| vec![error.at(&self.location)])?;
        let mut signature = Signature::default();
        signature.name = self.name.clone();
        let mut kernel = context::build(signature, &self.location, || {
            context::update(|context| {
                (context.phases, context.tunables) = (phases.take(), take(tunables))
            });
            match &self.body {
                Body::Rust(_)
                    if let Some(Entry { place, .. }) = self.settings.parameters.first() =>
                {
                    let found =
                        format!("`{}` is written in Rust, and has no parameters to set", self.name);
                    let help = "only a descriptor has, such as `nn/linear`";
                    context::report::<()>(Diagnostic::new(found).with_help(help).at(place));
                }
                Body::Rust(body) => body(),
                Body::Descriptor(file) => {
                    descriptor::build(file, &self.operations, &self.settings, findings)
                        .unwrap_or_else(|| {
                            context::require(
                                context::has_failed(),
                                Diagnostic::internal("a silent failure"),
                            );
                        })
                }
            }
            self.test_data.iter().for_each(TestData::apply);
            context::update(|context| {
                (*phases, *tunables) = (context.phases.take(), take(&mut context.tunables))
            });
        })?;
        check_outputs(&kernel, &self.body)?;
        if kernel.signature.test_cases.is_empty() {
            kernel.signature.test_cases = default_case(&kernel.signature).into_iter().collect();
        }
        if self.bench_case.is_some() {
            kernel.signature.bench_case.clone_from(&self.bench_case);
        }
        if !self.specialised.is_empty() {
            tile::specialise(&mut kernel, &self.specialised)
                .map_err(|error| vec![error.at(&self.location)])?;
        }
        Ok(kernel)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A file's stem as a kernel's name: `my layer` is `my_layer`, and `größe` is `gruf6udfe`.
pub(crate) fn spelt_in_ascii(stem: &str) -> String {
    let spelt = stem.chars().map(|character| match character {
        _ if character.is_ascii_alphanumeric() => character.to_string(),
        _ if character.is_ascii() => "_".to_owned(),
        _ => format!("u{:x}", u32::from(character)),
    });
    let before = if stem.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    [before.to_owned()].into_iter().chain(spelt).collect()
}

fn check_outputs(kernel: &tile::Kernel, body: &Body) -> Result<(), Vec<Diagnostic>> {
    let tensors = &kernel.signature.tensors;
    let mut unwritten: Vec<bool> = tensors.iter().map(|tensor| tensor.writable).collect();
    kernel.body.walk(&mut |inst| {
        if let Op::Store(tensor, ..) | Op::Atomic(_, tensor, ..) = inst.op {
            unwritten[tensor as usize] = false;
        }
    });
    let errors = tensors.iter().zip(unwritten).filter(|pair| pair.1).map(|(tensor, _)| {
        let declared = match body {
            Body::Descriptor(file) => descriptor::place_of_tensor(file, &tensor.name),
            Body::Rust(_) => None,
        };
        Diagnostic::new(format!("the output `{}` is never written", tensor.name))
            .with_help("store a tile in it, or make it an input")
            .at(declared.as_ref().unwrap_or(&kernel.location))
    });
    let errors: Vec<_> = errors.collect();
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// The kernel of a `#[kernel]` function. Its name is `parts`, joined by `_`.
#[track_caller]
pub fn rust_kernel(
    parts: &[&dyn fmt::Display],
    summary: &'static str,
    body: impl Fn() + Send + Sync + 'static,
) -> Kernel {
    let spelt = |part: &&dyn fmt::Display| part.to_string().replace('-', "m").replace('.', "p");
    let body = Arc::new(move || {
        context::update(|context| context.builder.signature.summary = summary.to_owned());
        body();
    });
    let name = parts.iter().map(spelt).collect::<Vec<_>>().join("_");
    Kernel::new(name, context::here(), Body::Rust(body))
}

/// How a type parameter is spelt in a kernel's name.
pub fn element_name<E: Element>() -> &'static str {
    E::KNOWN.map_or("any", |element| element.name())
}
