//! Calibration on Triton's matrix products, which run widely on hardware.

use tilekiln_emulator::{Class, Counts, Result, ptx};

use crate::common::Case;

/// The size of the product in `triton_matmuls.py`.
const M: u64 = 128;
const N: u64 = 192;
const K: u64 = 160;
const CASES: [&str; 3] = ["sm_80-f16", "sm_89-f16", "sm_89-e4m3"];

fn run(name: &str, edit: impl Fn(&str) -> String) -> Result<Counts> {
    let case = Case::new(name);
    let text = edit(std::str::from_utf8(&case.binary).unwrap());
    case.check(&ptx::load(&text, &case.entry).unwrap())
}

#[test]
fn products_equal_numpy() {
    for (name, element_bytes) in CASES.into_iter().zip([2, 2, 1]) {
        let counts = run(name, str::to_owned).unwrap();
        assert_eq!(counts.of(Class::Matrix), M * N * K / (16 * 8 * 32 / element_bytes), "{name}");
        assert_eq!(counts.global_read_bytes, 2 * M * N * K / 64 * element_bytes, "{name}");
        assert_eq!(counts.global_written_bytes, 2 * M * N, "{name}");
    }
}

/// Swaps the first two registers of one operand of the first `mma`.
fn swap_registers(text: &str, operand: usize) -> String {
    let product = text.find("mma.sync").unwrap();
    let start = product + text[product..].match_indices('{').nth(operand).unwrap().0 + 1;
    let end = start + text[start..].find('}').unwrap();
    let mut registers: Vec<_> = text[start..end].split(',').collect();
    registers.swap(0, 1);
    [&text[..start], &registers.join(","), &text[end..]].concat()
}

fn assert_differs(name: &str, edit: impl Fn(&str) -> String) {
    let error = run(name, edit).unwrap_err().0;
    assert!(error.contains("differ from NumPy's"), "{name}: {error}");
}

#[test]
fn swapped_fragment_registers_change_the_answer() {
    for name in CASES {
        (0..4).for_each(|operand| assert_differs(name, |text| swap_registers(text, operand)));
    }
}

#[test]
fn missing_barriers_and_waits_change_the_answer() {
    for name in CASES {
        for opcode in ["bar.sync", "cp.async.wait_group"] {
            assert_differs(name, |text| text.replace(opcode, "//"));
        }
    }
}
