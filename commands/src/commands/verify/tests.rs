//! The check must fail on kernels and binaries that are wrong on purpose.

use super::*;
use crate::phases::trace::traced;
use tilekiln_dsl::{F32, Tensor, grid, kernel, range, scalar, select, span, tiles, trace, when};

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

/// Why `run` on `device` is not what the interpreter makes of `meant`.
fn fault(meant: &Entry, run: &Entry, device: &str, numerics: Numerics) -> Option<String> {
    let case = synthetic::case(&meant.ir, Scalars::new(), 1).unwrap();
    let options = LoadOptions::new().numerics(numerics);
    let load = |device, entry: &Entry| Device::open(device).unwrap().load(&entry.program, &options);
    let tensors = super::run(&load("cpu", meant).unwrap(), case.clone()).unwrap();
    let kernel = load(device, run).unwrap();
    let outcome = compare(&meant.ir, &kernel, &Reference { case, tensors }, &mut Vec::new());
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
    let on_cpu = fault(&short, &short, "cpu", Numerics::Exact);
    assert_eq!(on_cpu.unwrap(), "`out`: the element at [7] is never written");
    assert_eq!(fault(&whole, &whole, "cpu", Numerics::Exact), None);
}

/// Three workgroups, each with its own number, meet at element 2 in one of several ways.
#[kernel]
fn meeting(#[constant] way: i32, #[shape(4)] out: &mut Tensor<F32>) {
    let number = grid(range(3));
    let own = number.to::<F32>();
    match way {
        0 => out.store(2, own),
        1 => out.store(2, out.load(2) + 1.0),
        2 => out.store(number, out.load(2) + 1.0),
        3 => {
            when(number.eq(0), || out.store(2, scalar::<F32>(0.0)));
            out.atomic_add(2, own);
        }
        4 => out.store(.., scalar::<F32>(7.0)),
        5 => _ = out.atomic_add(2, own),
        _ => out.store(number, out.load(number) + out.load(3)),
    }
}

#[test]
fn races_between_workgroups_and_unwritten_elements_are_found_without_a_device() {
    let audit = |way| {
        let ir = meeting(way).build().unwrap();
        audit::findings(&ir, [&synthetic::case(&ir, Scalars::new(), 1).unwrap()].into_iter())
            .unwrap()
    };
    let line = include_str!("tests.rs").lines().position(|line| line.contains("0 => out")).unwrap();
    let both = format!("gets different values from two workgroups, at {}:{}:", file!(), line + 1);
    let used = "is stored by one workgroup and used by another";
    for (way, what) in [&both, used, used, used].into_iter().enumerate() {
        let race = audit(way as i32).race.unwrap();
        assert!(race.starts_with(&format!("`out`: the element at [2] {what}")), "{way}: {race}");
    }
    assert_eq!(audit(0).unwritten.unwrap(), "`out`: the element at [0] is never written");
    for way in 4..7 {
        assert_eq!((audit(way).race, audit(way).unwritten), (None, None), "{way}");
    }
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
