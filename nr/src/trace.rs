//! Runs a plan block by block, to look at each block's arrays or to replace its inputs.
//!
//! The network amplifies single roundings, so a fault shows best when every block is given a
//! reference's inputs. Arrays are halves `[height, width, channels]`, under the oracle's names.

use super::plan::{BLOCKS, Plan, Role, Tap};
use super::{Error, invalid};
use tilekiln_runtime::{Buffer, Device, Element, Launch};

/// What gives and takes a traced frame's arrays, as little-endian halves.
pub trait Observer {
    /// Its own errors, or the device's.
    type Error: From<Error>;

    /// What replaces an input of a block, if anything does.
    fn replace(&mut self, tap: &Tap) -> Result<Option<Vec<u8>>, Self::Error>;

    /// Whether [`Observer::see`] wants this array.
    fn wants(&self, _tap: &Tap) -> bool {
        true
    }

    /// Takes one of a block's arrays, once the block has run.
    fn see(&mut self, tap: &Tap, halves: Vec<u8>) -> Result<(), Self::Error>;
}

impl Tap {
    /// The name of its file in a dump, such as `block04.down.npy`.
    pub fn file_name(&self) -> String {
        let role = match self.role {
            Role::In => "in",
            Role::Skip => "skip",
            Role::Out => "out",
            Role::Down => "down",
        };
        format!("block{:02}.{role}.npy", self.block)
    }

    /// Its height, width and channels.
    pub fn shape(&self) -> [u32; 3] {
        [self.size.height, self.size.width, self.channels]
    }

    fn elements(&self) -> usize {
        self.size.area() as usize * self.channels as usize
    }

    fn read(&self, buffer: &Buffer) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; self.elements() * self.element.bytes() as usize];
        buffer.read(0, &mut bytes)?;
        if self.element == Element::F16 {
            return Ok(bytes);
        }
        let halves: [u16; 256] = std::array::from_fn(|code| {
            Element::F16.encode(self.element.decode(code as u32)) as u16
        });
        Ok(bytes.into_iter().flat_map(|code| halves[usize::from(code)].to_le_bytes()).collect())
    }

    fn write(&self, buffer: &Buffer, halves: &[u8]) -> Result<(), Error> {
        if halves.len() != 2 * self.elements() {
            let (name, shape, found) = (self.file_name(), self.shape(), halves.len());
            return Err(invalid(format_args!("{name} has {found} bytes, not {shape:?} halves")));
        }
        if self.element == Element::F16 {
            return buffer.write(0, halves);
        }
        let code =
            |&half| self.element.encode(Element::F16.decode(u16::from_le_bytes(half).into()));
        buffer
            .write(0, &halves.as_chunks().0.iter().map(|half| code(half) as u8).collect::<Vec<_>>())
    }
}

/// Runs `launches`, which are those of `plan` bound to `buffers`.
pub fn run<O: Observer>(
    device: &Device,
    plan: &Plan,
    (buffers, mut launches): (&[Buffer], &[Launch]),
    observer: &mut O,
) -> Result<(), O::Error> {
    for block in 0..BLOCKS {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for tap in plan.taps.iter().filter(|tap| tap.block == block) {
            let is_input = matches!(tap.role, Role::In | Role::Skip);
            if is_input && let Some(halves) = observer.replace(tap)? {
                tap.write(&buffers[tap.buffer], &halves)?;
            }
            // Block 0 may make its input itself. Any other input may be gone once its block ends.
            match (observer.wants(tap), is_input && block > 0) {
                (false, _) => {}
                (true, true) => inputs.push((tap, tap.read(&buffers[tap.buffer])?)),
                (true, false) => outputs.push(tap),
            }
        }
        let count = plan.launches.iter().filter(|launch| launch.weights.block == block).count();
        device.run(launches.split_off(..count).unwrap_or_default())?;
        inputs.into_iter().try_for_each(|(tap, halves)| observer.see(tap, halves))?;
        for tap in outputs {
            observer.see(tap, tap.read(&buffers[tap.buffer])?)?;
        }
    }
    Ok(())
}
