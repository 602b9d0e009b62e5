//! One kernel's search: every distinct binary is verified, then measured, and one is chosen.

use super::report::{Basis, Candidate, Outcome, Status};
use super::{Options, timing};
use crate::catalog::Entry;
use crate::commands::stats::estimate::Estimate;
use crate::commands::stats::registers::Registers;
use crate::commands::verify::{self, Reference};
use crate::commands::{Origin, runs_on};
use crate::data::supply::Supply;
use crate::data::{self, Case};
use crate::options::Scalars;
use crate::terminal::Progress;
use anyhow::{Result, bail};
use tilekiln_driver::Compiler;
use tilekiln_ir::Schedule;
use tilekiln_ir::{Numerics, Target};
use tilekiln_lower::place;
use tilekiln_runtime::{Api, Binary, Device, Kernel, LoadOptions, Program};

/// A smaller gain than this share is not worth an entry, whatever the noise.
const LEAST_GAIN: f64 = 0.03;

pub struct Search<'a> {
    pub entry: &'a Entry,
    pub supply: &'a Supply,
    pub device: &'a Device,
    pub target: &'static Target,
    pub options: &'a Options,
}

/// A candidate that has passed, by its number.
struct Verified {
    number: usize,
    binary: Binary,
    kernel: Kernel,
}

/// Makes the binary of a schedule in a mode.
type Compile<'a> = &'a dyn Fn(&Schedule, Numerics) -> Result<Binary>;

impl Search<'_> {
    pub fn run(&self) -> Result<Outcome> {
        self.run_with(&|schedule, numerics| compile(self.entry, self.target, schedule, numerics))
    }

    fn run_with(&self, compile: Compile) -> Result<Outcome> {
        let (signature, ir) = (self.entry.program.signature(), &self.entry.ir);
        let (name, numerics) = (&signature.name, self.options.mode.numerics);
        let estimates = self.device.description().api == Api::Emulator;
        let timed_case = crate::data::timed_case(signature, self.device);
        let case = self
            .supply
            .case(ir, if estimates { signature.test_cases.first() } else { timed_case })?;
        // Nothing runs at these sizes, so they need no data.
        let scalars = match estimates && !self.supply.has_inputs() {
            true => self.supply.scalars(crate::data::bench_case(signature)),
            false => case.scalars.clone(),
        };
        crate::data::sizes(signature, &scalars)?;
        let stated = signature.test_cases.iter().zip(0..);
        let cases = stated.map(|(scalars, n)| self.supply.synthetic(ir, scalars.clone(), n));
        let mut cases = cases.collect::<Result<Vec<_>>>()?;
        cases.extend((cases.is_empty() || self.supply.has_inputs()).then(|| case.clone()));
        let references = verify::references(self.entry, cases, Numerics::Exact)?;
        if let Some(finding) = references.iter().flat_map(|one| &one.findings).next() {
            bail!("no schedule of {name} can be verified: {finding}");
        }

        let previous = self.entry.tuning.schedule(name, self.target.name);
        let mut schedules = Schedule::candidates(self.target);
        // `exact` has only the first build.
        let builds = ir
            .builds()
            .filter(|_| numerics == Numerics::Fast && !ir.tuning.alternatives.is_empty());
        schedules.extend(builds.map(|build| {
            let mut schedule = Schedule::default();
            schedule.constants.clone_from(&build.tuning.constants);
            schedule
        }));
        schedules.extend((!schedules.contains(&previous)).then(|| previous.clone()));
        let mut candidates: Vec<_> = schedules.into_iter().map(Candidate::new).collect();
        let verified = self.sift(&mut candidates, &references, compile);
        let progress = Progress::show(format_args!("measuring {name} on {}", self.device.name()));
        if estimates {
            self.estimate(&mut candidates, &verified, &scalars)?;
        } else {
            self.time(&mut candidates, &verified, &case)?;
        }
        drop(progress);

        // An entry serves both modes, so the winner must pass in the other too.
        let chosen = loop {
            let Some(number) = best(&candidates).filter(|&number| number > 0) else {
                break best(&candidates);
            };
            let mut others = Numerics::COMPILED.iter().filter(|&&mode| mode != numerics);
            let passes = others.try_for_each(|&mode| {
                let _progress = Progress::show(format_args!("verifying {name}, {mode}"));
                let loaded = compile(&candidates[number].schedule, mode).and_then(|b| self.load(b));
                let outcome = loaded.and_then(|k| verify::check(&self.entry.ir, &k, &references));
                outcome.map_err(|error| error.context(format!("in `{mode}`")))
            });
            match passes {
                Ok(()) => break Some(number),
                Err(error) => candidates[number].reject(Status::Failed, cause(&error)),
            }
        };
        let origin = Origin {
            kernel: name.clone(),
            device: self.device.name().into(),
            device_name: self.device.description().name.clone(),
            runs_on: runs_on(self.device.description()),
            target: Some(self.target.name),
            numerics,
        };
        let basis = if estimates { Basis::Estimates } else { Basis::Times };
        Ok(Outcome { origin, basis, scalars, previous, candidates, chosen })
    }

    /// Rejects what does not compile, repeats an earlier binary, or gives wrong results.
    fn sift(
        &self,
        candidates: &mut [Candidate],
        references: &[Reference],
        compile: Compile,
    ) -> Vec<Verified> {
        let (mut seen, mut verified) = (Vec::<(String, Binary)>::new(), Vec::new());
        for (number, candidate) in candidates.iter_mut().enumerate() {
            let (name, label) = (self.entry.program.name(), candidate.label());
            let _progress = Progress::show(format_args!("trying {name} with {label}"));
            let mut attempt = || {
                let refused = |error| (Status::Refused, cause(&error));
                let binary = compile(&candidate.schedule, self.options.mode.numerics);
                let binary = binary.map_err(refused)?;
                let same = |old: &Binary| old.bytes == binary.bytes && old.entry == binary.entry;
                if let Some((earlier, _)) = seen.iter().find(|(_, old)| same(old)) {
                    return Err((Status::Duplicate, format!("the same binary as {earlier}")));
                }
                seen.push((label.clone(), binary.clone()));
                let kernel = self.load(binary.clone()).map_err(refused)?;
                let outcome = verify::check(&self.entry.ir, &kernel, references);
                outcome.map_err(|error| (Status::Failed, cause(&error)))?;
                Ok(Verified { number, binary, kernel })
            };
            match attempt() {
                Ok(passed) => verified.push(passed),
                Err((status, why)) => candidate.reject(status, why),
            }
        }
        verified
    }

    fn load(&self, binary: Binary) -> Result<Kernel> {
        let options = LoadOptions::new().target(self.target.name).numerics(binary.entry.numerics);
        let program =
            crate::catalog::with_own_binary(Program::new(self.entry.ir.signature.clone()), binary);
        Ok(self.device.load(&program, &options)?)
    }

    fn estimate(
        &self,
        candidates: &mut [Candidate],
        verified: &[Verified],
        scalars: &Scalars,
    ) -> Result<()> {
        let (target, numerics) = (self.target, self.options.mode.numerics);
        // The default is the first. The model sees no spills, so none may have more than it has.
        let mut allowed = None;
        for one in verified {
            let candidate = &mut candidates[one.number];
            let placed =
                place(&self.entry.ir, target, numerics, &candidate.schedule, &mut |_, _| {})?;
            let registers = Registers::of(target, &one.binary.bytes)?;
            candidate.estimate =
                Some(Estimate::new(&placed, target.gpu, scalars, registers.as_ref())?);
            let (spills, lanes) =
                (registers.as_ref().map(|it| it.spills), one.binary.entry.abi.workgroup_lanes);
            let (most_spills, least_lanes) = *allowed.get_or_insert((spills, lanes));
            if spills > most_spills {
                candidate.reject(Status::Unranked, "it spills more than the default".into());
            } else if spills.is_none() && lanes < least_lanes {
                let why = "it has fewer lanes than the default, and its spills cannot be seen";
                candidate.reject(Status::Unranked, why.into());
            }
            candidate.registers = registers;
        }
        Ok(())
    }

    fn time(&self, candidates: &mut [Candidate], verified: &[Verified], case: &Case) -> Result<()> {
        // All share their tensors, so that none has a better place in memory.
        let buffers = case.tensors.iter().map(|bytes| self.device.upload(bytes));
        let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
        let launch =
            |one: &Verified| data::launch(&one.kernel, &case.scalars, &buffers, &case.weights);
        let launches = verified.iter().map(launch).collect::<Result<Vec<_>>>()?;
        let run = |index: usize| Ok(launches[index].run()?.time.as_secs_f64());
        for (one, timed) in
            verified.iter().zip(timing::rounds(launches.len(), self.options.runs, run)?)
        {
            candidates[one.number].times = Some(timed);
        }
        Ok(())
    }
}

fn compile(entry: &Entry, target: &Target, schedule: &Schedule, mode: Numerics) -> Result<Binary> {
    let options = tilekiln_driver::Options::new(target.name, mode)?.with_schedule(schedule.clone());
    let binary = Compiler::new().compile_tile(&entry.ir, &options)?;
    Ok(Binary::new(binary.entry, binary.bytes))
}

/// An error on one line, without the source that the compiler draws.
fn cause(error: &anyhow::Error) -> String {
    let parts = error.chain().map(|part| match part.downcast_ref::<tilekiln_driver::Error>() {
        Some(error) => error.diagnostics()[0].message.clone(),
        None => part.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
    });
    parts.collect::<Vec<_>>().join(": ")
}

/// The ranked candidate with the lowest figure among those that clearly beat the default, or else
/// the default, which is the first.
fn best(candidates: &[Candidate]) -> Option<usize> {
    let default = candidates.first().filter(|first| first.status == Status::Ranked);
    let beats = |one: &Candidate, default: &Candidate| {
        let steadily = one.times.as_ref().zip(default.times.as_ref());
        one.figure() < default.figure() * (1.0 - LEAST_GAIN)
            && steadily.is_none_or(|(own, other)| own.is_steadily_below(other))
    };
    let ranked = candidates.iter().enumerate().filter(|(_, one)| one.status == Status::Ranked);
    let better = ranked.filter(|(_, one)| default.is_none_or(|default| beats(one, default)));
    let lowest = better.min_by(|(_, a), (_, b)| a.figure().total_cmp(&b.figure()));
    lowest.map(|(number, _)| number).or(default.map(|_| 0))
}

#[cfg(test)]
mod tests {
    use super::timing::Timed;
    use super::*;
    use clap::{Args, FromArgMatches};
    use tilekiln_dsl::{F32, Tensor, kernel, span};

    fn timed(seconds: impl Fn(u32) -> f64) -> Candidate {
        let times = Some(Timed::new((0..20).map(seconds).collect()));
        Candidate { times, ..Candidate::new(Schedule::default()) }
    }

    #[test]
    fn the_default_stays_unless_a_gain_is_large_and_steady() {
        let drifting = |share: f64| timed(|round| share * f64::from(100 + 10 * round));
        assert_eq!(best(&[drifting(1.0), drifting(0.98)]), Some(0));
        assert_eq!(best(&[drifting(1.0), drifting(0.9), drifting(0.8), drifting(1.1)]), Some(2));
        let erratic = timed(|round| if round % 3 == 0 { 900.0 } else { 50.0 });
        assert_eq!(best(&[drifting(1.0), erratic]), Some(0));
    }

    /// `out = factor × x`, whose code grows with `detours`.
    #[kernel]
    fn scale(
        #[constant] factor: f64,
        #[constant] detours: i32,
        #[shape(64)] x: &Tensor<F32>,
        #[shape(64)] out: &mut Tensor<F32>,
    ) {
        let mut value = x.load(span(0, 64)) * factor;
        for _ in 0..detours {
            value = (value + 1.0) - 1.0;
        }
        out.store(span(0, 64), value);
    }

    /// Searches among binaries that stand for the first three schedules. `kernel` gives the factor
    /// and the detours of each, by its number and mode.
    fn search(kernel: impl Fn(usize, Numerics) -> (f64, i32)) -> (Option<usize>, Vec<Status>) {
        let entry = |(factor, detours)| Entry::new(&scale(factor, detours).named("k"));
        let matches = Options::augment_args(clap::Command::new("tune")).get_matches_from(["tune"]);
        let options = &Options::from_arg_matches(&matches).unwrap();
        let (target, device) =
            (Target::named("sm_89").unwrap(), &Device::open("emu:sm_89").unwrap());
        let schedules = Schedule::candidates(target);
        let supply = &Supply::open((&options.files, &options.inputs), [].into_iter()).unwrap();
        let search = Search { entry: &entry((2.0, 0)).unwrap(), supply, device, target, options };
        let outcome = search.run_with(&|schedule, mode| {
            let number = schedules[..3].iter().position(|one| one == schedule);
            let number = number.ok_or_else(|| anyhow::anyhow!("it does not compile"))?;
            compile(&entry(kernel(number, mode))?, target, &Schedule::default(), mode)
        });
        let Outcome { chosen, candidates, .. } = outcome.unwrap();
        (chosen, candidates[..4].iter().map(|one| one.status).collect())
    }

    #[test]
    fn a_schedule_with_wrong_results_is_never_chosen() {
        use Status::{Duplicate, Failed, Ranked, Refused};
        // All have one estimate, so the first that is right wins.
        let [right, other, wrong, worse] = [(2.0, 0), (2.0, 10), (3.0, 0), (4.0, 0)];
        let among = |kernels: [(f64, i32); 3]| search(|number, _| kernels[number]);
        assert_eq!(among([right, wrong, other]), (Some(0), vec![Ranked, Failed, Ranked, Refused]));
        assert_eq!(among([wrong, right, other]), (Some(1), vec![Failed, Ranked, Ranked, Refused]));
        assert_eq!(among([wrong, worse, other]), (Some(2), vec![Failed, Failed, Ranked, Refused]));
        assert_eq!(
            among([wrong, right, right]),
            (Some(1), vec![Failed, Ranked, Duplicate, Refused])
        );
        assert_eq!(among([wrong; 3]), (None, vec![Failed, Duplicate, Duplicate, Refused]));

        let wrong_in_exact = search(|number, mode| match (number, mode) {
            (1, Numerics::Exact) => wrong,
            _ => [worse, right, other][number],
        });
        assert_eq!(wrong_in_exact, (Some(2), vec![Failed, Failed, Ranked, Refused]));
    }
}
