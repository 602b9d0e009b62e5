//! Moves the words of row-major tiles about. Shapes are those that the typing rules allow.

use super::words::Words;
use multiversion::target::match_target;
use tilekiln_ir::tile::Shape;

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

    /// Its words as a tile of `shape`, made in `scratch` if they must be repeated.
    pub fn spread(self, shape: Shape, scratch: &'a mut Words) -> &'a [u32] {
        if self.shape == shape {
            return self.words;
        }
        let out = scratch.room(super::length(shape));
        broadcast(self, out, shape[1] as usize);
        out
    }
}

/// Gives each element its partner, which is the first of its run.
pub fn butterfly(tile: Tile, mask: u32, run: u32, out: &mut [u32]) {
    for (place, word) in out.iter_mut().enumerate() {
        *word = tile.words[(place ^ mask as usize) & !(run as usize - 1)];
    }
}

/// Copies a row. Most are too short to repay a call of the C library.
#[inline(always)]
pub fn copy(from: &[u32], to: &mut [u32]) {
    match (from.as_chunks::<32>(), to.as_chunks_mut::<32>()) {
        (([from], []), ([to], [])) => *to = *from,
        _ => to.copy_from_slice(from),
    }
}

vectorised! {
    /// Fills `out`, which has rows of `columns`, by repeating axes of extent 1.
    pub fn broadcast(tile: Tile, out: &mut [u32], columns: usize) {
        if tile.words.len() == out.len() {
            out.copy_from_slice(tile.words);
        } else if let [word] = tile.words {
            out.fill(*word);
        } else if tile.shape[0] == 1 {
            for row in out.chunks_exact_mut(columns) {
                copy(tile.words, row);
            }
        } else {
            for (row, &word) in out.chunks_exact_mut(columns).zip(tile.words) {
                row.fill(word);
            }
        }
    }

    pub fn transpose(tile: Tile, out: &mut [u32]) {
        let [rows, columns] = tile.shape.map(|extent| extent as usize);
        match_target! {
            "x86_64+avx2" => if rows % 8 == 0 && columns % 4 == 0 {
                use std::arch::x86_64::*;
                let (from, to) = (tile.words.as_chunks::<4>().0, out.as_chunks_mut::<8>().0);
                let (across, down) = (columns / 4, rows / 8);
                for j in 0..across {
                    for i in 0..down {
                        // Each half of a vector has a row of its own 4×4 block.
                        let row = |k: usize| bytemuck::cast(from[(8 * i + k) * across + j]);
                        let pair = |k| _mm256_set_m128i(row(k + 4), row(k));
                        let [a, b, c, d] = [pair(0), pair(1), pair(2), pair(3)];
                        let low = [_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)];
                        let high = [_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)];
                        for (k, [ab, cd]) in [(4 * j, low), (4 * j + 2, high)] {
                            to[k * down + i] = bytemuck::cast(_mm256_unpacklo_epi64(ab, cd));
                            to[(k + 1) * down + i] = bytemuck::cast(_mm256_unpackhi_epi64(ab, cd));
                        }
                    }
                }
                return;
            },
            _ => {},
        }
        for (column, line) in out.chunks_exact_mut(rows).enumerate() {
            for (word, row) in line.iter_mut().zip(tile.words.chunks_exact(columns)) {
                *word = row[column];
            }
        }
    }

    /// Fills `out`, which has rows of `columns`, from the rectangle at `start`.
    pub fn slice(tile: Tile, start: [u32; 2], out: &mut [u32], columns: usize) {
        let rows = tile.words.chunks_exact(tile.columns()).skip(start[0] as usize);
        for (line, row) in out.chunks_exact_mut(columns).zip(rows) {
            copy(&row[start[1] as usize..][..columns], line);
        }
    }

    /// Copies `tile` to the rectangle at `start` of `out`, which has rows of `columns`.
    pub fn paste(tile: Tile, start: [u32; 2], out: &mut [u32], columns: usize) {
        let lines = out.chunks_exact_mut(columns).skip(start[0] as usize);
        for (line, row) in lines.zip(tile.words.chunks_exact(tile.columns())) {
            copy(row, &mut line[start[1] as usize..][..row.len()]);
        }
    }
}
