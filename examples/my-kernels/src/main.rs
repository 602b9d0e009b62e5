use my_kernels::{add, best_device};
use tilekiln_runtime::{Result, typed::Tensor};

fn main() -> Result<()> {
    let device = best_device()?;
    let x = Tensor::upload(&device, &[1.0, 2.0, 3.0], &[3])?;
    let y = Tensor::upload(&device, &[10.0, 20.0, 30.0], &[3])?;
    let mut out = Tensor::zeros(&device, &[3])?;
    add::load(&device)?.launch(add::Arguments { x: &x, y: &y, out: &mut out })?;
    println!("{:?} on {}", out.download()?, device.name());
    Ok(())
}
