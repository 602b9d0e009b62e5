//! Finds and builds the kernels of a plan's steps, each once.

use super::super::document::{Content, Entry, Node, every, refuse_at};
use super::super::first_input;
use super::super::settings::{Findings, Settings};
use super::Wiring;
use super::steps::Round;
use crate::context::report;
use crate::{Diagnostic, Kernel};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;
use tilekiln_ir::{Location, tile};

/// Each takes milliseconds to build, and up to seconds to compile.
const MOST_BUILDS: usize = 2048;

/// What a step's `kernel` names.
pub struct Found {
    kernel: Kernel,
    pub first_input: Option<String>,
}

/// A kernel with a step's settings.
pub struct Variant {
    kernel: Kernel,
    pub ir: tile::Kernel,
    pub leading: Vec<String>,
    /// Whether the step has changed it. If so, it is compiled to suit the step's sizes.
    is_set: bool,
    /// What tells it from any other kernel.
    identity: Rc<str>,
}

#[derive(Default)]
pub struct Kernels {
    found: HashMap<String, Option<Rc<Found>>>,
    /// By the kernel, its parameters and its inputs.
    variants: HashMap<String, Option<Rc<Variant>>>,
    /// Places in `used`, by identity and by the scalars that it is specialised for.
    places: HashMap<(Rc<str>, Vec<i32>), usize>,
    used: Vec<(Kernel, tile::Kernel)>,
}

impl Kernels {
    pub fn finish(self) -> Vec<(Kernel, tile::Kernel)> {
        self.used
    }

    /// Its place among the plan's kernels. `special` are the scalars to specialise it for.
    pub fn used(
        &mut self,
        variant: &Variant,
        scalars: BTreeMap<String, f64>,
        special: &[(&str, i32)],
        place: &Location,
    ) -> Option<usize> {
        let key = (variant.identity.clone(), special.iter().map(|it| it.1).collect());
        if let Some(&known) = self.places.get(&key) {
            return Some(known);
        }
        self.check_count(place)?;
        let (mut kernel, mut ir) = (variant.kernel.clone(), variant.ir.clone());
        if variant.is_set || !special.is_empty() {
            kernel.bench_case = Some(scalars);
            kernel = special
                .iter()
                .fold(kernel, |kernel, &(name, value)| kernel.specialised(name, value));
            ir = reported(kernel.build())?;
        }
        self.used.push((kernel, ir));
        Some(*self.places.entry(key).or_insert(self.used.len() - 1))
    }

    fn check_count(&self, place: &Location) -> Option<()> {
        if self.variants.len().max(self.used.len()) >= MOST_BUILDS {
            let allowed = format!(
                "the limit is {MOST_BUILDS} combinations of a kernel, its parameters and its inputs' shapes"
            );
            return refuse_at(place, "this plan has too many kernels", allowed);
        }
        Some(())
    }

    /// A kernel that needs no settings.
    pub fn plain(kernel: Kernel) -> Option<Variant> {
        let ir = reported(kernel.build())?;
        Some(Variant { identity: identity(&ir), kernel, ir, leading: Vec::new(), is_set: false })
    }
}

fn reported<T>(result: Result<T, Vec<Diagnostic>>) -> Option<T> {
    result.map_err(|errors| errors.into_iter().for_each(|error| _ = report::<()>(error))).ok()
}

fn identity(ir: &tile::Kernel) -> Rc<str> {
    ir.builds().map(ToString::to_string).collect::<String>().into()
}

fn written(node: &Node) -> String {
    match &node.content {
        Content::Text(text) => text.clone(),
        Content::Number(number) => number.to_string(),
        Content::Truth(truth) => truth.to_string(),
        Content::List(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(written)).join(","))
        }
        Content::Table(_) => String::new(),
    }
}

/// FNV-1a, which gives a variant the same name in every release, as tuning files need.
fn digest(text: &str) -> u32 {
    text.bytes()
        .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// What a step says that it runs.
pub fn kernel_of(step: &Node) -> Option<&Node> {
    step.get("kernel").or(step.get("name"))
}

impl Wiring<'_> {
    pub(super) fn find_kernel(&mut self, step: &Node) -> Option<Rc<Found>> {
        let (node, plan) = (kernel_of(step)?, self.source);
        let (name, folder) = (node.text()?, plan.file.path.parent().unwrap_or(Path::new("")));
        let find = || {
            let found = plan.shelf.find(name, folder).and_then(|found| {
                found.ok_or_else(|| {
                    match self.root.get("group").and_then(|groups| groups.get(name)) {
                        Some(_) => {
                            Diagnostic::new(format!("`{name}` is a group, and not a kernel"))
                                .with_help(format!("write `group = \"{name}\"`"))
                        }
                        None => plan.shelf.missing(name, folder),
                    }
                })
            });
            let kernel = found.map_or_else(|error| report(error.at(&node.place)), Some)?;
            let first_input = match kernel.file() {
                Some(file) => first_input(file),
                None => reported(kernel.build())?
                    .signature
                    .tensors
                    .into_iter()
                    .find(|it| !it.writable)
                    .map(|it| it.name),
            };
            Some(Rc::new(Found { kernel, first_input }))
        };
        self.kernels.found.entry(name.to_owned()).or_insert_with(find).clone()
    }

    fn settings(&mut self, round: &Round<'_>) -> Option<Settings> {
        let parameters = round.step.entries("parameters").iter().map(|entry| {
            let value = self.value(&entry.node)?;
            Some(Entry { node: self.node(&value, &entry.node.place)?, ..entry.clone() })
        });
        let parameters = every(parameters)?;
        let tensors = round.inputs.iter().map(|input| {
            let extents =
                |all: &[_]| self.numbers.all(all).into_iter().map(|it| it as u32).collect();
            (
                input.name.clone(),
                self.tensors.shape(&input.source).map(|it| (it.element, extents(&it.extents))),
            )
        });
        let weights = round.step.entries("weights").iter().map(|entry| (entry.key.clone(), None));
        Some(Settings { parameters, given: weights.chain(tensors).collect() })
    }

    pub(super) fn variant(&mut self, round: &Round<'_>) -> Option<Rc<Variant>> {
        let (found, settings) = (self.find_kernel(round.step)?, self.settings(round)?);
        let mut set = Vec::from_iter(
            settings.parameters.iter().map(|it| format!("{}={}", it.key, written(&it.node))),
        );
        set.sort();
        let node = kernel_of(round.step)?;
        // Only a descriptor can ask about its inputs, and few do.
        let unasked = format!("{:?} {set:?}", node.text()?);
        let asked = format!("{unasked} {:?}", settings.given);
        if let Some(known) =
            self.kernels.variants.get(&unasked).or(self.kernels.variants.get(&asked))
        {
            return known.clone();
        }
        self.kernels.check_count(&node.place)?;
        let (mut kernel, mut findings) = (found.kernel.clone(), Findings::default());
        kernel.settings.parameters.extend(settings.parameters);
        kernel.settings.given = settings.given;
        let built = kernel.build_finding(&mut findings);
        let built = built.map_err(|errors| {
            errors.into_iter().map(|it| self.blame(it, round, &kernel)).collect()
        });
        let variant = reported(built).map(|ir| {
            set.extend(std::mem::take(&mut findings.answers));
            if !set.is_empty() {
                let name = format!("{}_{:08x}", kernel.name(), digest(&set.join(",")));
                kernel = kernel.clone().named(name);
            }
            Rc::new(Variant {
                identity: identity(&ir),
                kernel,
                ir,
                leading: findings.leading,
                is_set: !set.is_empty(),
            })
        });
        let key = if findings.has_asked || variant.is_none() { asked } else { unasked };
        self.kernels.variants.entry(key).or_insert(variant).clone()
    }

    /// Says which step an error in a descriptor is about, if the step may be its cause.
    fn blame(&self, mut error: Diagnostic, round: &Round<'_>, kernel: &Kernel) -> Diagnostic {
        let mut words = kernel.settings.parameters.iter().map(|entry| &entry.node);
        if let Some(Content::Text(word)) =
            words.find(|node| node.place == error.location).map(|it| &it.content)
        {
            let help = self.nearest(word);
            error.help = if help.starts_with("did you") { Some(help) } else { error.help };
        } else if error.location.file != round.step.place.file {
            error.message += &format!(" (for the step `{}`, at {})", round.name, round.step.place);
        }
        error
    }
}
