//! Times the interpreter on one thread: `cargo bench -p tilekiln-ir`.

use std::num::NonZeroUsize;
use std::time::Instant;
use tilekiln_interpret::Interpreter;
use tilekiln_ir::tile::parse;

const WORKGROUPS: u32 = 32;
const REPEATS: u32 = 16;

/// The fastest of several runs of `body`, in seconds for each time that it turns `%x` into `%y`.
/// Both are 64×128 halves, and `%w` is 128×128.
fn seconds(body: &str) -> Result<f64, tilekiln_ir::Diagnostic> {
    let rows = 64 * WORKGROUPS;
    let kernel = parse(&format!(
        "kernel timed tensor x: f16[{rows}, 128] tensor y: f16[{rows}, 128] writable
         weight w: f16[128, 128] grid {WORKGROUPS} {{
           %group: i32 = workgroup 0
           %top: i32 = mul %group, 64
           %x: f16[64x128] = load x[%top + row, column]
           %w: f16[128x128] = load w[row, column]
           %gain: f16[1x128] = load w[0, column]
           %last: f16[64x128] = for %i in {REPEATS} carry(%previous = %x) {{ {body} yield %y }}
           store y[%top + row, column] 64x128, %last
         }}"
    ))?;
    let interpreter = Interpreter::new(&kernel)?.with_threads(NonZeroUsize::MIN);
    let [mut x, mut y, w] = [rows, rows, 128].map(|rows| vec![0x30; rows as usize * 256]);
    let mut fastest = f64::INFINITY;
    for _ in 0..9 {
        let start = Instant::now();
        interpreter.run(&[], &mut [&mut x, &mut y], &[&w])?;
        fastest = fastest.min(start.elapsed().as_secs_f64());
    }
    Ok(fastest / f64::from(WORKGROUPS * REPEATS))
}

fn main() -> Result<(), tilekiln_ir::Diagnostic> {
    for step in [32, 128] {
        let time = seconds(&format!("%y: f16[64x128] = gemm %x, %w, %x step {step}"))?;
        println!("{:8.1} GFLOP/s     gemm, step {step}", 2.0 * 64.0 * 128.0 * 128.0 / time / 1e9);
    }
    for operation in [
        "mul %x, %gain",
        "fma %x, %x, %previous",
        "rms_norm %x, %gain, f16(0.001)",
        "softmax_cubic %x, f16(0.01718), f16(0.556), f16(0.9272), f16(1.375)",
        "load x[%top + row, column]",
    ] {
        let time = seconds(&format!("%y: f16[64x128] = {operation}"))?;
        println!("{:8.2} ns/element  {operation}", time * 1e9 / (64.0 * 128.0));
    }
    Ok(())
}
