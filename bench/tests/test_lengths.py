"""The lengths of the library's kernels."""

import unittest

import lengths


class Lengths(unittest.TestCase):
    def test_helpers_count_and_no_kernel_is_longer_than_its_twin(self) -> None:
        pairs = lengths.of_library()
        self.assertEqual((pairs["softmax"], pairs["linear"]), ((2, 4), (9, 9)))
        self.assertEqual([name for name, (ours, theirs) in pairs.items() if ours > theirs], [])
