//! The text form.

use crate::harness::kernel;
use tilekiln_ir::Element::{E4M3, F16, F32};
use tilekiln_ir::Numerics;
use tilekiln_ir::tile::{Builder, Kernel, Op, expand, parse};
use tilekiln_random::Case;

/// Every operation and every declaration, as they print.
pub const EVERYTHING: &str = r#"kernel everything "Says \"all\",\nwith a \\ and é."
  scalar n: i32 minimum 0 maximum 4096 multiple_of 2 group size
  scalar scale: f32
  tensor x: f16[n, 8] synthetic(0.5, 2.0, 1e-5)
  tensor out: e4m3[(n * 2) - -1, 8] writable planes(1, 0) tolerance(0.01, 0.25)
  tensor counts: u32[4] writable range(0, n - 1) intended(race, unwritten, vacuous)
  weight w: f16[2, 8, 8] at(0, 128) bits(column 0, row 0) column_major
  weight gain: f16[8] at(256) synthetic(1.0, 0.125, 0.0)
  image_bytes 272
  grid (n + 3) / 4, 2
  test (n = 6.0, scale = -0.5)
  test (n = 0.0)
  bench (n = 4096.0, scale = 1.0)
{
  %start.1: i32 = workgroup 0
  %start: i32 = mul %start.1, -4
  %x: f16[4x8] = load x[%start + row mirror, column clamp]
  %gain: f16[1x8] = load gain[column]
  %normed: f16[4x8] = rms_norm %x, %gain, f16(0.0001221) order(4 by 2 pairwise, 2 by 1)
  %sum: f16[4x8], %flag: bool = for %head in 2 carry(%sum~2 = %x, %flag~2 = true) {
    %w: f16[8x8] = load w[%head, row, column] where %flag~2
    %sum~3: f16[4x8] = gemm %normed, %w, %sum~2 step 4
    %p: f16[4x8] = softmax_cubic %sum~3, f16(0.01718), f16(0.556), f16(0.9272), f16(1.375)
    yield %p, false
  }
  %wide: f32[4x8] = convert %sum
  %y: f32[4x8] = if %flag {
    %y~2.1: f32[4x8] = exp2 %wide
    %y~2.2: f32[4x8] = log2 %y~2.1
    %y~2.3: f32[4x8] = sin %y~2.2
    %y~2.4: f32[4x8] = cos %y~2.3
    %y~2.5: f32[4x8] = tanh %y~2.4
    %y~2: f32[4x8] = fma %y~2.5, $scale, f32(-inf)
    yield %y~2
  } else {
    yield %wide
  }
  %top: f32[4x1] = reduce max %y
  %rows: i32[4x1] = iota row
  %inside: bool[4x1] = less_equal %rows, $n
  %z.1: f32[4x1] = select %inside, %top, f32(0x7fc00001)
  %z.2: f32[4x2] = broadcast %z.1
  %z.3: f32[2x4] = transpose %z.2
  %z.4: f32[4x2] = reshape %z.3
  %z.5: f32[4x6] = slice %y at 0, 1
  %z.6: f32[4x8] = concat column %z.4, %z.5
  %z: f32[4x8] = gather %z.6[%rows, column]
  %code: e4m3[4x8] = e4m3_requantise %z nan_to_zero
  scatter out[%rows, column] where %inside 4x8, %code
  %.1: u32[4x1] = bitcast %top
  %.2: u32[4x1] = atomic add counts[row], %.1
  for %.3 in $n {
    store out[%.3, 0] 1x1, e4m3(-0.0)
    %.4: u32 = atomic exchange counts[%.3], u32(4000000000)
    %.5: f32 = gemm $scale, f32(1e-30), f32(65536.0)
    %.6: e4m3 = e4m3_requantise %.5
  }
}
"#;

fn assert_round_trips(kernel: &Kernel) {
    let (text, again) = (kernel.to_string(), crate::harness::kernel(&kernel.to_string()));
    assert_eq!(again.signature, kernel.signature);
    assert_eq!(again.to_string(), text);
}

#[test]
fn every_operation_round_trips() {
    let kernel = kernel(EVERYTHING);
    assert_eq!(kernel.to_string(), EVERYTHING);
    assert_round_trips(&expand(&kernel, Numerics::Exact).unwrap());
}

#[test]
fn random_kernels_keep_their_meaning_through_the_text() {
    for seed in 0..100 {
        let mut case = Case::generate(seed);
        assert_round_trips(&case.kernel);
        let wanted = case.interpret().unwrap();
        case.kernel = kernel(&case.kernel.to_string());
        assert!(case.interpret().unwrap() == wanted, "seed {seed}");
    }
}

#[test]
fn constants_keep_their_bits() {
    let mut builder = Builder::new(kernel("kernel k {}").signature, Default::default());
    let singles = crate::harness::noise(5).take(2000).chain([1, 1 << 31, 0x7f7f_ffff]);
    let halves = (0..1 << 16).step_by(11).map(|bits| (F16, bits));
    for (element, bits) in
        halves.chain((0..256).map(|b| (E4M3, b))).chain(singles.map(|b| (F32, b)))
    {
        let constant = builder.value(Op::Constant(element, bits)).unwrap();
        builder.value(Op::Transpose(constant)).unwrap();
    }
    let ops =
        |kernel: Kernel| kernel.body.insts.into_iter().map(|inst| inst.op).collect::<Vec<_>>();
    let original = builder.finish();
    assert!(ops(kernel(&original.to_string())) == ops(original));
}

#[test]
fn any_names_print_unambiguously() {
    let mut kernel = kernel(EVERYTHING);
    let names = ["a.1", "a_1", "", "a~2", "größe", "a", "7", "a 1"];
    for (info, name) in kernel.values.iter_mut().zip(names.iter().cycle()) {
        info.name = Some((*name).to_owned());
    }
    assert_round_trips(&kernel);
}

#[test]
fn a_small_change_changes_few_lines() {
    let lines = |text: &str| -> Vec<String> {
        let expanded = expand(&kernel(text), Numerics::Exact).unwrap();
        expanded.to_string().lines().map(str::to_owned).collect()
    };
    let before = lines(EVERYTHING);
    let new_lines = |from: &str, to: &str| {
        lines(&EVERYTHING.replace(from, to)).iter().filter(|line| !before.contains(line)).count()
    };
    assert_eq!(new_lines("f16(1.375)", "f16(1.5)"), 1);
    assert_eq!(
        new_lines("%start: i32 = mul %start.1", "%.9: i32 = abs %start.1 %start: i32 = mul %.9"),
        2
    );
}

#[test]
fn errors_give_the_line_and_column() {
    let cases = [
        (
            "%x: f16[4x8] = load",
            "%x: f16[4x8] = lode",
            "17:18: expected an operation, but found `lode`",
        ),
        ("load x[", "load y[", "17:23: expected a tensor, a weight or a tile, but found `y`"),
        ("convert %sum", "convert %total", "26:29: `%total` is not defined"),
        ("convert %sum", "convert %p", "26:3: a tile is used outside the loop or branch"),
        ("%wide: f32", "%x: f32", "26:3: `%x` is defined twice"),
        ("%top: f32[4x1]", "%top: f32[4x2]", "38:3: the operation gives (f32[4x1]), but"),
        ("%start.1, -4", "%start.1", "16:21: this operation takes 2 operands"),
        ("%start.1, -4", "%start.1, u8(256)", "16:34: expected a value of u8, but found `256`"),
        ("scale: f32", "scale: f64", "3:17: expected an element type, but found `f64`"),
        ("(0.01, 0.25)", "(0.01)", "5:59: `tolerance` takes 2 numbers"),
        ("é.\"", "é.", "1:19: this string has no closing quote"),
        ("  }\n}\n", "  }\n} }", "58:3: expected the end of the text, but found `}`"),
    ];
    for (from, to, wanted) in cases {
        let error = parse(&EVERYTHING.replace(from, to)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("<tile IR>:{wanted}")), "{error}");
    }
}

#[test]
fn damaged_text_is_an_error_or_a_kernel_that_round_trips() {
    let text = EVERYTHING.trim_end();
    for (at, character) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + character.len_utf8()..]);
        assert!(parse(before).unwrap_err().location.line > 0);
        match parse(&[before, after].concat()) {
            Ok(kernel) => assert_round_trips(&kernel),
            Err(error) => assert!(error.location.line > 0, "{error}"),
        }
    }
    for deep in ["{".to_owned() + &"if true {".repeat(9999), "grid".to_owned() + &"(".repeat(9999)]
    {
        assert!(parse(&format!("kernel k {deep}")).unwrap_err().message.ends_with("deep"));
    }
}
