//! Tunable constants.

use super::{Array, check_with, first_error};
use tilekiln_driver::{Compiler, Options};
use tilekiln_dsl::*;
use tilekiln_ir::Schedule;
use tilekiln_runtime::{Element as Type, Numerics};

/// One element for each workgroup is far slower than the other candidate.
fn doubling() -> Kernel {
    let text = "version = 1
parameters = { block = 'tunable([1, 1024])' }
scalar = [{ name = 'n' }]
tensor = [{ name = 'x', type = 'f32', shape = ['n'], output = true }]
grid = [{ name = 'part', over = 'tiles(n, block)' }]
bench_case = { n = 1000000 }
phase = [{ name = 'y', value = 'store(x[part] * 2, x[part])' }]";
    Kernel::from_descriptor("doubling.toml", text)
}

#[test]
fn the_cost_model_or_a_schedule_chooses_and_the_grid_follows() {
    let chosen = |numerics, constants: &[(&str, i32)]| {
        let mut schedule = Schedule::default();
        schedule.constants.extend(constants.iter().map(|&(name, value)| (name.into(), value)));
        let options = Options::new("sm_89", numerics).unwrap().with_schedule(schedule);
        let abi = Compiler::new().compile(&doubling(), &options).map(|binary| binary.entry.abi);
        abi.map(|abi| (abi.constants["block"], abi.tuned_grid.is_some()))
            .map_err(|error| error.to_string())
    };
    assert_eq!(chosen(Numerics::Fast, &[]), Ok((1024, true)));
    assert_eq!(chosen(Numerics::Fast, &[("block", 1)]), Ok((1, false)));
    assert_eq!(chosen(Numerics::Exact, &[]), Ok((1, false)));
    assert!(
        chosen(Numerics::Fast, &[("block", 7)]).unwrap_err().contains("block = 1, block = 1024")
    );
    let x = Array::random(Type::F32, [1, 1100], 1, 99);
    check_with(&doubling(), &[("n", 1100)], &[&x], &[("x", x.map(Type::F32, |x| 2.0 * x))]);
}

#[kernel]
fn mistuned(
    #[constant] how: i32,
    #[shape(if how == 0 { tunable("a", &[1, 2]) } else { 1 })] x: &mut Tensor<I32>,
) {
    let value = match how {
        1 => tunable("a", &[1, 2]) + tunable("a", &[1, 3]),
        2 => ["a", "b", "c"].map(|name| tunable(name, &[1, 2, 3, 4]))[0],
        3 => zeros::<I32>([tunable("a", &[1, 0]), 1]).shape()[0],
        4 => tunable("a", &[]),
        _ => 0,
    };
    x.store(0, value);
}

#[test]
fn wrong_candidates_are_refused() {
    let wanted = [
        "with a = 2, the kernel has other arguments",
        "[1, 2] elsewhere",
        "more than 32",
        "0x1 (with a = 0)",
        "no candidates",
    ];
    for (how, words) in (0..).zip(wanted) {
        assert!(first_error(&mistuned(how)).contains(words), "{}", first_error(&mistuned(how)));
    }
}
