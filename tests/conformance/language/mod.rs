//! Each operation of the language against plain Rust, on the interpreter, lavapipe and binaries.

mod along;
mod atomics;
mod loops;
mod memory;
mod numbers;
mod quantised;
mod tuning;

use crate::launch::launch;
use crate::{Where, all_targets, is_long, modelled, real_devices};
use tilekiln_dsl::Kernel;
use tilekiln_runtime::{Element, Numerics};

/// A matrix on the host.
#[derive(Clone)]
struct Array {
    element: Element,
    shape: [usize; 2],
    bytes: Vec<u8>,
    /// The error that an output may have, as a fraction of each element, or of 1 if that is more.
    tolerance: f64,
}

impl Array {
    fn new(element: Element, shape: [usize; 2], mut at: impl FnMut(usize, usize) -> f64) -> Array {
        let size = element.bytes() as usize;
        let mut bytes = vec![0; shape[0] * shape[1] * size];
        for (number, place) in bytes.chunks_mut(size).enumerate() {
            element.write(place, at(number / shape[1], number % shape[1]));
        }
        Array { element, shape, bytes, tolerance: 0.0 }
    }

    fn row(element: Element, values: &[f64]) -> Array {
        Array::new(element, [1, values.len()], |_, column| values[column])
    }

    fn wide(values: impl IntoIterator<Item = i64>) -> Array {
        let bytes = Vec::from_iter(values.into_iter().flat_map(i64::to_le_bytes));
        Array { element: Element::I64, shape: [1, bytes.len() / 8], bytes, tolerance: 0.0 }
    }

    /// Whole numbers from `least` to `most`, the same in every run.
    fn random(element: Element, shape: [usize; 2], least: i64, most: i64) -> Array {
        let mut state = (shape[0] * 1000 + shape[1]) as u64 + most as u64;
        Array::new(element, shape, |_, _| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (least + ((state >> 24) % (most - least + 1) as u64) as i64) as f64
        })
    }

    fn within(self, tolerance: f64) -> Array {
        Array { tolerance, ..self }
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        let size = self.element.bytes() as usize;
        self.element.read(&self.bytes[(row * self.shape[1] + column) * size..][..size])
    }

    fn line(&self, row: usize) -> Vec<f64> {
        (0..self.shape[1]).map(|column| self.at(row, column)).collect()
    }

    fn map(&self, element: Element, function: impl Fn(f64) -> f64) -> Array {
        Array::new(element, self.shape, |row, column| function(self.at(row, column)))
    }

    fn map_rows(&self, element: Element, function: impl Fn(&[f64]) -> Vec<f64>) -> Array {
        let rows = Vec::from_iter((0..self.shape[0]).map(|row| function(&self.line(row))));
        Array::new(element, [rows.len(), rows[0].len()], |row, column| rows[row][column])
    }

    fn transposed(&self) -> Array {
        Array::new(self.element, [self.shape[1], self.shape[0]], |row, column| self.at(column, row))
            .within(self.tolerance)
    }

    fn expect(&self, found: &[u8], what: &str) {
        let size = self.element.bytes() as usize;
        for (number, (wanted, found)) in self.bytes.chunks(size).zip(found.chunks(size)).enumerate()
        {
            let [x, y] = [wanted, found].map(|bytes| self.element.read(bytes));
            let is_near = (x - y).abs() <= self.tolerance * x.abs().max(1.0) && x.is_finite();
            let is_right =
                wanted == found || self.element.is_float() && (is_near || x.is_nan() && y.is_nan());
            assert!(is_right, "{what}: element {number} is {y}, not {x}");
        }
    }
}

fn places() -> Vec<(Where, Numerics)> {
    if is_long() {
        let all = [real_devices(), modelled("emu", &all_targets()), modelled("sim", &crate::KINDS)]
            .concat();
        return Numerics::COMPILED
            .iter()
            .flat_map(|&mode| all.iter().map(move |it| (it.clone(), mode)))
            .collect();
    }
    // lavapipe is slow to compile these, so it takes only one of its targets.
    let real = vec![("cpu".into(), None), ("vulkan".into(), Some("spirv-lavapipe"))];
    let fast = [real, modelled("emu", &["sm_89", "gfx1201"])].concat();
    let exact = modelled("sim", &["sm_80"]).into_iter().map(|place| (place, Numerics::Exact));
    fast.into_iter().map(|place| (place, Numerics::Fast)).chain(exact).collect()
}

/// Runs a kernel on `tensors`, of which the last must then be as `wanted`.
fn check_with(
    kernel: &Kernel,
    scalars: &[(&str, i32)],
    tensors: &[&Array],
    wanted: &[(&str, Array)],
) {
    let tensors = Vec::from_iter(tensors.iter().map(|array| array.bytes.clone()));
    for (place, numerics) in places() {
        let found = launch(kernel, &place, numerics, scalars, &tensors);
        let found = found.unwrap_or_else(|error| panic!("{place:?} in {numerics}: {error}"));
        for ((what, wanted), found) in wanted.iter().rev().zip(found.iter().rev()) {
            wanted.expect(found, &format!("{what} on {place:?} in {numerics}"));
        }
    }
}

fn descriptor(inputs: &[(&str, &Array)], outputs: &[(&str, Array)]) -> Kernel {
    let tensor = |name: &str, Array { element, shape, .. }: &Array| {
        format!("[[tensor]]\nname = '{name}'\ntype = '{element}'\nshape = {shape:?}\n")
    };
    let mut text = String::from("version = 1\n");
    text.extend(inputs.iter().map(|(name, array)| tensor(name, array)));
    for (number, (value, array)) in outputs.iter().enumerate() {
        text += &tensor(&format!("out{number}"), array);
        text += &format!(
            "output = true\n[[phase]]\nname = 'y{number}'\nvalue = 'store({value}, out{number})'\n"
        );
    }
    Kernel::from_descriptor("expressions.toml", text)
}

/// Each expression of a descriptor with these inputs must give its array.
fn check(inputs: &[(&str, &Array)], outputs: &[(&str, Array)]) {
    let poison = Vec::from_iter(
        outputs.iter().map(|it| Array { bytes: vec![0x55; it.1.bytes.len()], ..it.1 }),
    );
    let tensors = Vec::from_iter(inputs.iter().map(|input| input.1).chain(&poison));
    check_with(&descriptor(inputs, outputs), &[], &tensors, outputs);
}

fn case(name: &str) -> Kernel {
    Kernel::from_descriptor_file(format!("{}/tests/cases/{name}.toml", env!("CARGO_MANIFEST_DIR")))
}

fn ptx(kernel: &Kernel, target: &str) -> String {
    let options = tilekiln_driver::Options::new(target, Numerics::Fast).unwrap();
    String::from_utf8(tilekiln_driver::Compiler::new().compile(kernel, &options).unwrap().bytes)
        .unwrap()
}

fn first_error(kernel: &Kernel) -> String {
    kernel.build().unwrap_err().remove(0).message
}
