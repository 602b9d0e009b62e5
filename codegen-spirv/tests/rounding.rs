//! Quotients, roots and multiply-adds are correctly rounded on a driver that splits `Fma`, which
//! the emulator does, and whose estimates are as poor as Vulkan allows. The answers are the host's.

#[path = "../../tests/emitters/mod.rs"]
#[allow(dead_code, reason = "the probes are for `emit.rs`")]
mod emitters;

use emitters::{Altered, kernels};
use tilekiln_codegen_spirv::Spirv;
use tilekiln_ir::emitter::{Code, Emitter};
use tilekiln_ir::lane::{self, Block, Function, Inst, Op, Scalar, Type, Unary, Value};
use tilekiln_ir::{Element, Numerics, Target, tile};
use tilekiln_random::Case;
use tilekiln_runtime::Device;

const COUNT: usize = 1 << 17;

const EDGES: [f32; 16] = [
    0.0,
    1e-45,
    3e-45,
    1e-40,
    f32::MIN_POSITIVE.next_down(),
    f32::MIN_POSITIVE,
    1e-20,
    1f32.next_down(),
    1.0,
    2.0,
    41.0,
    1e20,
    1e38,
    f32::MAX,
    f32::INFINITY,
    f32::NAN,
];

fn compile(function: &Function) -> Code {
    Spirv.emit(function).unwrap()
}

/// As `compile`, with every reciprocal and inverse root this many units in the last place off.
fn compile_roughly<const UNITS: i32>(function: &Function) -> Code {
    fn spoil(block: &mut Block, types: &mut Vec<Type>, factor: f32) {
        for mut inst in std::mem::take(block) {
            inst.op.blocks_mut().into_iter().for_each(|inner| spoil(inner, types, factor));
            if let Op::Unary(Unary::ApproximateReciprocal | Unary::ApproximateRsqrt, _) = inst.op {
                let [good, error] = [inst.op, Op::Constant(factor.to_bits())].map(|op| {
                    types.push(Scalar::F32.into());
                    let result = Value(types.len() as u32 - 1);
                    block.push(Inst { result: Some(result), op });
                    result
                });
                inst.op = Op::Binary(lane::Binary::Mul, good, error);
            }
            block.push(inst);
        }
    }
    let mut rough = function.clone();
    spoil(&mut rough.body, &mut rough.types, 1.0 + UNITS as f32 * f32::EPSILON);
    compile(&rough)
}

type Place = (&'static str, &'static str, fn(&Function) -> Code);

const PLACES: [Place; 5] = [
    ("emu:spirv-portable:inexact", "spirv-portable", compile_roughly::<3>),
    ("emu:spirv-portable", "spirv-portable", compile_roughly::<-3>),
    ("emu:spirv-rdna3:inexact", "spirv-rdna3", compile),
    ("vulkan", "spirv-portable", compile),
    ("vulkan", "spirv-lavapipe", compile),
];

fn noise(seed: u64) -> impl FnMut() -> u32 {
    let mut state = seed;
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 32) as u32
    }
}

/// Any bits, or with a short or nearly full mantissa, which is where ties and carries come from.
fn any_float(noise: &mut impl FnMut() -> u32) -> f32 {
    let (bits, low) = (noise(), (1 << (noise() % 24)) - 1);
    f32::from_bits([bits, bits & !low, bits | low, bits & !low | 1][noise() as usize % 4])
}

/// Every combination of edges of either sign, and then what `more` gives.
fn inputs<const N: usize>(mut more: impl FnMut() -> [f32; N]) -> Vec<[f32; N]> {
    let edge = |number: usize| EDGES[number % 16] * if number & 16 == 0 { 1.0 } else { -1.0 };
    let edges = (0..1 << (5 * N)).map(|n| std::array::from_fn(|i| edge(n >> (5 * i))));
    edges.chain(std::iter::repeat_with(&mut more)).take(COUNT).collect()
}

/// The last tensor of a kernel in `exact`.
fn run(text: &str, tensors: Vec<Vec<u8>>, (device, target, compile): Place) -> Vec<u8> {
    let kernel = tile::parse(text).unwrap_or_else(|error| panic!("{error}"));
    let case =
        Case { kernel, scalars: vec![], tensors, weights: vec![], numerics: Numerics::Exact };
    let (emitter, device) = (Altered(&Spirv, compile), Device::open(device));
    let options = (Target::named(target).unwrap(), Numerics::Exact);
    kernels::run(&emitter, &case, options, &device.unwrap()).unwrap().pop().unwrap()
}

/// Checks an element-wise `operation` of `%x0`, `%x1` and so on, wherever `answer` gives one.
fn check<const N: usize>(
    element: Element,
    operation: &str,
    inputs: &[[f32; N]],
    answer: impl Fn([f32; N]) -> Option<f32>,
) {
    let (mut tensors, mut loads) = (String::new(), String::new());
    for i in 0..N {
        tensors += &format!("tensor x{i}: {element}[{COUNT}] ");
        loads += &format!("%x{i}: {element}[1x256] = load x{i}[%at + column]\n");
    }
    let text = format!(
        "kernel map {tensors} tensor out: {element}[{COUNT}] writable grid {} {{
           %group: i32 = workgroup 0
           %at: i32 = mul %group, 256
           {loads}
           %result: {element}[1x256] = {operation}
           store out[%at + column] 1x256, %result
         }}",
        COUNT / 256
    );
    let width = element.bytes() as usize;
    let bytes = |x: f32| element.encode(x.into()).to_le_bytes().into_iter().take(width);
    let column = |i| inputs.iter().flat_map(|row| bytes(row[i])).collect();
    let tensors: Vec<_> = (0..N).map(column).chain([vec![0x55; COUNT * width]]).collect();
    for place in PLACES {
        let results = run(&text, tensors.clone(), place);
        for (found, &row) in results.chunks(width).zip(inputs) {
            let found = element.decode(Element::read_bits(found)) as f32;
            let Some(wanted) = answer(row) else { continue };
            // Lavapipe's own division and root are used as they are, and it flushes subnormals.
            let may_flush = place.1 == "spirv-lavapipe"
                && row
                    .iter()
                    .chain([&wanted])
                    .any(|x| x.is_subnormal() || x.abs() == f32::MIN_POSITIVE);
            assert!(
                found.to_bits() == wanted.to_bits()
                    || found.is_nan() && wanted.is_nan()
                    || may_flush,
                "{operation} of {row:?} on {} as {} is {found:e}, not {wanted:e}",
                place.0,
                place.1
            );
        }
    }
}

#[test]
fn every_quotient_is_correctly_rounded() {
    let mut noise = noise(1);
    let pairs = inputs(|| [(); 2].map(|()| any_float(&mut noise)));
    check(Element::F32, "div %x0, %x1", &pairs, |[a, b]| Some(a / b));
}

#[test]
fn every_root_is_correctly_rounded() {
    let mut noise = noise(2);
    let numbers = inputs(|| {
        let (any, root) = (any_float(&mut noise).abs(), any_float(&mut noise));
        [if noise().is_multiple_of(2) { any } else { root * root }]
    });
    check(Element::F32, "sqrt %x0", &numbers, |[a]| Some(a.sqrt()));
}

#[test]
fn a_multiply_add_rounds_once() {
    let mut noise = noise(3);
    let triples = inputs(|| {
        let [a, b, any] = [(); 3].map(|()| any_float(&mut noise));
        let scale = 2f32.powi(noise() as i32 % 70);
        let significand = f32::from_bits(any.to_bits() & 0x807f_ffff | 1f32.to_bits());
        let nearly = f32::from_bits((a * b).to_bits() ^ (noise() % 4));
        [a, b, [any, -nearly, a * b * scale, a * b * scale * significand][noise() as usize % 4]]
    });
    let split = triples
        .iter()
        .filter(|&&[a, b, c]| a.mul_add(b, c).is_normal() && a.mul_add(b, c) != a * b + c);
    assert!(split.count() > COUNT / 20, "the inputs tell the two apart");
    check(Element::F32, "fma %x0, %x1, %x2", &triples, |[a, b, c]| {
        let sum = a.mul_add(b, c);
        let is_tiny = |x: &f32| x.is_subnormal() || x.abs() == f32::MIN_POSITIVE;
        let is_covered = ![a, b, c].iter().any(|x| x.is_subnormal()) && !is_tiny(&sum);
        is_covered.then_some(sum)
    });
}

#[test]
fn arithmetic_on_halves_rounds_once() {
    let (mut noise, half) = (noise(4), |x: f64| Element::F16.decode(Element::F16.encode(x)) as f32);
    let triples: Vec<[f32; 3]> =
        (0..COUNT).map(|_| [(); 3].map(|()| Element::F16.decode(noise() >> 16) as f32)).collect();
    type Answer = fn([f64; 3]) -> f64;
    let answers: [(_, Answer); 4] = [
        ("add %x0, %x1", |[a, b, _]| a + b),
        ("mul %x0, %x1", |[a, b, _]| a * b),
        ("mul %x0, f16(256.0)", |[a, ..]| a * 256.0),
        // An f64 holds this sum exactly wherever it is near a tie.
        ("fma %x0, %x1, %x2", |[a, b, c]| a * b + c),
    ];
    for (operation, answer) in answers {
        check(Element::F16, operation, &triples, |row| Some(half(answer(row.map(f64::from)))));
    }
}

#[test]
fn a_product_of_f32_matrices_fuses_each_term() {
    let text = "kernel product tensor a: f32[16, 8] tensor b: f32[8, 16]
        tensor c: f32[16, 16] writable {
          %a: f32[16x8] = load a[row, column]
          %b: f32[8x16] = load b[row, column]
          %c: f32[16x16] = load c[row, column]
          %d: f32[16x16] = gemm %a, %b, %c
          store c[row, column] 16x16, %d
        }";
    let mut noise = noise(5);
    let [a, b, c] = [128, 128, 256]
        .map(|count| Vec::from_iter((0..count).map(|_| noise() as i32 as f32 / 1e9)));
    let sum = |at: usize| {
        (0..8).fold(c[at], |sum, k| a[at / 16 * 8 + k].mul_add(b[k * 16 + at % 16], sum))
    };
    let bytes = |floats: &Vec<f32>| Vec::from_iter(floats.iter().flat_map(|x| x.to_le_bytes()));
    let wanted = bytes(&(0..256).map(sum).collect());
    for place in PLACES {
        assert!(run(text, [&a, &b, &c].map(bytes).into(), place) == wanted, "{}", place.0);
    }
}
