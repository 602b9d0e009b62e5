//! The operation against candle's own, on views that are not contiguous.

use candle_core::{Device, Result, Tensor};
use candle_swiglu::{OnCuda, Swiglu};
use cudarc::driver::CudaContext;
use std::process::Command;
use std::{env, fs};

fn values() -> Vec<f32> {
    (0..20 * 300).map(|number| (number as f32).sin() * 3.0).collect()
}

/// The right half of one matrix, and a part of another that is transposed.
fn operands() -> Result<[Tensor; 2]> {
    let whole = Tensor::new(values(), &Device::Cpu)?;
    Ok([
        whole.reshape((20, 300))?.narrow(1, 150, 150)?,
        whole.reshape((300, 20))?.narrow(0, 7, 150)?.t()?,
    ])
}

fn check(found: &Tensor) -> Result<()> {
    let [gate, up] = operands()?;
    let errors = (found - (gate.silu()? * up)?)?.flatten_all()?.to_vec1::<f32>()?;
    assert!(errors.iter().all(|error| error.abs() < 1e-5), "{errors:?}");
    Ok(())
}

#[test]
fn on_candles_cpu_tensors() -> Result<()> {
    let ([gate, up], operation) = (operands()?, Swiglu::new()?);
    let refusal = gate.apply_op2_no_bwd(&up.t()?, &operation).unwrap_err();
    assert!(refusal.to_string().contains("not [20, 150] and [150, 20]"), "{refusal}");
    check(&gate.apply_op2_no_bwd(&up, &operation)?)
}

fn use_cudarc() -> Result<()> {
    let (context, [gate, up]) = (CudaContext::new(0).unwrap(), operands()?);
    let (stream, mut operation) = (context.new_stream().unwrap(), OnCuda::new(&context)?);
    let slice = stream.clone_htod(&values()).unwrap();
    for _ in 0..2 {
        let out = operation.launch(&stream, (&slice, gate.layout()), (&slice, up.layout()))?;
        check(&Tensor::from_vec(stream.clone_dtoh(&out).unwrap(), (20, 150), &Device::Cpu)?)?;
    }
    Ok(())
}

/// It runs itself again, with a stand-in as `libcuda`.
#[test]
#[cfg(target_os = "linux")]
fn on_a_cudarc_stream_with_no_copy() -> Result<()> {
    if env::var_os("STAND_IN_LOG").is_some() {
        return use_cudarc();
    }
    let (program, folder) = (env::current_exe()?, tempfile::tempdir()?);
    let [driver, log] = ["libcuda.so", "log"].map(|name| folder.path().join(name));
    fs::copy(program.with_file_name("libtilekiln_stand_in.so"), &driver)?;
    let mut command = Command::new(program);
    command.arg("on_a_cudarc_stream").env("LD_LIBRARY_PATH", folder.path());
    command
        .env("TILEKILN_CUDA_DRIVER", driver)
        .env("STAND_IN_CUDA", "sm_89")
        .env("STAND_IN_LOG", &log);
    let (status, log) = (command.status()?, fs::read_to_string(log)?);
    // cudarc leaves its context current.
    let log = log.replace("leak a thread's current device", "");
    assert!(status.success() && !log.contains("misuse") && !log.contains("leak"), "{log}");
    // The test's own upload, two results and their downloads are all that there is.
    let counts = ["cuLaunchKernel", "cuMemAlloc", "cuMemcpy"].map(|call| log.matches(call).count());
    assert_eq!(counts, [2, 3, 3], "{log}");
    Ok(())
}
