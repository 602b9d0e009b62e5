//! Random kernels, lowered and simulated, against the interpreter.
//!
//! `TILEKILN_SEEDS=a..b` and `TILEKILN_TARGETS=name,name` (or `all`) choose another sweep.

use std::collections::BTreeSet;
use std::ops::Range;
use tilekiln_ir::Schedule;
use tilekiln_ir::tile::{self, Axis, Binary, Block, FastMath, Inst, Op, Unary, Value, ValueInfo};
use tilekiln_ir::{Element, Numerics, Target};
use tilekiln_random::{self as random, Case, Outputs};

fn seeds() -> Range<u64> {
    random::chosen_seeds().unwrap_or(0..25)
}

/// The targets asked for, or else one of each kind that lowering can tell apart.
fn targets() -> Vec<&'static Target> {
    let kind = |t: &Target| {
        (t.matrix_steps, t.subgroup_lanes, t.rolled, t.ieee_division, t.e4m3_conversion_width)
    };
    let all = Target::all();
    let is_first = |t: &&Target| all.iter().find(|other| kind(other) == kind(t)) == Some(t);
    random::chosen_targets().unwrap_or_else(|| all.iter().filter(is_first).collect())
}

fn sweep(
    numerics: Numerics,
    run: impl Fn(&Case, &'static Target) -> Result<Outputs, String> + Sync,
) {
    random::sweep(seeds(), |seed| Case::generate_in(seed, numerics), &targets(), run);
}

#[test]
fn exact_code_gives_the_interpreters_bits() {
    sweep(Numerics::Exact, |case, target| random::run_simulated(case, target, Numerics::Exact));
}

#[test]
fn a_schedule_changes_no_bits() {
    sweep(Numerics::Exact, |case, target| {
        // A count that stays the same while a failing case shrinks.
        let (choice, mut schedule) = (case.tensors[0].len(), Schedule::default());
        schedule.subgroups = Some(target.most_subgroups >> (choice % 3));
        schedule.chain_products = Some(choice % 5 < 3);
        schedule.stage_weights = Some(true);
        random::run_scheduled(case, target, Numerics::Exact, &schedule)
    });
}

#[test]
fn fast_code_stays_within_its_bounds() {
    sweep(Numerics::Fast, |case, target| random::run_simulated(case, target, Numerics::Fast));
}

#[test]
fn no_tile_is_too_large() {
    // Each case takes as long as a hundred small ones.
    let seeds = random::chosen_seeds().map_or(0..4, |it| it.start / 50..it.end.div_ceil(50));
    let usual =
        ["sm_89", "gfx1201", "spirv-rdna4", "spirv-portable"].map(|it| Target::named(it).unwrap());
    let generate = |seed: u64| Case::generate_large(seed, Numerics::COMPILED[seed as usize % 2]);
    let run = |case: &Case, target| random::run_simulated(case, target, case.numerics);
    random::sweep(seeds, generate, &random::chosen_targets().unwrap_or(usual.into()), run);
}

#[test]
fn most_bounds_are_single_values() {
    let cases = (0..150).map(|seed| Case::generate_in(seed, Numerics::Fast));
    let shares: Vec<f64> = cases.filter_map(|case| random::share_of_points(&case)).collect();
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    assert!(shares.len() > 130 && mean > 0.8, "{mean} of {} cases", shares.len());
}

#[test]
fn freedoms_that_nobody_asked_for_are_caught() {
    let flags = [
        (FastMath::APPROXIMATE_DIVISION, "sm_89"),
        (FastMath::DROPPED_ROUNDINGS, "spirv-lavapipe"),
        (FastMath::HALF_SUMS, "sm_89"),
        (FastMath::IGNORING_NAN, "sm_89"),
    ];
    for (flag, target) in flags {
        let careless = |case: &Case| {
            let mut case = case.clone();
            case.kernel.values.iter_mut().for_each(|info| info.allowed |= flag);
            random::run_simulated(&case, Target::named(target).unwrap(), Numerics::Fast)
        };
        let mut cases = (0..2000).map(|seed| Case::generate_in(seed, Numerics::Fast));
        let failure = cases.find_map(|case| random::check_once(&case, careless).err());
        assert!(
            failure.as_ref().is_some_and(|it| it.contains(" differs in ")),
            "{flag}: {failure:?}"
        );
    }
}

#[test]
fn generated_kernels_are_valid_and_use_every_operation() {
    let mut used = BTreeSet::new();
    for seed in 0..1500 {
        let case = Case::generate(seed);
        tile::verify(&case.kernel).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        used.extend(random::operations_used(&case.kernel));
    }
    let all = random::all_operations();
    assert_eq!(all.symmetric_difference(&used).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn generated_kernels_repeat_and_write_their_outputs() {
    assert!(Case::generate(7) == Case::generate(7));
    let writes = |&seed: &u64| {
        let case = Case::generate(seed);
        case.interpret().unwrap_or_else(|error| panic!("seed {seed}: {error}")) != case.tensors
    };
    let count = (0..200).filter(writes).count();
    assert!(count >= 180, "only {count} of 200 kernels write anything");
}

/// Interprets a case after `change` has had every operation. It may put others in front.
fn interpret_changed(case: &Case, change: fn(&mut Op, &mut Inserter)) -> Result<Outputs, String> {
    fn visit(block: &mut Block, values: &mut Vec<ValueInfo>, change: fn(&mut Op, &mut Inserter)) {
        for mut inst in std::mem::take(&mut block.insts) {
            change(&mut inst.op, &mut Inserter { block, values });
            match &mut inst.op {
                Op::For { body, .. } => visit(body, values, change),
                Op::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|side| visit(side, values, change));
                }
                _ => {}
            }
            block.insts.push(inst);
        }
    }
    let mut case = case.clone();
    visit(&mut case.kernel.body, &mut case.kernel.values, change);
    case.interpret()
}

struct Inserter<'a> {
    block: &'a mut Block,
    values: &'a mut Vec<ValueInfo>,
}

impl Inserter<'_> {
    fn ty(&self, value: Value) -> tile::Type {
        self.values[value.index()].ty
    }

    fn push(&mut self, op: Op) -> Value {
        let ty = tile::result_type(&op, &Default::default(), self.values).unwrap()[0];
        let value = Value(self.values.len() as u32);
        self.values.push(ValueInfo::new(ty));
        self.block.insts.push(Inst { results: vec![value], op, location: Default::default() });
        value
    }

    fn reversed(&mut self, tile: Value, axis: Axis) -> Value {
        let (mut start, mut shape) = ([0; 2], self.ty(tile).shape);
        let length = std::mem::replace(&mut shape[axis as usize], 1);
        let lines = (0..length).rev().map(|line| {
            start[axis as usize] = line;
            self.push(Op::Slice { tile, start, shape })
        });
        let lines = lines.collect();
        self.push(Op::Concat(axis, lines))
    }
}

#[test]
fn no_answer_depends_on_what_devices_may_do_differently() {
    let other_device = |op: &mut Op, before: &mut Inserter| match op {
        Op::Gemm { a, b, step: None, .. } if before.ty(*a).element != Element::F32 => {
            (*a, *b) = (before.reversed(*a, Axis::Column), before.reversed(*b, Axis::Row));
        }
        // -(-x + 0) is x, except that every zero becomes -0.
        Op::Binary(Binary::Min | Binary::Max, x, _) if before.ty(*x).element.is_float() => {
            let zero = before.push(Op::Constant(before.ty(*x).element, 0));
            let negated = before.push(Op::Unary(Unary::Neg, *x));
            let sum = before.push(Op::Binary(Binary::Add, negated, zero));
            *x = before.push(Op::Unary(Unary::Neg, sum));
        }
        _ => {}
    };
    for seed in seeds().start..seeds().end.max(300) {
        random::check(&Case::generate(seed), |case| interpret_changed(case, other_device))
            .unwrap_or_else(|report| panic!("seed {seed}: {report}"));
    }
}

#[test]
fn a_wrong_device_is_caught_and_its_case_shrinks() {
    let device = |case: &Case| {
        interpret_changed(case, |op, _| {
            if let Op::Unary(function @ Unary::Round, _) = op {
                *function = Unary::Floor;
            }
        })
    };
    let failing =
        (0..200).map(Case::generate).filter(|case| random::check_once(case, device).is_err());
    let case = failing.take(4).max_by_key(|case| case.kernel.values.len()).expect("a case rounds");
    let report = random::check(&case, device).unwrap_err();
    assert!(report.contains(" differs in ") && report.contains("round"), "{report}");
    assert!(report.lines().count() * 2 < case.kernel.to_string().lines().count(), "{report}");
}

#[test]
fn a_panic_and_a_one_sided_nan_are_failures() {
    let case = Case::generate(1);
    assert!(random::check(&case, |_| panic!("lost")).unwrap_err().starts_with("panic: lost"));
    let has_floats = |case: &Case| case.kernel.signature.tensors[0].element.is_float();
    let case = (0..).map(Case::generate).find(has_floats).unwrap();
    let spoil = |case: &Case| {
        let mut tensors = case.interpret()?;
        tensors[0].fill(0xff);
        Ok(tensors)
    };
    assert!(random::check_once(&case, spoil).unwrap_err().contains("is NaN, not "));
}
