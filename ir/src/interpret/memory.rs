//! The tensors as a workgroup sees them. Elements are little-endian.

use std::ops::Range;

/// Writes that have not reached their tensors yet.
#[derive(Default)]
pub struct Log {
    /// The tensor and the bytes of each write, in order.
    places: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Log {
    /// Makes the writes, and forgets them.
    pub fn apply(&mut self, tensors: &mut [&mut [u8]]) {
        let mut rest = &self.bytes[..];
        for (tensor, place) in self.places.drain(..) {
            let (bytes, after) = rest.split_at(place.len());
            tensors[tensor][place].copy_from_slice(bytes);
            rest = after;
        }
        self.bytes.clear();
    }
}

/// Where loads come from and stores go.
pub enum Memory<'a, 'b> {
    /// One thread has the tensors to itself.
    Direct(&'a mut [&'b mut [u8]]),
    /// Threads share what they read, and each notes what it would write.
    Logged(&'a [&'b [u8]], &'a mut Log),
}

impl Memory<'_, '_> {
    pub fn read(&self, tensor: usize) -> &[u8] {
        match self {
            Memory::Direct(tensors) => tensors[tensor],
            Memory::Logged(tensors, _) => tensors[tensor],
        }
    }

    /// Room for the new bytes of `place`, all of which must be written.
    pub fn write(&mut self, tensor: usize, place: Range<usize>) -> &mut [u8] {
        match self {
            Memory::Direct(tensors) => &mut tensors[tensor][place],
            Memory::Logged(_, log) => {
                let start = log.bytes.len();
                log.bytes.resize(start + place.len(), 0);
                match log.places.last_mut() {
                    Some((last, run)) if *last == tensor && run.end == place.start => {
                        run.end = place.end;
                    }
                    _ => log.places.push((tensor, place)),
                }
                &mut log.bytes[start..]
            }
        }
    }
}

/// Fills `out` with the first elements of `bytes`, each of `size` bytes.
#[inline]
pub fn unpack(size: usize, bytes: &[u8], out: &mut [u32]) {
    fn sized<const SIZE: usize>(bytes: &[u8], out: &mut [u32]) {
        for (word, element) in out.iter_mut().zip(bytes.as_chunks::<SIZE>().0) {
            let mut padded = [0; 4];
            padded[..SIZE].copy_from_slice(element);
            *word = u32::from_le_bytes(padded);
        }
    }
    match size {
        1 => sized::<1>(bytes, out),
        2 => sized::<2>(bytes, out),
        _ => sized::<4>(bytes, out),
    }
}

/// Fills `out` with the low `size` bytes of the first of `bits`.
#[inline]
pub fn pack(size: usize, bits: &[u32], out: &mut [u8]) {
    fn sized<const SIZE: usize>(bits: &[u32], out: &mut [u8]) {
        for (element, word) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(bits) {
            element.copy_from_slice(&word.to_le_bytes()[..SIZE]);
        }
    }
    match size {
        1 => sized::<1>(bits, out),
        2 => sized::<2>(bits, out),
        _ => sized::<4>(bits, out),
    }
}
