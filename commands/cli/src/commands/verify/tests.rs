//! The check must fail on kernels and binaries that are wrong on purpose.

use super::*;
use crate::data::synthetic;
use crate::phases::trace::traced;
use tilekiln_dsl::{E4M3, F16, F32, Float, I32, Tensor, column_numbers, gemm, grid, kernel, range};
use tilekiln_dsl::{row_numbers, scalar, select, span, tiles, trace, when};

/// Writes the first `written` of 8 elements.
#[kernel]
fn scale(
    #[constant] factor: f64,
    #[constant] written: i32,
    #[shape(8)] x: &Tensor<F32>,
    #[shape(8)] out: &mut Tensor<F32>,
) {
    out.store(span(0, written), x.load(span(0, written)) * factor);
}

fn entry(factor: f64, written: i32) -> Entry {
    Entry::new(&scale(factor, written).named("scale")).unwrap()
}

fn reference(entry: &Entry) -> Reference {
    let case = synthetic::case(&entry.ir, Scalars::new(), 1).unwrap();
    references(entry, vec![case], Numerics::Exact).unwrap().remove(0)
}

/// The first line of each finding.
fn findings(entry: &Entry) -> Vec<String> {
    let line = |finding: &Finding| finding.to_string().lines().next().unwrap().to_owned();
    reference(entry).findings.iter().map(line).collect()
}

/// Why `run` on `device` is not what the interpreter makes of `meant`.
fn fault(meant: &Entry, run: &Entry, device: &str, numerics: Numerics) -> Option<String> {
    let options = LoadOptions::new().numerics(numerics);
    let kernel = Device::open(device).unwrap().load(&run.program, &options).unwrap();
    let outcome = compare(&meant.ir, &kernel, &reference(meant), &mut Vec::new());
    outcome.err().map(|error| error.to_string())
}

#[test]
fn exact_without_matrix_steps_allows_no_error_and_fast_a_small_one() {
    let (right, close, far) = (entry(1.0, 8), entry(1.0001, 8), entry(1.01, 8));
    let fault = |run, numerics| fault(&right, run, "emu:spirv-portable", numerics);
    assert_eq!(fault(&right, Numerics::Exact), None);
    assert!(fault(&close, Numerics::Exact).unwrap().contains("8 of 8 elements differ"));
    assert_eq!(fault(&close, Numerics::Fast), None);
    assert!(fault(&far, Numerics::Fast).unwrap().contains("rms 1.00e-2 (limit 0.002)"));
}

#[test]
fn an_unwritten_element_is_found() {
    let (whole, short) = (entry(1.0, 8), entry(1.0, 7));
    let on_device = fault(&whole, &short, "sim:sm_80", Numerics::Fast).unwrap();
    assert!(on_device.contains("1 by NaN") && on_device.contains("[7] is NaN"), "{on_device}");
    assert_eq!(findings(&short), ["`out`: the element at [7] is never written"]);
    assert_eq!(findings(&whole), [""; 0]);
}

/// `c = a × b`, on a device that may swap two fragments of `a`.
#[kernel]
fn product<E: Float>(
    #[constant] swaps: bool,
    #[shape(32, 64)] a: &Tensor<E>,
    #[shape(64, 32)] b: &Tensor<E>,
    #[shape(32, 32)] c: &mut Tensor<F32>,
) {
    let (rows, columns) = (row_numbers(32), column_numbers(64));
    let moved = select(rows.lt(8) & columns.lt(16), columns ^ 8, columns);
    let a = if swaps { a.load((rows, moved)) } else { a.load((.., ..)) };
    c.store((.., ..), gemm(a, b.load((.., ..)), scalar::<F32>(0.0)));
}

#[test]
fn inexact_matrix_sums_pass_and_a_swapped_fragment_does_not() {
    let (halves, bytes) = ([false, true].map(product::<F16>), [false, true].map(product::<E4M3>));
    for (kernels, target) in [
        (&halves, "gfx1100"),
        (&halves, "spirv-rdna3"),
        (&halves, "sm_80"),
        (&bytes, "sm_89"),
        (&bytes, "gfx1201"),
    ] {
        let [right, swapped] = kernels.each_ref().map(|kernel| Entry::new(kernel).unwrap());
        let device = format!("emu:{target}:inexact");
        for numerics in [Numerics::Exact, Numerics::Fast] {
            assert_eq!(fault(&right, &right, &device, numerics), None, "{target}");
            let error = fault(&right, &swapped, &device, numerics).unwrap();
            assert!(error.contains("elements differ"), "{target}: {error}");
        }
        let [exact, inexact] = [format!("emu:{target}"), device].map(|device| {
            let kernel = Device::open(&device).unwrap().load(&right.program, &LoadOptions::new());
            run(&kernel.unwrap(), reference(&right).case).unwrap()
        });
        assert!(exact != inexact, "{target} adds exactly");
    }
}

/// Three workgroups, each with its own number, meet at element 2 in one of several ways.
#[kernel]
fn meeting(#[constant] way: i32, #[shape(4)] out: &mut Tensor<I32>) {
    let number = grid(range(3));
    let own = number + 100;
    match way {
        0 => out.store(2, own),
        1 => out.store(2, out.load(2) + 1),
        2 => out.store(number, out.load(2) + 1),
        3 => {
            when(number.eq(0), || out.store(2, scalar::<I32>(50)));
            out.atomic_add(2, own);
        }
        4 => _ = out.atomic_add(2, out.load(2)),
        5 => _ = out.atomic_exchange(2, own),
        6 => out.store(.., scalar::<I32>(7)),
        7 => _ = out.atomic_add(2, own),
        8 => _ = out.atomic_exchange(.., scalar::<I32>(7)),
        _ => out.store(number, out.load(number) + out.load(3)),
    }
}

#[test]
fn races_between_workgroups_and_unwritten_elements_are_found_without_a_device() {
    let audit = |way| findings(&Entry::new(&meeting(way)).unwrap());
    let line = include_str!("tests.rs").lines().position(|line| line.contains("0 => out")).unwrap();
    let differ = "gets different values from two workgroups";
    let both = format!("{differ}, at {}:{}:", file!(), line + 1);
    let used = "is stored by one workgroup and used by another";
    for (way, what) in [&both, used, used, used, used, differ].into_iter().enumerate() {
        let race = &audit(way as i32)[0];
        assert!(race.starts_with(&format!("`out`: the element at [2] {what}")), "{way}: {race}");
    }
    assert_eq!(audit(0)[1], "`out`: the element at [0] is never written");
    for way in 6..10 {
        assert_eq!(audit(way), [""; 0], "{way}");
    }
}

/// `first` means its race, and `second` does not. The last workgroup is `winner`'s.
#[kernel]
fn two_races(
    #[constant] winner: i32,
    #[shape(2)]
    #[intended(race)]
    first: &mut Tensor<I32>,
    #[shape(1)] second: &mut Tensor<I32>,
) {
    let number = grid(range(2));
    first.store(0, number ^ winner);
    first.store(1, scalar::<I32>(winner / 2));
    second.store(0, number);
}

#[test]
fn an_intended_race_excuses_only_its_own_elements() {
    let [meant, reordered, wrong] = [0, 1, 2].map(|n| Entry::new(&two_races(n)).unwrap());
    let [finding] = &findings(&meant)[..] else { panic!("{:?}", findings(&meant)) };
    assert!(finding.starts_with("`second`: the element at [0] gets different"), "{finding}");
    assert_eq!(fault(&meant, &reordered, "emu:sm_80", Numerics::Fast), None);
    let error = fault(&meant, &wrong, "emu:sm_80", Numerics::Fast).unwrap();
    assert!(error.starts_with("`first`: 1 of 2 elements differ"), "{error}");
}

/// `sum` depends on the inner loop, through a value that the outer one carries. `copy` does not.
#[kernel]
#[test_case(n = 0)]
#[test_case(n = 2)]
fn nested(
    #[shape(n)] x: &Tensor<F32>,
    #[shape(2)] sum: &mut Tensor<F32>,
    #[shape(2)] copy: &mut Tensor<F32>,
) {
    let mut total = scalar::<F32>(0.0);
    for round in range(2) {
        sum.store(round, total);
        copy.store(round, round.to::<F32>());
        for index in range(n) {
            total += x.load(index);
        }
    }
}

#[test]
fn a_loop_that_runs_in_no_case_makes_the_outputs_that_need_it_vacuous() {
    let entry = Entry::new(&nested()).unwrap();
    let vacuous = |count: usize| {
        let stated = entry.ir.signature.test_cases[..count].iter().cloned();
        let cases = stated.map(|scalars| synthetic::case(&entry.ir, scalars, 1).unwrap());
        let first = references(&entry, cases.collect(), Numerics::Exact).unwrap().remove(0);
        Vec::from_iter(first.findings.into_iter().map(|one| (one.kind.name(), one.tensor)))
    };
    assert_eq!(vacuous(1), [("vacuous", "sum".to_owned())]);
    assert_eq!(vacuous(2), []);
}

/// Doubles `x` three times. In one round, the later of its two traced tiles gets `fault` too.
#[kernel]
fn doubling(
    #[constant] fault: f64,
    #[shape(16)] x: &Tensor<F32>,
    #[shape(16)] out: &mut Tensor<F32>,
) {
    let part = grid(tiles(16, 8));
    let mut sum = trace("loaded", x.load(part));
    for step in range(3) {
        let doubled = trace("doubled", sum * 2.0);
        sum = trace("shifted", doubled + select(step.eq(1), scalar::<F32>(fault), 0.0));
    }
    out.store(part, sum);
}

#[test]
fn the_first_tile_to_differ_is_found_in_time_and_not_in_the_text() {
    let first = |fault: f64| {
        let mut case = synthetic::case(&doubling(0.0).build().unwrap(), Scalars::new(), 1).unwrap();
        let (meant, arrays) = traced(&doubling(0.0), &mut case.clone()).unwrap();
        let (wrong, _) = traced(&doubling(fault), &mut case).unwrap();
        let [found, expected] = [(wrong, "emu:sm_89"), (meant, "cpu")].map(|(entry, device)| {
            let kernel = Device::open(device).unwrap().load(&entry.program, &LoadOptions::new());
            run(&kernel.unwrap(), case.clone()).unwrap()
        });
        locate::first_among(&arrays, [&found, &expected], default_tolerance(Element::F32))
    };
    assert!(first(0.0).is_none());
    let line =
        include_str!("tests.rs").lines().position(|line| line.contains("\"shifted\"")).unwrap();
    let text = first(1.0).unwrap().to_string();
    let wanted = format!("is `shifted`, at {}:{}:15, in round 1 of `step`:", file!(), line + 1);
    assert!(text.contains(&wanted) && text.contains("16 of 16 elements differ"), "{text}");
}
