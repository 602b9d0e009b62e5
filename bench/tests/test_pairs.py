"""Which schedules make a pair, and when the cost model agrees on one."""

import unittest

from pairs import Variant, pairs


class Pairs(unittest.TestCase):
    def test_only_distant_schedules_of_one_kernel_and_gpu_count_and_a_tie_disagrees(self) -> None:
        variants = [
            Variant("mlp", "h100", "slow", 200, 50),
            Variant("mlp", "h100", "fast", 100, 40),
            Variant("mlp", "h100", "nearly as fast", 105, 50),
            Variant("mlp", "rtx4090", "on another GPU", 400, 1),
            Variant("matmul", "h100", "of another kernel", 400, 1),
        ]
        found = [(it.faster.schedule, it.slower.schedule, it.agrees) for it in pairs(variants)]
        self.assertEqual(found, [("fast", "slow", True), ("nearly as fast", "slow", False)])
