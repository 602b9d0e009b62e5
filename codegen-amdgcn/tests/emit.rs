//! Emitted code objects link, compute in the emulator what their source means, and use the
//! instructions that they should.

#[path = "../../tests/emitters/mod.rs"]
mod emitters;

use emitters::kernels::{self, check_random_kernels};
use emitters::operations::matrix_steps;
use emitters::probe::{Probe, Rule};
use emitters::{Altered, check_operations, emulator, targets};
use tilekiln_codegen_amdgcn::{Amdgcn, Resources};
use tilekiln_ir::emitter::Emitter;
use tilekiln_ir::lane::Scalar::{B8, B32, Bool, F16, F32};
use tilekiln_ir::lane::Type::Vector;
use tilekiln_ir::lane::{
    Address, Barrier, Binary, Block, Conversion, Function, Inst, Op, Space, Type, Unary, Value,
};
use tilekiln_ir::{Numerics, Target};
use tilekiln_random::{self as random, Case};

/// One processor of each kind that the emitter tells apart.
fn processors() -> [&'static Target; 7] {
    let names =
        ["gfx1100", "gfx1201", "gfx942", "gfx9-generic", "gfx10-3-generic", "gfx90a", "gfx950"];
    names.map(|name| Target::named(name).unwrap())
}

fn gfx1201(numerics: Numerics) -> Probe {
    Probe::new(Target::named("gfx1201").unwrap(), numerics, 1)
}

fn check(probe: &Probe) {
    let target = probe.function.target;
    assert_eq!(probe.check(&Amdgcn, &emulator(target)), Ok(()), "{}", target.name);
}

/// Runs a kernel in the emulator, in `exact`, against the interpreter.
fn compare(emitter: &dyn Emitter, target: &'static Target, case: &Case) -> Result<(), String> {
    let (options, device) = ((target, Numerics::Exact), emulator(target));
    let run = |case: &Case| kernels::run(emitter, case, options, &device);
    random::check_once(case, |case| run(case).map_err(|error| error.to_string()))
}

/// The instructions, without labels, directives and comments.
fn instructions(probe: &Probe) -> String {
    let text = Amdgcn.assembly(&probe.function).unwrap();
    let code = text.lines().take_while(|line| !line.contains("s_endpgm"));
    let code = code.filter_map(|line| line.strip_prefix('\t'));
    code.filter(|line| !line.starts_with(['.', ';'])).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn every_operation_matches_the_simulator() {
    processors()
        .into_iter()
        .for_each(|target| check_operations(&Amdgcn, target, &emulator(target)));
}

#[test]
fn random_kernels_give_the_interpreters_bits() {
    check_random_kernels(&Amdgcn, processors(), 4, emulator);
}

/// Exchanges the first two registers of A in every matrix step.
fn swap_fragment_registers(block: &mut Block, types: &mut Vec<Type>) {
    for mut inst in std::mem::take(block) {
        inst.op.blocks_mut().into_iter().for_each(|inner| swap_fragment_registers(inner, types));
        if let Op::Mma(_, [a, ..]) = &mut inst.op {
            let ty = types[a.index()];
            let per_register = (4 / ty.scalar().bytes()) as u8;
            let other = |i: u8| if i < 2 * per_register { i ^ per_register } else { i };
            let op = Op::Compose((0..ty.components() as u8).map(|i| (*a, other(i))).collect());
            *a = Value(types.len() as u32);
            types.push(ty);
            block.push(Inst { result: Some(*a), op });
        }
        block.push(inst);
    }
}

#[test]
fn swapped_fragment_registers_are_noticed() {
    let swapped = |function: &Function| {
        let mut wrong = function.clone();
        swap_fragment_registers(&mut wrong.body, &mut wrong.types);
        Amdgcn.emit(&wrong).unwrap()
    };
    for target in processors().into_iter().filter(|target| !target.matrix_steps.is_empty()) {
        let mut products =
            (0..100).map(Case::generate).filter(|c| c.kernel.to_string().contains("gemm"));
        let caught = products.find_map(|case| {
            let failure = compare(&Altered(&Amdgcn, swapped), target, &case).err()?;
            Some((failure, compare(&Amdgcn, target, &case)))
        });
        let (failure, unswapped) = caught.expect("some kernel notices");
        assert!(
            failure.contains(" differs in ") && unswapped.is_ok(),
            "{}: {failure}",
            target.name
        );
    }
}

#[test]
fn every_target_links_and_reports_its_resources() {
    for target in targets(&Amdgcn) {
        let mut p = Probe::new(target, Numerics::Fast, 1);
        p.output("the lane", p.lane, Rule::Bits);
        matrix_steps(&mut p);
        check(&p);
        let resources = Resources::read(&Amdgcn.emit(&p.function).unwrap().bytes).unwrap();
        assert_eq!(resources.vgprs >= 8, !target.matrix_steps.is_empty(), "{}", target.name);
        assert_eq!([resources.vgpr_spills, resources.scratch_bytes], [0, 0], "{}", target.name);
    }
    assert!(Resources::read(b"\x7fELF").is_err());
}

#[test]
fn shuffles_take_every_mask() {
    for target in processors() {
        let mut p = Probe::new(target, Numerics::Exact, 1);
        p.function.abi.subgroup_lanes = Some(target.subgroup_lanes);
        for mask in 1..target.subgroup_lanes {
            let shuffled = p.value(B32, Op::ShuffleXor(p.lane, mask));
            p.output(format!("mask {mask}"), shuffled, Rule::Bits);
        }
        check(&p);
        assert_eq!(instructions(&p).contains("ds_"), target.subgroup_lanes == 64);
    }
}

#[test]
fn no_rounding_is_merged_into_another() {
    for target in processors() {
        let mut p = Probe::new(target, Numerics::Fast, 1);
        let [half, b, c] = [F16, F32, F32].map(|ty| p.input(ty));
        let a = p.value(F32, Op::Convert(Conversion::Float, half));
        let products =
            [(a, b), (a, c), (b, c)].map(|(x, y)| p.value(F32, Op::Binary(Binary::Mul, x, y)));
        let fused = p.value(F32, Op::Fma(a, b, c));
        let pair = p.value(Vector(F32, 2), Op::Compose(vec![(products[0], 0), (products[1], 0)]));
        let workgroup = p.value(B32, Op::Workgroup(0));
        let uniform = p.value(F32, Op::Convert(Conversion::FromSigned, workgroup));
        let uniform = p.value(F32, Op::Binary(Binary::Mul, uniform, uniform));
        for (wide, length) in [(products[2], 1), (fused, 1), (pair, 2), (uniform, 1)] {
            let narrow = p.value(Vector(F16, length), Op::Convert(Conversion::Float, wide));
            p.output("a narrowed product", narrow, Rule::Floats);
        }
        let code = instructions(&p);
        assert!(!code.contains("mixlo") && !code.contains("mixhi"), "{code}");
        check(&p);
    }
}

#[test]
fn llvm_fuses_nothing() {
    use Binary::*;
    for &numerics in Numerics::COMPILED {
        let (mut p, pair) = (gfx1201(numerics), Vector(F16, 2));
        let [a, b, c] = [pair; 3].map(|ty| p.input(ty));
        let product = p.value(pair, Op::Binary(Mul, a, b));
        let sum = p.value(pair, Op::Binary(Add, product, c));
        p.output("the sum", sum, Rule::Floats);
        let code = instructions(&p);
        assert_eq!([code.contains("v_pk_fma_f16"), code.contains("v_pk_mul_f16")], [false, true]);
    }
}

#[test]
fn accesses_need_no_branches_and_no_wide_address_arithmetic() {
    for target in processors() {
        let mut p = Probe::new(target, Numerics::Exact, 1);
        let (guard, start) = (p.input(Bool), p.value(B32, Op::Workgroup(0)));
        let uniform = p.with_number(Binary::Mul, start, 16);
        for (offset_bytes, guard) in
            [(p.offset_bytes, None), (p.offset_bytes, Some(guard)), (uniform, None)]
        {
            let from = Address { offset_bytes, ..p.input_slot(B8, |p| p.awkward_bits(B8)) };
            let value = p.value(Vector(B8, 16), Op::Load(from, guard));
            p.effect(Op::Barrier(Barrier::Workgroup));
            let to = p.output_slot("a copy", B8, Rule::Bits);
            p.effect(Op::Store(to, value, guard));
        }
        check(&p);
        let code = instructions(&p);
        for waste in ["branch", "v_add_co", "_u64", "global_", "_inv"] {
            assert!(!code.contains(waste), "{waste} in {code}");
        }
        assert_eq!(
            code.matches("buffer_load").count(),
            4,
            "the third copy is a scalar load: {code}"
        );
    }
}

/// With LLVM's intrinsics for the conversions, in one form or another, these go wrong or crash it.
#[test]
fn kernels_that_move_encoded_pairs_give_the_interpreters_bits() {
    let target = Target::named("gfx1201").unwrap();
    for seed in [77, 2618, 3545, 4800, 5252, 6864] {
        assert_eq!(compare(&Amdgcn, target, &Case::generate(seed)), Ok(()), "seed {seed}");
    }
}

#[test]
fn e4m3_is_decoded_in_place_and_widened_directly() {
    let mut p = gfx1201(Numerics::Exact);
    let codes = p.input(Vector(B8, 8));
    for bytes in [[0, 1], [2, 3], [6, 7], [5, 4], [1, 2]] {
        let pair = p.value(Vector(B8, 2), Op::Compose(bytes.map(|byte| (codes, byte)).to_vec()));
        let halves = p.value(Vector(F16, 2), Op::Convert(Conversion::FromE4m3, pair));
        let swapped = p.value(Vector(F16, 2), Op::Compose(vec![(halves, 1), (halves, 0)]));
        let wide = p.value(Vector(F32, 2), Op::Convert(Conversion::Float, swapped));
        p.output(format!("bytes {bytes:?}"), wide, Rule::Floats);
    }
    check(&p);
    let code = instructions(&p);
    assert!(!code.contains("f16") && !code.contains("b16"), "{code}");
}

#[test]
fn a_matrix_step_stays_outside_the_guard_of_its_only_use() {
    for target in processors().into_iter().filter(|target| !target.matrix_steps.is_empty()) {
        let mut p = Probe::new(target, Numerics::Exact, 1);
        p.function.abi.shared_bytes = 16 * p.function.abi.workgroup_lanes;
        let (guard, offset_bytes) = (p.input(Bool), p.with_number(Binary::Mul, p.lane, 16));
        let shared =
            Address { space: Space::Shared, offset_bytes, constant_bytes: 0, far_bytes: None };
        let (steps, ()) = p.block(matrix_steps);
        for inst in steps {
            let Op::Store(output, part, _) = inst.op else {
                p.function.body.push(inst);
                continue;
            };
            p.effect(Op::Store(shared, part, Some(guard)));
            p.effect(Op::Barrier(Barrier::Workgroup));
            let read = p.value(p.function.ty(part), Op::Load(shared, Some(guard)));
            p.effect(Op::Store(output, read, None));
            break;
        }
        check(&p);
    }
}

#[test]
fn llvm_ir_holds_nothing_of_the_machine() {
    let mut p = gfx1201(Numerics::Fast);
    let value = p.input(F32);
    p.output("a copy", value, Rule::Bits);
    let text = Amdgcn.llvm_ir(&p.function).unwrap();
    assert!(text.contains("@probe(ptr addrspace(1) noalias readonly align 16 %0"), "{text}");
    assert!(!text.contains('/') && !text.contains("22."), "{text}");
}

#[test]
fn a_constant_negative_zero_keeps_its_sign_in_a_pair() {
    for target in processors() {
        let mut p = Probe::new(target, Numerics::Exact, 1);
        let zero = p.value(F16, Op::Constant(0));
        let zero = p.value(F16, Op::Unary(Unary::Neg, zero));
        for (other, component) in [(p.input(F16), 0), (p.input(Vector(F16, 2)), 1)] {
            for parts in [[(zero, 0), (other, component)], [(other, component), (zero, 0)]] {
                let pair = p.value(Vector(F16, 2), Op::Compose(parts.to_vec()));
                p.output(format!("{parts:?}"), pair, Rule::Bits);
            }
        }
        check(&p);
    }
}

/// LLVM's option is the whole process's, so the two generations are compiled in turn and at once.
#[test]
fn only_gfx12_pairs_instructions() {
    let pairs = |name: &str| {
        let mut p = Probe::new(Target::named(name).unwrap(), Numerics::Exact, 1);
        emitters::operations::binary(&mut p);
        let text = tilekiln_emulator::amdgcn::disassemble(
            &Amdgcn.emit(&p.function).unwrap().bytes,
            "probe",
        );
        text.unwrap().matches("v_dual_").count()
    };
    std::thread::scope(|scope| {
        for names in [["gfx1100", "gfx1201", "gfx11-generic"], ["gfx1200", "gfx1101", "gfx1201"]] {
            scope.spawn(move || {
                for name in names {
                    assert_eq!(pairs(name) > 0, name.starts_with("gfx12"), "{name}");
                }
            });
        }
    });
}

#[test]
fn e4m3_is_decoded_from_any_register() {
    // The short encoding reaches only the first 128 registers.
    let mut p = gfx1201(Numerics::Exact);
    emitters::operations::conversions(&mut p);
    let text = Amdgcn.assembly(&p.function).unwrap();
    let counts =
        ["v_cvt_pk_f32_fp8", "v_cvt_pk_f32_fp8_e64"].map(|name| text.matches(name).count());
    assert!(counts[0] > 0 && counts[0] == counts[1], "{counts:?}");
}
