//! Runs a frame block by block, to look at each block's arrays or to replace its inputs. See
//! [`Session::run_observed`](crate::Session::run_observed).
//!
//! The network amplifies single roundings, so a fault shows best when every block is given a
//! reference's inputs. Arrays are f16 `[height, width, channels]`, under the oracle's names.

use crate::frame::Block;
use crate::{Error, Size, invalid};
use tilekiln_runtime::{Buffer, Element, Launch};

/// A block's input just before the block runs, or its output just after.
#[derive(Clone, Debug)]
pub struct Tap {
    /// The block's number.
    pub block: usize,
    /// Which of its arrays this is.
    pub role: Role,
    pub(crate) buffer: Buffer,
    /// E4M3 or f16.
    pub(crate) element: Element,
    pub(crate) size: Size,
    pub(crate) channels: u32,
}

/// An array of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its input, before any adapter or merge.
    In,
    /// The encoder's output that it merges.
    Skip,
    /// Its output.
    Out,
    /// Its output on the next level.
    Down,
}

/// What gives and takes a traced frame's arrays, as little-endian f16.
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

    fn read(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; self.elements() * self.element.bytes() as usize];
        self.buffer.read(0, &mut bytes)?;
        if self.element == Element::F16 {
            return Ok(bytes);
        }
        let halves: [u16; 256] = std::array::from_fn(|code| {
            Element::F16.encode(self.element.decode(code as u32)) as u16
        });
        Ok(bytes.into_iter().flat_map(|code| halves[usize::from(code)].to_le_bytes()).collect())
    }

    fn write(&self, halves: &[u8]) -> Result<(), Error> {
        if halves.len() != 2 * self.elements() {
            let (name, shape, found) = (self.file_name(), self.shape(), halves.len());
            return Err(invalid(format_args!("{name} has {found} bytes, not {shape:?} halves")));
        }
        if self.element == Element::F16 {
            return self.buffer.write(0, halves);
        }
        let code =
            |&half| self.element.encode(Element::F16.decode(u16::from_le_bytes(half).into()));
        let codes: Vec<_> = halves.as_chunks().0.iter().map(|half| code(half) as u8).collect();
        self.buffer.write(0, &codes)
    }
}

/// Runs all of a frame's launches, and stops around each block.
pub(crate) fn run<O: Observer>(
    launches: &[Launch],
    blocks: &[Block],
    observer: &mut O,
) -> Result<(), O::Error> {
    let device = launches[0].kernel().device();
    device.run_untimed(&launches[..blocks[0].launches.start])?;
    for block in blocks {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for tap in &block.taps {
            let is_input = matches!(tap.role, Role::In | Role::Skip);
            if is_input && let Some(halves) = observer.replace(tap)? {
                tap.write(&halves)?;
            }
            // Block 0 may make its input itself. Any other input may be gone once its block ends.
            match (observer.wants(tap), is_input && tap.block > 0) {
                (false, _) => {}
                (true, true) => inputs.push((tap, tap.read()?)),
                (true, false) => outputs.push(tap),
            }
        }
        device.run_untimed(&launches[block.launches.clone()])?;
        inputs.into_iter().try_for_each(|(tap, halves)| observer.see(tap, halves))?;
        outputs.into_iter().try_for_each(|tap| observer.see(tap, tap.read()?))?;
    }
    device.run_untimed(&launches[blocks[blocks.len() - 1].launches.end..])?;
    Ok(())
}
