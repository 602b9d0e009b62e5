//! Generated launchers: their types, their names, and what they refuse.

use tilekiln_launcher_tests as gpu;
use tilekiln_runtime::typed::{E4M3, Tensor, bf16, f16};
use tilekiln_runtime::{Checkpoint, Device, ErrorKind, Result};

#[test]
fn every_element_type_goes_there_and_back() -> Result<()> {
    macro_rules! check {
        ($device:expr, $($kernel:ident: $value:expr),*) => {$({
            let values = [1u8, 2, 3, 4, 112, 6].map($value);
            let x = Tensor::upload($device, &values, &[6])?;
            let mut out = Tensor::zeros($device, &[3])?;
            gpu::$kernel::load($device)?.launch(gpu::$kernel::Arguments { x: &x, out: &mut out })?;
            assert_eq!(out.download()?, [values[0], values[2], values[4]]);
        })*};
    }
    for name in ["cpu", "sim:gfx1100", "emu:sm_89", "vulkan"] {
        let device = &Device::open(name)?;
        check!(device, evens_u8: u8::from, evens_u16: u16::from, evens_u32: u32::from);
        check!(device, evens_i32: |n| -i32::from(n), evens_f32: f32::from, evens_e4m3: E4M3);
        check!(device, evens_f16: f16::from, evens_bf16: bf16::from);
    }
    let codes = [1.0, -1e9, 0.0019].map(E4M3::from_f32);
    assert_eq!(codes, [E4M3(0x38), E4M3(0xfe), E4M3(1)]);
    assert_eq!(codes.map(E4M3::to_f32), [1.0, -448.0, 1.0 / 512.0]);
    Ok(())
}

#[test]
fn keywords_are_names_and_a_summary_is_text() -> Result<()> {
    use gpu::r#match::{Arguments, Weights};
    for name in ["cpu", "emu:gfx1201", "emu:sm_89", "vulkan"] {
        let device = &Device::open(name)?;
        let kernel = gpu::r#match::load(device)?;
        let image = [100f32, 10.0].map(f32::to_le_bytes).concat();
        let named = kernel.pack(Weights { crate_: &[100.0], r#fn: &[10.0] })?;
        for weights_ in &[named, kernel.pack_image(&image)?] {
            let weights = &Tensor::upload(device, &[1.0, 2.0], &[2])?;
            let mut out = Tensor::zeros(device, &[2])?;
            kernel.launch(Arguments { self__: 0.5, self_: 7, weights, __: &mut out, weights_ })?;
            assert_eq!(out.download()?, [97.5, 98.0]);
        }
    }
    let cpu = &Device::open("cpu")?;
    assert_eq!(gpu::self__::load(cpu)?.untyped().signature().name, "self");
    assert_eq!(gpu::self_::load(cpu)?.untyped().signature().name, "self_");
    assert!(gpu::__tilekiln::load(cpu)?.untyped().signature().summary.contains("compile_error!"));
    Ok(())
}

#[test]
fn an_untyped_kernel_becomes_only_its_own_launcher() -> Result<()> {
    let untyped = gpu::evens_f32::load(&Device::open("cpu")?)?.untyped().clone();
    gpu::evens_f32::Kernel::try_from(untyped.clone())?;
    let error = gpu::evens_u32::Kernel::try_from(untyped).unwrap_err().to_string();
    assert!(error.contains("`evens_f32` does not have the signature"), "{error}");
    Ok(())
}

#[test]
fn wrong_arguments_are_refused_before_the_launch() -> Result<()> {
    let (device, other) = (&Device::open("cpu")?, &Device::open("cpu")?);
    let kernel = gpu::evens_f32::load(device)?;
    let zeros = |extents: &[usize]| Tensor::<f32>::zeros(device, extents).unwrap();
    let refusal = |x: &Tensor<f32>, mut out| {
        let error = kernel.bind(gpu::evens_f32::Arguments { x, out: &mut out }).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        error.to_string()
    };
    for wrong in [5, 7] {
        let wanted = format!(
            "evens_f32: tensor `x` has the extents [{wrong}], but must have [2 * n] = [6]; \
             `out` gives n = 3"
        );
        assert_eq!(refusal(&zeros(&[wrong]), zeros(&[3])), wanted);
    }
    assert!(refusal(&zeros(&[6]), zeros(&[3, 1])).ends_with("[3, 1], but must have [n]"));
    assert!(refusal(&Tensor::zeros(other, &[6])?, zeros(&[3])).contains("of another device"));
    let x = zeros(&[6]);
    assert!(
        refusal(&x, Tensor::from_buffer(x.buffer(), &[3])?).contains("shares a buffer with `x`")
    );

    let [first, second] = [(); 2].map(|()| gpu::std::load(device).unwrap());
    let short = first.pack(gpu::std::Weights { crate_: &[], r#fn: &[1.0] }).unwrap_err();
    assert!(short.to_string().contains("weight `crate` has 0 bytes"), "{short}");
    let (weights_, out) = (&first.pack_image(&[0; 8])?, &mut zeros(&[6]));
    let arguments = gpu::std::Arguments { self__: 1.0, self_: 1, weights: &x, __: out, weights_ };
    assert!(second.bind(arguments).unwrap_err().to_string().contains("packed by another"));
    Ok(())
}

#[test]
fn a_tensor_never_claims_more_than_its_buffer() -> Result<()> {
    let device = &Device::open("cpu")?;
    let mut x = Tensor::upload(device, &[1u16, 2, 3, 4], &[2, 2])?;
    let text = |outcome: Result<Tensor<u16>>| outcome.unwrap_err().to_string();
    assert_eq!(text(x.reshaped(&[5])), "the extents [5] hold 5 elements, but there are 4");
    assert!(text(Tensor::upload(device, &[1], &[2])).contains("hold 2 elements"));
    assert!(text(Tensor::from_buffer(x.buffer(), &[5])).ends_with("but the buffer has 8"));
    assert!(text(Tensor::from_buffer(x.buffer(), &[1 << 63, 2])).ends_with("the buffer has 8"));
    assert!(Tensor::<u16>::zeros(device, &[1 << 63, 2]).is_err() && x.write(&[1]).is_err());
    x.write(&[5, 6, 7, 8])?;
    assert_eq!(x.reshaped(&[4])?.download()?, [5, 6, 7, 8]);
    assert_eq!(Tensor::<u32>::from_buffer(x.buffer(), &[1])?.download()?, [0x0006_0005]);
    Ok(())
}

/// The simulator and the emulator fail any access outside a buffer.
#[test]
fn no_index_takes_a_kernel_outside_its_buffers() -> Result<()> {
    const MOST: i32 = i32::MAX;
    let far = [0, 1, -1, 24, 39, -16, 1 << 27, 1 << 28, 1 << 30, MOST - 31, MOST - 7, MOST, !MOST];
    let places = [&far[..], &[40, -40, MOST - 1]].concat();
    let ones = |count: usize| Vec::from_iter((0..count).map(|n| f16::from((n % 3) as u8)));
    let results = |name: &str| -> Result<Vec<_>> {
        let device = &Device::open(name)?;
        let kernel = gpu::stray::load(device)?;
        let weights = &kernel.pack(gpu::stray::Weights { w: &ones(1024) })?;
        let places = &Tensor::upload(device, &places, &[16])?;
        let cases = far.iter().flat_map(|&start| far.map(|step| (start, step, 40)));
        let run = |(start, step, n)| {
            let x = &Tensor::upload(device, &ones(n * 16), &[n, 16])?;
            let out = &mut Tensor::zeros(device, &[n, 16])?;
            let counts = &mut Tensor::zeros(device, &[n])?;
            let arguments = gpu::stray::Arguments { start, step, places, x, weights, out, counts };
            kernel.launch(arguments).unwrap_or_else(|e| panic!("{start}, {step}, {n}: {e}"));
            Ok(((start, step, n), out.download()?, counts.download()?))
        };
        cases.chain(far.iter().flat_map(|&at| [(at, 0, 0), (at, 0, 1)])).map(run).collect()
    };
    let wanted = results("cpu")?;
    assert!(wanted[0].1.iter().any(|&sum| sum != f16::ZERO) && wanted[0].2[39] == 1);
    let simulated = ["sim:gfx1100", "sim:spirv-lavapipe", "sim:sm_80"];
    let emulated = ["emu:spirv-portable", "emu:spirv-rdna4", "emu:gfx1201", "emu:sm_89"];
    for name in simulated.into_iter().chain(emulated) {
        for (found, wanted) in results(name)?.iter().zip(&wanted) {
            assert!(found == wanted, "{name} differs with {:?}", found.0);
        }
    }
    Ok(())
}

fn checkpoint() -> Result<Checkpoint> {
    let entry = |n: usize| {
        format!(
            r#""layers.{n}.scale.weight":{{"dtype":"F16","shape":[1],"data_offsets":[{},{}]}}"#,
            2 * n,
            2 * n + 2
        )
    };
    let (header, data) =
        (format!("{{{},{}}}", entry(0), entry(1)), [2, 3].map(|n: u8| f16::from(n).to_le_bytes()));
    let path = format!("{}/network.safetensors", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(
        &path,
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data.concat()].concat(),
    )
    .unwrap();
    Checkpoint::open(path)
}

#[test]
fn a_plan_has_a_launcher_for_any_size() -> Result<()> {
    use gpu::network::{Arguments, Parameters};
    let checkpoint = checkpoint()?;
    for name in ["cpu", "emu:gfx1201", "vulkan"] {
        let device = Device::open(name)?;
        let x = Tensor::upload(&device, &[1.0, 9.0, 2.0, 9.0, 3.0, 9.0], &[6])?;
        let (mut before, mut y) = (Tensor::zeros(&device, &[3])?, Tensor::zeros(&device, &[3])?);
        let r#type = &mut Tensor::zeros(&device, &[1, 3])?;

        let network = gpu::network::load(&device)?;
        let weights = &network.pack(&checkpoint)?;
        network.launch(Arguments { x: &x, before: &mut before, y: &mut y, r#type, weights })?;

        assert_eq!(
            (y.download()?, r#type.download()?),
            (vec![6.0, 12.0, 18.0], vec![1.0, 2.0, 3.0])
        );
        let arguments = Arguments { x: &x, before: &mut before, y: &mut y, r#type, weights };
        let mut graph = network.bind_with(arguments, Parameters { gain: 1.0 })?;
        graph.run()?;
        graph.run()?;
        assert_eq!(y.download()?, [126.0, 252.0, 378.0]);

        let (short, same) = (&mut Tensor::zeros(&device, &[2])?, &mut y.reshaped(&[3])?);
        let error = network
            .launch(Arguments { x: &x, before: &mut before, y: short, r#type, weights })
            .unwrap_err();
        assert_eq!(error.to_string(), "network: `y` has the extents [2], but the plan gives [3]");
        let error = network
            .launch(Arguments { x: &x, before: same, y: &mut y, r#type, weights })
            .unwrap_err();
        assert!(error.to_string().contains("shares a buffer"), "{error}");
    }
    Ok(())
}
