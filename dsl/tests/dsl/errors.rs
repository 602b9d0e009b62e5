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
#[expect(deprecated, reason = "`push` in a run-time loop is warned of")]
fn loops(n: Tile<I32>) {
    let (mut count, mut grown, mut kept) = (0, scalar::<I32>(0), Vec::new());
    for i in range(n) {
        count += 1;
        kept.push(i);
    }
    let _ = kept[0] + count;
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
