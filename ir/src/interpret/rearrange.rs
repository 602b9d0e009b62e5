//! Moves the words of row-major tiles about. Shapes are those that the typing rules allow.

use crate::tile::Shape;

/// A tile's words and shape.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub words: &'a [u32],
    pub shape: Shape,
}

impl<'a> Tile<'a> {
    fn columns(self) -> usize {
        self.shape[1] as usize
    }

    /// The element at a place of any shape that this tile broadcasts to.
    pub fn at(self, row: usize, column: usize) -> u32 {
        let columns = self.columns();
        self.words[row.min(self.shape[0] as usize - 1) * columns + column.min(columns - 1)]
    }

    /// Fills `out`, which has rows of `columns`, by repeating axes of extent 1.
    pub fn broadcast(self, out: &mut [u32], columns: usize) {
        if self.words.len() == out.len() {
            out.copy_from_slice(self.words);
        } else if let [word] = self.words {
            out.fill(*word);
        } else if self.shape[0] == 1 {
            out.chunks_exact_mut(columns).for_each(|row| row.copy_from_slice(self.words));
        } else {
            out.chunks_exact_mut(columns).zip(self.words).for_each(|(row, &word)| row.fill(word));
        }
    }

    /// Its words as a tile of `shape`, made in `scratch` if they must be repeated.
    pub fn spread(self, shape: Shape, scratch: &'a mut Vec<u32>) -> &'a [u32] {
        if self.shape == shape {
            return self.words;
        }
        let out = super::room(scratch, super::length(shape));
        self.broadcast(out, shape[1] as usize);
        out
    }

    pub fn transpose(self, out: &mut [u32]) {
        for (column, line) in out.chunks_exact_mut(self.shape[0] as usize).enumerate() {
            for (word, row) in line.iter_mut().zip(self.words.chunks_exact(self.columns())) {
                *word = row[column];
            }
        }
    }

    /// Fills `out`, which has rows of `columns`, from the rectangle at `start`.
    pub fn slice(self, start: [u32; 2], out: &mut [u32], columns: usize) {
        let rows = self.words.chunks_exact(self.columns()).skip(start[0] as usize);
        for (line, row) in out.chunks_exact_mut(columns).zip(rows) {
            line.copy_from_slice(&row[start[1] as usize..][..columns]);
        }
    }

    /// Copies it to the rectangle at `start` of `out`, which has rows of `columns`.
    pub fn paste(self, start: [u32; 2], out: &mut [u32], columns: usize) {
        let lines = out.chunks_exact_mut(columns).skip(start[0] as usize);
        for (line, row) in lines.zip(self.words.chunks_exact(self.columns())) {
            line[start[1] as usize..][..row.len()].copy_from_slice(row);
        }
    }
}
