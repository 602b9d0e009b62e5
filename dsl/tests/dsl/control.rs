//! Loops, branches and the signature that `#[kernel]` makes.

use crate::harness::{built, run};
use tilekiln_dsl::*;
use tilekiln_ir::tile::Op;

struct Pair {
    low: Tile<I32>,
    high: Tile<I32>,
    step: i32,
}

fn increment(tile: &mut Tile<I32>) {
    *tile += 1;
}

#[piece]
fn fibonacci(count: Tile<I32>) -> Tile<I32> {
    let mut pair = Pair { low: scalar(0), high: scalar(1), step: 1 };
    for _ in range(count) {
        (pair.low, pair.high) = (pair.high, pair.low + pair.high * pair.step);
    }
    pair.low
}

#[kernel]
fn loops(n: Tile<I32>, #[shape(7)] out: &mut Tensor<I32>) {
    let mut sums = [scalar::<I32>(0); 2];
    let mut rounds = scalar::<I32>(0);
    let shadowed = scalar::<I32>(100);
    for i in range(n) {
        let mut shadowed = shadowed;
        for j in range(i) {
            shadowed += j;
            increment(&mut rounds);
        }
        for parity in 0..9 {
            if parity == 2 {
                break;
            }
            sums[parity] += select((i & 1).eq(parity as i32), shadowed, 0);
        }
    }
    let closed = repeat(tiles(n, 2), scalar::<I32>(0), |part, sum| sum + part.start());
    let chosen = branch(n.gt(3), || n * 2, || -n);
    for (at, tile) in (0..).zip([sums[0], sums[1], rounds, fibonacci(n), closed, chosen]) {
        out.store(at, tile);
    }
    when(n.eq(0), || out.store(6, 9));
}

#[test]
fn loops_carry_what_their_bodies_assign() {
    let out = |n| run(&loops(), &[n], |_, _| -1.0).remove("out").unwrap();
    assert_eq!(out(5.0), [307.0, 203.0, 10.0, 5.0, 6.0, 10.0, -1.0]);
    assert_eq!(out(0.0), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 9.0]);
    let mut count = 0;
    built(&loops()).body.walk(&mut |inst| count += matches!(inst.op, Op::For { .. }) as u32);
    assert_eq!(count, 4);
}

/// One line
/// in two.
///
/// And more.
#[kernel]
fn declared(
    #[constant] offset: i32,
    #[constant] flag: bool,
    #[limits(2..=64)]
    #[multiple_of(4)]
    #[group(geometry)]
    width: Tile<I32>,
    #[shape(a, b, c, d, width / 2, 4)]
    #[planes(1, 0)]
    #[synthetic(mean = 1, nan_share = 0.5)]
    x: &Tensor<F16>,
    #[shape(1)]
    #[tolerance(max = 2, rms = 0.5)]
    out: &mut Tensor<F16>,
) {
    let first = x.load((0, 0, 0, 0, 0, i32::from(flag)));
    out.store(0, first + offset);
}

#[test]
fn attributes_reach_the_signature() {
    let text = built(&declared(-3, true)).to_string();
    for line in [
        "kernel declared_m3_true \"One line in two.\"",
        "scalar width: i32 minimum 2 maximum 64 multiple_of 4 group geometry",
        "tensor x: f16[a, b, c, d, width / 2, 4] planes(1, 0) synthetic(1.0, 1.0, 0.5)",
        "tensor out: f16[1] writable tolerance(0.5, 2.0)",
        "test (a = 3.0, b = 5.0, c = 7.0, d = 9.0, width = 4.0)",
        "%first: f16 = load x",
    ] {
        assert!(text.contains(line), "{line}\n{text}");
    }
}

#[kernel]
fn smooth(#[shape(n)] x: &Tensor<F32>, #[shape(n)] out: &mut Tensor<F32>) {
    let part = grid(tiles(n, 64));
    let mut sum = zeros::<F32>([1, 64]);
    for (offset, weight) in [(-1, 0.25), (0, 0.5), (1, 0.25)] {
        sum += x.load(Edge::Clamp.at(part + offset)) * weight;
    }
    out.store(part, sum);
}

#[kernel]
fn differences(#[shape(n)] x: &Tensor<F32>, #[shape(n)] out: &mut Tensor<F32>) {
    let part = grid(tiles(n, 2));
    out.store(part, x.load(part + 1) - x.load(part - n / 5));
}

#[test]
fn a_span_is_shifted_by_a_number_or_a_scalar() {
    let out = |kernel| run(&kernel, &[5.0], |_, i| (4 * i * i) as f64).remove("out").unwrap();
    assert_eq!(out(smooth()), [1.0, 6.0, 18.0, 38.0, 57.0]);
    let text = "version = 1
        scalar = [{ name = 'n' }]
        tensor = [{ name = 'x', type = 'f32', shape = ['n'] },
                  { name = 'out', type = 'f32', shape = ['n'], output = true }]
        grid = [{ name = 'part', over = 'tiles(n, 2)' }]
        phase = [{ name = 'd', value = 'x[1 + part] - x[part - n / 5]', epilogue = ['store(out[part])'] }]";
    for kernel in [differences(), Kernel::from_descriptor("differences.toml", text)] {
        assert_eq!(out(kernel), [4.0, 16.0, 32.0, 48.0, -36.0]);
    }
}

#[piece]
#[deny(unused_braces)]
#[rustfmt::skip]
fn nested_on_one_line(mut sum: Tile<I32>) -> Tile<I32> {
    for i in range(3) { for j in 0..2 { sum += i * j; } }
    sum
}

#[kernel]
fn nested(#[shape(1)] out: &mut Tensor<I32>) {
    out.store(0, nested_on_one_line(scalar(10)));
}

#[test]
fn loops_on_one_line_draw_no_warning() {
    assert_eq!(run(&nested(), &[], |_, _| 0.0)["out"], [13.0]);
}

impl Pair {
    fn total(&self) -> Tile<I32> {
        self.low + self.high * self.step
    }

    #[piece]
    fn double(&mut self, count: Tile<I32>) {
        for _ in range(count) {
            self.low = self.total() * 2;
        }
    }
}

fn put(out: &mut Tensor<I32>, at: Tile<I32>, tile: Tile<I32>) {
    out.store(at, tile);
}

#[kernel]
fn readers(n: Tile<I32>, #[shape(9)] out: &mut Tensor<I32>) {
    let (mut offsets, mut both) = (Vec::new(), [scalar::<I32>(1), scalar(2)]);
    for offset in 0..2 {
        offsets.push(offset);
    }
    let fill = |start| {
        for i in range(n) {
            out.store(i + start, offsets.len() as i32);
        }
    };
    fill(scalar::<I32>(0));
    for i in range(n) {
        <[_]>::reverse(&mut both);
        put(out, i + 3, both[0]);
    }
    let mut pair = Pair { low: both[0], high: both[1], step: 3 };
    pair.double(n);
    repeat(range(n), (), |i, ()| out.store(i + 6, pair.low));
}

#[test]
fn a_loop_may_read_outer_state_and_carries_what_it_borrows_mutably() {
    let out = run(&readers(), &[3.0], |_, _| -1.0).remove("out").unwrap();
    assert_eq!(out, [2.0, 2.0, 2.0, 2.0, 1.0, 2.0, 58.0, 58.0, 58.0]);
}

struct Scaled {
    tiles: Vec<Tile<I32>>,
    scale: i32,
}

impl Scaled {
    fn grow(&mut self) -> bool {
        self.scale += 1;
        true
    }

    #[piece]
    fn apply(&mut self) {
        for tile in &mut self.tiles {
            let factors = vec![self.scale; 2];
            *tile *= factors.into_iter().product::<i32>();
        }
        for _ in 0..2 {
            assert!(self.grow());
            let Scaled { scale, .. } = self;
            *scale *= 2;
            if let Scaled { scale: 8, .. } = self {
                self.tiles[0] += 1;
            }
            self.tiles[0] += self.scale;
        }
    }
}

#[kernel]
fn scaled(#[shape(1)] out: &mut Tensor<I32>) {
    let mut scaled = Scaled { tiles: vec![scalar(1)], scale: 3 };
    scaled.apply();
    out.store(0, scaled.tiles[0]);
}

#[test]
fn a_build_time_loop_is_plain_rust() {
    assert_eq!(run(&scaled(), &[], |_, _| 0.0)["out"], [9.0 + 1.0 + 8.0 + 18.0]);
}
