//! Matrix products.

use crate::harness::{bits, kernel, noise, run};
use tilekiln_interpret::Interpreter;
use tilekiln_ir::Element::{self, E4M3, F16, F32};

fn multiply(input: Element, step: Option<usize>, shape: [usize; 3], abc: [&[u32]; 3]) -> Vec<u32> {
    let (sum, [m, n, k]) = (if step.is_some() { F16 } else { F32 }, shape);
    let step = step.map_or(String::new(), |step| format!("step {step}"));
    let text = format!(
        "kernel product tensor a: {input}[{m}, {k}] tensor c: {sum}[{m}, {n}] writable
         weight b: {input}[{k}, {n}] {{
           %a: {input}[{m}x{k}] = load a[row, column]
           %b: {input}[{k}x{n}] = load b[row, column]
           %c: {sum}[{m}x{n}] = load c[row, column]
           %d: {sum}[{m}x{n}] = gemm %a, %b, %c {step}
           store c[row, column] {m}x{n}, %d
         }}"
    );
    run(&text, &[], &[abc[0], abc[2], abc[1]])
}

#[test]
fn a_ragged_last_step_is_kept() {
    let ones = bits(F16, &[1; 64 * 24]);
    let got = multiply(F16, Some(16), [64, 64, 24], [&ones, &ones, &[0; 64 * 64]]);
    assert_eq!(got, bits(F16, &[24; 64 * 64]));
}

#[test]
fn a_half_sum_rounds_after_every_step() {
    let (ones, start) = (bits(F16, &[1; 6]), bits(F16, &[2048]));
    let sums =
        [1, 3, 6].map(|step| multiply(F16, Some(step), [1, 1, 6], [&ones, &ones, &start])[0]);
    assert_eq!(sums[..], bits(F16, &[2048, 2056, 2054]));
}

#[test]
fn every_shape_adds_in_ascending_order() {
    for shape @ [m, n, k] in [[1, 1, 1], [5, 7, 33], [16, 32, 64], [19, 75, 70]] {
        for (input, step) in [(F32, None), (F16, None), (F16, Some(32)), (E4M3, Some(16))] {
            let random = |element: Element, seed, count| -> Vec<u32> {
                noise(seed).take(count).map(|x| element.encode(f64::from(x as i32) / 7e8)).collect()
            };
            let output = if step.is_some() { F16 } else { F32 };
            let [a, b] = [random(input, 1, m * k), random(input, 2, k * n)];
            let c = random(output, 3, m * n);
            let element = |at: usize| {
                let mut sum = output.decode(c[at]) as f32;
                for i in 0..k {
                    let [a, b] = [a[at / n * k + i], b[i * n + at % n]].map(|x| input.decode(x));
                    sum = (a as f32).mul_add(b as f32, sum);
                    if step.is_some_and(|step| (i + 1) % step == 0) {
                        sum = F16.decode(F16.encode(sum.into())) as f32;
                    }
                }
                output.encode(sum.into())
            };
            let wanted: Vec<u32> = (0..m * n).map(element).collect();
            assert_eq!(multiply(input, step, shape, [&a, &b, &c]), wanted, "{input} {shape:?}");
        }
    }
}

#[test]
fn flops_count_the_products_that_run() {
    let text = "kernel triangle tensor out: f32[1] writable grid 3, 2 {
      %group: i32 = workgroup 0
      %count: i32 = add %group, 1
      %a: f32[2x5] = broadcast f32(1.0)
      %b: f32[5x3] = broadcast f32(1.0)
      %c: f32[2x3] = broadcast f32(0.0)
      for %i in %count { %d: f32[2x3] = gemm %a, %b, %c }
      store out[0] 1x1, f32(1.0)
    }";
    let (interpreter, mut out) = (Interpreter::new(&kernel(text)).unwrap(), [0; 4]);
    assert_eq!(interpreter.flops(&[], &[&out], &[]), Ok(60 * 6));
    assert_eq!(interpreter.run_counting(&[], &mut [&mut out], &[]), Ok(60 * (1 + 2 + 3) * 2));
}
