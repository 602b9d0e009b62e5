//! Instructions that the emitter must choose, or must not.

use crate::PROCESSORS;
use crate::operations::matrix_steps_of;
use crate::program::Program;
use tilekiln_codegen_amdgcn::{Resources, assembly, emit, llvm_ir};
use tilekiln_ir::lane::Scalar::{B8, B32, Bool, F16, F32};
use tilekiln_ir::lane::Type::Vector;
use tilekiln_ir::lane::{Barrier, Binary, Compare, Conversion, Op};
use tilekiln_ir::target::Family;
use tilekiln_ir::{Numerics, Target};

/// The instructions, without labels, directives and comments.
fn instructions(program: &Program) -> String {
    let text = assembly(&program.function).unwrap();
    let code = text.lines().take_while(|line| !line.contains("s_endpgm"));
    let code = code.filter_map(|line| line.strip_prefix('\t')).filter(|l| !l.starts_with(['.', ';']));
    code.flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn every_amd_target_links_and_reports_its_resources() {
    for target in Target::all().iter().filter(|target| target.family == Family::Amdgcn) {
        let mut p = Program::new(target.name, Numerics::Fast);
        matrix_steps_of(&mut p);
        let resources = Resources::read(&emit(&p.function).unwrap()).unwrap();
        assert_eq!(resources.vgprs >= 8, !target.matrix_steps.is_empty(), "{}", target.name);
        assert_eq!([resources.vgpr_spills, resources.scratch_bytes], [0, 0], "{}", target.name);
    }
    assert!(Resources::read(b"\x7fELF").is_err());
}

#[test]
fn exact_merges_no_rounding_into_another() {
    for processor in PROCESSORS {
        let mut p = Program::new(processor, Numerics::Exact);
        let [a, b, c] = [F32; 3].map(|ty| p.input(ty));
        let [product, other] = [b, c].map(|factor| p.binary(Binary::Mul, a, factor));
        let half = p.input(F16);
        let wide = p.define(F32, Op::Convert(Conversion::Float, half));
        let fused = p.define(F32, Op::Fma(wide, b, c));
        p.output(F16, Op::Convert(Conversion::Float, fused));
        let narrow = p.define(F16, Op::Convert(Conversion::Float, product));
        p.output(F32, Op::Convert(Conversion::Float, narrow));
        let pair = [a, c].map(|factor| (p.binary(Binary::Mul, wide, factor), 0));
        let pair = p.define(Vector(F32, 2), Op::Compose(pair.to_vec()));
        p.output(Vector(F16, 2), Op::Convert(Conversion::Float, pair));
        p.output(F32, Op::Binary(Binary::Add, other, b));
        let code = instructions(&p);
        assert!(!code.contains("mixlo") && !code.contains("mixhi"), "{code}");
        p.check_equal();
    }
}

#[test]
fn fast_fuses_all_but_strict_sums_and_keeps_pairs_packed() {
    for (sum, fuses) in [(Binary::Add, true), (Binary::StrictAdd, false)] {
        let mut p = Program::new("gfx1201", Numerics::Fast);
        let [a, b, c] = [Vector(F16, 2); 3].map(|ty| p.input(ty));
        let product = p.binary(Binary::Mul, a, b);
        p.output(Vector(F16, 2), Op::Binary(sum, product, c));
        let code = instructions(&p);
        assert_eq!([code.contains("v_pk_fma_f16"), code.contains("v_pk_mul_f16")], [fuses, !fuses]);
    }
}

#[test]
fn accesses_need_no_branches_and_no_wide_address_arithmetic() {
    let mut p = Program::new("gfx1201", Numerics::Fast);
    let limit = p.define(B32, Op::Argument(2));
    let guard = p.define(Bool, Op::Compare(Compare::Less, p.global, limit));
    for guard in [None, None, Some(guard), Some(guard)] {
        let value = p.guarded_input(Vector(B8, 16), guard);
        p.effect(Op::Barrier(Barrier::Workgroup));
        p.guarded_output(value, guard);
    }
    let code = instructions(&p);
    let counts = ["global_load_b128", "buffer_load_b128", "offset:"].map(|text| code.matches(text).count());
    assert_eq!(counts, [2, 2, 6], "{code}");
    for waste in ["branch", "_co_u32", "_u64", "global_inv", "global_wb"] {
        assert!(!code.contains(waste), "{waste} in {code}");
    }
}

#[test]
fn llvm_ir_holds_nothing_of_the_machine() {
    let mut p = Program::new("gfx1201", Numerics::Fast);
    let value = p.input(F32);
    p.guarded_output(value, None);
    let text = llvm_ir(&p.function).unwrap();
    assert!(text.contains("@test(ptr addrspace(1) noalias readonly align 16 %0"), "{text}");
    assert!(!text.contains('/') && !text.contains("22."), "{text}");
}
