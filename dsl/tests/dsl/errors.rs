//! Mistakes in Rust kernels are reported once each, at the user's own line and column.

use tilekiln_dsl::*;

/// Each error must be at the first place on its line that has this text, and contain this message.
#[track_caller]
pub fn assert_errors(kernel: Kernel, file: &str, source: &str, wanted: &[(&str, &str)]) {
    let errors = kernel.build().expect_err("the kernel builds");
    let shown: String = errors.iter().map(|error| format!("{error}\n")).collect();
    assert_eq!(errors.len(), wanted.len(), "{shown}");
    for (error, (place, message)) in errors.iter().zip(wanted) {
        let line = source.lines().nth(error.location.line as usize - 1).unwrap();
        let rest: String = line.chars().skip(error.location.column as usize - 1).collect();
        assert_eq!(&*error.location.file, file, "{shown}");
        assert!(rest.starts_with(place), "{error}\nis at `{rest}`, and not at `{place}`");
        assert!(error.to_string().contains(message), "{error}\nlacks: {message}");
    }
}

#[track_caller]
fn check(kernel: Kernel, wanted: &[(&str, &str)]) {
    assert_errors(kernel, file!(), include_str!("errors.rs"), wanted);
}

#[kernel]
fn shapes(#[shape(m, 32)] x: &Tensor<F16>, #[shape(m, 32)] out: &mut Tensor<F16>) {
    let rows = grid(tiles(m, 64));
    let tile = x.load((rows, ..));
    let poisoned = gemm(tile, tile, scalar::<F16>(0));
    out.store((rows, ..), select(poisoned.lt(0), 1, poisoned.slice(..9, 3..).exp() + tile));
    let _ = tile + tile.transpose();
    let _ = x.load((.., rows));
    let _ = x.load(rows);
    let _ = tile.slice(60..70, ..);
    let _ = zeros::<F32>([0, 4]);
    let _ = tile.to::<U8>() + 256;
    let _ = tile.to::<E4M3>() * 2.0;
    let _ = add_column_table(tile, tile);
    out.store((rows, ..), tile.transpose());
    require(tile.shape()[1] == 8, "a head has 8 channels");
}

#[test]
fn wrong_operations() {
    check(
        shapes(),
        &[
            (
                "gemm(tile",
                "cannot multiply f16[64x32] by f16[64x32]\n  help: `b` must have 32 rows",
            ),
            ("tile + tile", "`add` was given f16[64x32], f16[32x64]"),
            ("load((..", "axis 0 of `x` is a run-time value"),
            ("load(rows", "`x` has 2 axes, but was indexed on 1"),
            ("slice(60", "rows 60..70 and columns 0..32 are not inside f16[64x32]"),
            ("zeros", "this tile is 0x4"),
            ("tile.to::<U8>", "256 is not a value of u8"),
            ("tile.to::<E4M3>", "convert first"),
            ("add_column_table", "one row of 32 columns"),
            ("store((rows, ..), tile", "a store to `out` was given f16[32x64]"),
            ("require", "a head has 8 channels"),
        ],
    );
}

#[kernel]
fn loops(n: Tile<I32>) {
    let (mut count, mut grown, mut kept) = (0, scalar::<I32>(0), vec![(n, 0)]);
    for i in range(n) {
        count += 1;
        kept = vec![(i, 1)];
    }
    let _ = kept[0].0 + count;
    for _ in range(n + 1) {
        grown += row_numbers(4);
    }
    for _ in range(n + 2) {
        if count > 0 {
            break;
        }
    }
    when(row_numbers(2).lt(1), || ());
    when(n.lt(1), || _ = grid(range(n)));
    grid(range(n & 3));
    for _ in 0..4 {
        grid(range(2));
    }
}

#[test]
fn wrong_control() {
    check(
        loops(),
        &[
            ("range(n)", "changes `count`, a build-time value"),
            ("range(n)", "changes `kept`, a build-time value"),
            ("kept[0]", "used outside the loop"),
            ("range(n + 1)", "starts with (i32), but its body gives (i32[4x1])"),
            ("range(n + 2)", "`break` or `return` leaves this run-time loop"),
            ("when(row", "condition is bool[2x1]"),
            ("grid(range(n))", "inside a run-time loop or branch"),
            ("grid(range(n & 3", "cannot be worked out before the launch"),
            ("grid(range(2", "fourth axis"),
        ],
    );
}

#[kernel]
fn hidden_changes(n: Tile<I32>, #[shape(1)] a: &mut Tensor<I32>, #[shape(1)] b: &mut Tensor<I32>) {
    let count = std::cell::Cell::new(0);
    for _ in range(n) {
        a.store(0, count.replace(1));
    }
    for i in range(n + 1) {
        b.store(0, i);
        std::mem::swap(a, b);
    }
}

#[test]
fn changes_that_no_borrow_prevents() {
    check(
        hidden_changes(),
        &[
            ("range(n)", "could change `count`, a build-time cell"),
            ("range(n + 1)", "makes `b` another tensor"),
            ("range(n + 1)", "makes `a` another tensor"),
        ],
    );
}

#[kernel]
fn constants(#[shape(n, 8)] x: &Tensor<F16>, #[shape(8)] out: &mut Tensor<U8>) {
    let (half, byte) = (x.load((0, ..)), out.load(..));
    let _ = half / 100_000;
    let _ = half + 1e-8;
    let _ = half.to::<F32>() * 1e39;
    let _ = half.to::<F32>().max(1e-46);
    let _ = scalar::<E4M3>(0.0009);
    let _ = byte << 8u32;
    let _ = n >> -1;
    let _ = 1 << (scalar::<I32>(30) + 2);
    let _ = x.load((0, 8..16));
    let _ = x.load((span(0, 4) - 4, ..));
    out.store(8, 1u32);
    // These are in range, if only just.
    let _ = (half * 65519.0 + 3e-8).max(f64::NEG_INFINITY);
    let _ = (byte >> 7u32, x.load((-3..1, 7..9)), x.load((0, Edge::Clamp.at(8..16))));
    out.store(7, 1u32);
}

#[test]
fn constants_out_of_range() {
    check(
        constants(),
        &[
            ("half / ", "1e5 is too large for f16, and would become infinity"),
            ("half + ", "1e-8 is too small for f16, and would become zero"),
            ("half.to", "1e39 is too large for f32"),
            ("max(1e", "1e-46 is too small for f32"),
            ("scalar", "9e-4 is too small for e4m3"),
            ("byte <<", "shifts u8 by 8\n  help: the count is from 0 to 7"),
            ("n >>", "shifts i32 by -1"),
            ("1 <<", "shifts i32 by 32"),
            ("load((0, 8", "8..16 lies outside axis 1 of `x`\n  help: its extent is 8"),
            ("load((span", "-4..0 lies outside axis 0 of `x`"),
            ("store(8", "axis 0 of `out` has no index 8"),
        ],
    );
}

#[kernel]
fn arguments(
    half: Tile<F16>,
    #[shape(n)] w: &Weights<F16>,
    #[shape(n % 2)] x: &Tensor<F16>,
    #[shape(n)] y: &Tensor<Bool>,
) {
    let _ = (half + w.load(0) + x.load(0), y.load(0));
}

#[kernel]
#[test_case(tokns = 1)]
fn misspelt(#[shape(tokens)] _x: &Tensor<F16>) {}

#[kernel]
fn idle(#[shape(1)] _out: &mut Tensor<F16>) {}

#[test]
fn wrong_signatures() {
    check(
        arguments(),
        &[
            ("half:", "use i32, u32 or f32"),
            ("w:", "has the extent `n`"),
            ("n % 2", "cannot be worked out before the launch"),
            ("y:", "holds bool"),
        ],
    );
    check(misspelt(), &[("test_case", "did you mean `tokens`?")]);
    check(idle(), &[("idle", "the output `_out` is never written")]);
    check(idle().named("a b"), &[("idle", "not a valid name")]);
}

#[kernel]
fn traced(#[constant] name: &'static str, #[shape(4)] out: &mut Tensor<F32>) {
    let ones = full::<F32>([1, 4], 1.0);
    out.store(.., if name.is_empty() { ones } else { trace(name, ones) });
}

#[test]
fn a_trace_changes_nothing_and_its_name_cannot_be_a_path() {
    let text = |name| traced(name).named("k").build().map(|ir| ir.to_string());
    assert_eq!(text("seen").unwrap(), text("").unwrap());
    assert_eq!(text("../up").unwrap_err()[0].message, "\"../up\" is not a valid name");
}
