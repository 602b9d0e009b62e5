//! How often each byte occurs.

use serde::Serialize;

/// The entropy is also given for about this many parts, to show where the data changes.
const PARTS: usize = 16;
/// A smaller part could not come near eight bits.
const SMALLEST_PART_BYTES: usize = 4096;

/// The count of each of the 256 values.
#[derive(Serialize)]
pub struct Histogram(pub Vec<u64>);

#[derive(Serialize)]
pub struct Entropy {
    pub bits_per_byte: f64,
    pub parts: Vec<Part>,
}

#[derive(Serialize)]
pub struct Part {
    pub offset_bytes: u64,
    pub bytes: usize,
    pub bits_per_byte: f64,
}

impl Histogram {
    pub fn of(bytes: &[u8]) -> Histogram {
        let mut counts = [0; 256];
        for &byte in bytes {
            counts[usize::from(byte)] += 1;
        }
        Histogram(counts.into())
    }

    /// Shannon's.
    fn entropy(&self) -> f64 {
        let total = self.0.iter().sum::<u64>() as f64;
        let counts = self.0.iter().filter(|&&count| count > 0).map(|&count| count as f64);
        counts.fold(0.0, |bits, count| bits + count / total * (total / count).log2())
    }
}

impl Entropy {
    pub fn of(bytes: &[u8], offset: u64) -> Entropy {
        let part_bytes = bytes.len().div_ceil(PARTS).max(SMALLEST_PART_BYTES).next_power_of_two();
        let (mut whole, mut parts) = (Histogram::of(&[]), Vec::new());
        for (part, offset_bytes) in bytes.chunks(part_bytes).zip((offset..).step_by(part_bytes)) {
            let counts = Histogram::of(part);
            whole.0.iter_mut().zip(&counts.0).for_each(|(sum, count)| *sum += count);
            parts.push(Part { offset_bytes, bytes: part.len(), bits_per_byte: counts.entropy() });
        }
        Entropy { bits_per_byte: whole.entropy(), parts }
    }
}
