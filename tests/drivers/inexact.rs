//! GPUs whose matrix units add with the errors of real ones.

use super::{Outcome, finish, on_machine, tilekiln};
use std::process::Command;

/// The devices of a machine, and what `auto` must take there.
struct Gpu {
    machine: [&'static str; 2],
    device: &'static str,
    target: &'static str,
}

const RTX_4090: Gpu = Gpu { machine: ["sm_89", ""], device: "cuda:0", target: "sm_89" };
const RX_7900_XTX: Gpu = Gpu { machine: ["", "gfx1100"], device: "hip:0", target: "gfx1100" };

fn inexact(command: &mut Command) -> Outcome {
    finish(command.env("STAND_IN_SUMS", "inexact"))
}

#[test]
fn auto_takes_the_matrix_target_and_verify_passes_there() {
    for (gpu, kernel) in [(RTX_4090, "matmul_e4m3"), (RX_7900_XTX, "matmul_f16")] {
        let verify = inexact(&mut tilekiln(gpu.machine, &format!("verify {kernel} --json")));
        assert_eq!(verify.error, "");
        for check in verify.json().as_array().unwrap() {
            assert_eq!([&check["device"], &check["target"]], [gpu.device, gpu.target]);
        }
        let run = || tilekiln(gpu.machine, &format!("run {kernel} --json"));
        let [exact, inexact] = [finish(&mut run()), inexact(&mut run())].map(|run| run.json());
        assert_ne!(exact["outputs"][0]["sha256"], inexact["outputs"][0]["sha256"]);
    }
}

/// The limit is that of `docs/nr-kernels.md` for a whole frame.
const COMPARE: &str = "
import json, numpy as np, skimage.io
launches = [json.loads(line) for line in open('counts')]
products = {it['kernel'] for it in launches if it['instructions']['matrix']}
assert any(name.startswith('k_swin') for name in products), products
rms = lambda values: np.sqrt(np.mean(np.square(values)))
gpu, cpu = (np.load(f'{side}/block70.out.npy').astype('f8') for side in ('gpu', 'cpu'))
error = rms(gpu - cpu) / rms(cpu)
gpu, cpu, photo = (skimage.io.imread(f'{it}.png')[..., :3] / 255 for it in ('gpu', 'cpu', 'photo'))
psnr, edit = (-20 * np.log10(rms(other - cpu)) for other in (gpu, photo))
print(f'head error {error:.3f}; {psnr:.1f} dB from cpu, whose input is {edit:.1f} dB from it')
assert error <= 0.30 and psnr > edit";

fn photograph(gpu: Gpu) {
    let folder = tempfile::tempdir().unwrap();
    let python = |script: &str| {
        let mut python = on_machine("python3", ["", ""]);
        finish(python.args(["-B", "-c", script]).current_dir(&folder)).ended(0).out.clone()
    };
    python("import skimage; skimage.io.imsave('photo.png', skimage.data.astronaut()[::2, ::2])");
    let nr = |side: &str, device: &str| {
        let options = format!("-o {side}.png --dump {side} --device {device}");
        let mut command = tilekiln(gpu.machine, &format!("nr photo.png --synthetic 1 {options}"));
        inexact(command.current_dir(&folder).env("STAND_IN_COUNTS", "counts"))
    };
    nr("cpu", "cpu").ended(0);
    let outcome = nr("gpu", "auto");
    outcome.ended(0).says(&format!(" on {} ", gpu.device)).says(&format!(", {}, fast", gpu.target));
    println!("{}{}", outcome.out, python(COMPARE));
}

#[test]
#[ignore = "takes minutes"]
fn nr_on_a_photograph_as_an_rtx_4090() {
    photograph(RTX_4090);
}

#[test]
#[ignore = "takes minutes"]
fn nr_on_a_photograph_as_an_rx_7900_xtx() {
    photograph(RX_7900_XTX);
}
