//! Fast-math flags reach the operations of their scope, and no others.

use crate::harness::built;
use tilekiln_dsl::*;
use tilekiln_ir::tile::{self, Binary, Op};

/// The flags of each division, in order, after a way through the text form.
fn flags(kernel: &Kernel) -> Vec<String> {
    let (kernel, mut flags) = (tile::parse(&built(kernel).to_string()).unwrap(), Vec::new());
    kernel.body.walk(&mut |inst| {
        if let Op::Binary(Binary::Div, ..) = inst.op {
            flags.push(kernel.allowed(inst.results[0]).to_string());
        }
    });
    flags
}

#[kernel]
fn scoped(#[shape(4)] out: &mut Tensor<F32>) {
    let mut x = out.load(..) / 3.0;
    fast_math_scope(|| {
        for _ in range(2) {
            x /= 5.0;
        }
        allow_approximate_division();
        fast_math_scope(|| {
            allow_ignoring_nan();
            x /= 7.0;
        });
    });
    out.store(.., x / 9.0);
    allow_half_sums();
}

#[test]
fn a_call_holds_for_all_of_its_scope() {
    let rough = "approximate_division, half_sums";
    assert_eq!(
        flags(&scoped()),
        ["half_sums", rough, &format!("{rough}, ignoring_nan"), "half_sums"]
    );
}

#[test]
fn a_files_flags_reach_neither_definitions_nor_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let base = "version = 1
        allow = ['approximate_division']
        tensor = [{ name = 'out', type = 'f32', shape = [4], output = true }]
        definitions = { third = 'out / 3' }
        phase = [{ name = 'a', value = 'third / 5' },
                 { name = 'b', value = 'a / 7', allow = [] },
                 { name = 'c', value = 'b / 9', allow = ['ignoring_nan'], epilogue = ['store(out)'] }]";
    let sibling = "version = 1
        extends = 'base.toml'
        phase = [{ name = 'd', value = 'c / 11', epilogue = ['store(out)'] }]";
    std::fs::write(folder.path().join("base.toml"), base).unwrap();
    std::fs::write(folder.path().join("sibling.toml"), sibling).unwrap();
    let kernel = Kernel::from_descriptor_file(folder.path().join("sibling.toml"));
    assert_eq!(flags(&kernel), ["", "approximate_division", "", "ignoring_nan", ""]);

    let misspelt = Kernel::from_descriptor("k.toml", base.replace("te_div", "te_dv"));
    let error = misspelt.build().unwrap_err()[0].to_string();
    assert!(
        error.starts_with("k.toml:2:") && error.contains("mean `approximate_division`"),
        "{error}"
    );
}
