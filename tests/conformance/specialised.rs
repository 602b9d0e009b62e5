//! A specialised kernel's tiles, steps and items may have any size that leaves its result as it is.

use crate::launch::bytes;
use tilekiln_dsl::*;
use tilekiln_ir::placed::{self, Policy};
use tilekiln_ir::{Element, Numerics, Target};
use tilekiln_lower::passes;
use tilekiln_random::{Case, run_lowered};

/// The forms of `product`. In all but the first, something depends on how it is cut.
const PLAIN: i32 = 0;
const TWISTS: i32 = 15;

#[kernel]
fn product(
    #[constant] twist: i32,
    #[shape(m, k)] a: &Tensor<F16>,
    #[shape(64, 64)] b: &Weights<F16>,
    #[shape(m, n)] c: &mut Tensor<F32>,
    #[shape(m, m)] d: &mut Tensor<F32>,
) {
    let rows = grid(tiles(if twist == 1 { m - 40 } else { m }, 32));
    let columns = grid(tiles(n, 32));
    let mut sum = zeros::<F32>([32, 32]);
    for inner in tiles(k, 16) {
        let left = a.load((rows, inner));
        let left = match twist {
            2 => left * inner.start().to::<F16>(),
            3 => left + column_numbers(16).to::<F16>(),
            4 => left - left.row_max(),
            _ => select(inner.column_numbers().lt(50), left, 0.0),
        };
        sum = gemm(left, b.load((inner, columns)), if twist == 5 { sum * 2.0 } else { sum });
    }
    let result = match twist {
        6 => sum + sum.row_sum(),
        7 => sum + sum.transpose(),
        8 => sum + rows.start().to::<F32>(),
        9 => sum + row_numbers(32).to::<F32>(),
        10 => sum + sum.slice(0..1, ..),
        11 => sum.load((row_numbers(32) ^ 17, ..)),
        12 => gemm(sum.transpose(), sum, sum),
        13 => concat_rows([sum.slice(16.., ..), sum.slice(..16, ..)]),
        14 => sum + c.load((rows.row_numbers() ^ 16, columns)),
        _ => sum + rows.row_numbers().to::<F32>(),
    };
    c.store((rows, columns), result);
    if twist == 15 {
        d.atomic_add((0, 0), 1.0);
    } else {
        d.atomic_add((rows, columns), result);
    }
}

fn case(twist: i32) -> Case {
    let [m, k, n] = [100, 64, 64];
    let numbers = |element: Element, count: u32| {
        let number = |i: u32| (i.wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 30) as i32 - 1;
        bytes(element, (0..count).map(|i| element.encode(number(i).into())))
    };
    let kernel = product(twist).specialised("m", 100).specialised("k", 64).specialised("n", 64);
    Case {
        kernel: kernel.build().unwrap(),
        scalars: vec![m, k, n],
        tensors: vec![
            numbers(Element::F16, m * k),
            numbers(Element::F32, m * n),
            numbers(Element::F32, m * m),
        ],
        weights: vec![numbers(Element::F16, k * n)],
        numerics: Numerics::Exact,
    }
}

fn policies() -> impl Iterator<Item = Policy> {
    [([16, 16], 2, 1), ([64, 32], 4, 3), ([32, 64], 1, 2), ([128, 16], 2, 1)].into_iter().map(
        |([rows, columns], steps, items)| Policy {
            tiles: [Some(rows), Some(columns), None],
            steps,
            items,
            subgroups: 2,
            ..Policy::default()
        },
    )
}

fn after<'a>(
    passes: impl IntoIterator<Item = &'a passes::Pass>,
    (case, target, policy): (&Case, &str, Policy),
) -> placed::Kernel {
    let start =
        placed::Kernel::new(case.kernel.clone(), Target::named(target).unwrap(), case.numerics);
    let mut kernel = placed::Kernel { policy, ..start };
    passes.into_iter().for_each(|pass| (pass.run)(&mut kernel).unwrap());
    placed::verify(&kernel).unwrap();
    kernel
}

#[test]
fn no_size_changes_what_the_tile_ir_means() {
    for twist in PLAIN..=TWISTS {
        let answer = case(twist).interpret().unwrap();
        for policy in policies() {
            let kernel = after(passes::SIZE, (&case(twist), "sm_89", policy)).tile;
            let shape = [policy.tiles[0].unwrap(), 16 * policy.steps];
            assert!(
                twist != PLAIN || kernel.values.iter().any(|it| it.ty.shape == shape),
                "{kernel}"
            );
            let resized = Case { kernel, ..case(twist) };
            assert!(
                resized.interpret().unwrap() == answer,
                "twist {twist}, {policy:?}\n{}",
                resized.kernel
            );
        }
    }
}

#[test]
fn a_binary_with_its_own_grid_covers_the_signatures() {
    let (case, answer) = (case(PLAIN), case(PLAIN).interpret().unwrap());
    for target in ["sm_89", "gfx1201", "spirv-rdna4"] {
        for policy in policies() {
            let function =
                tilekiln_lower::to_lanes(&after(passes::all(), (&case, target, policy))).unwrap();
            assert_ne!(
                function.abi.launched_grid(&case.kernel.signature, &case.scalars).unwrap(),
                case.grid()
            );
            assert!(run_lowered(&case, &function).unwrap() == answer, "{target}, {policy:?}");
        }
    }
}
