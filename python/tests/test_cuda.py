"""Runs `on_cuda` in a process whose CUDA driver is the stand-in that TILEKILN_STAND_IN names."""

import os
import unittest

from support import in_new_process, saved


class StandIn(unittest.TestCase):
    def test_the_path_with_no_copy(self):
        log, driver = saved("driver.log", ""), os.environ["TILEKILN_STAND_IN"]
        variables = {"STAND_IN_CUDA": "sm_89", "STAND_IN_LOG": str(log)}
        in_new_process("-m", "unittest", "on_cuda", TILEKILN_CUDA_DRIVER=driver, **variables)
        lines = log.read_text().splitlines()
        self.assertIn("call cuLaunchKernel", lines)
        self.assertEqual([line for line in lines if line.startswith("misuse")], [])
