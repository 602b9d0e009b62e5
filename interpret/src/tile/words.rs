//! Room for words that starts on a cache line, so that no vector lies across two.

use std::ops::{Deref, DerefMut, Range};

const LINE_WORDS: usize = 16;

#[derive(Default)]
pub struct Words {
    all: Vec<u32>,
    used: Range<usize>,
}

impl Words {
    pub fn zeros(length: usize) -> Words {
        let all = vec![0; length + LINE_WORDS];
        let start = all.as_ptr().align_offset(4 * LINE_WORDS).min(LINE_WORDS);
        Words { all, used: start..start + length }
    }

    /// The first `length` words, with any contents. It grows if it must.
    pub fn room(&mut self, length: usize) -> &mut [u32] {
        if self.len() < length {
            *self = Words::zeros(length);
        }
        &mut self[..length]
    }
}

impl Deref for Words {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.all[self.used.clone()]
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.all[self.used.clone()]
    }
}
