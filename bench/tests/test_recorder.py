"""A program's launches must reach the estimator as they were made."""

import opendlss_nr
from context import output
from estimator.gpus import RTX_4090
from estimator.workload import Argument, read_launches

from .kernels import KernelTest

HOST = r"""
#include <stdint.h>
#include <stdio.h>
int cuModuleLoadData(void **, const char *), cuModuleGetFunction(void **, void *, const char *);
int cuMemAlloc_v2(uint64_t *, size_t), cuDeviceGetAttribute(int *, int, int);
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
int main(void) {
    static char text[4096];
    void *module, *function;
    uint64_t buffer;
    int rounds = 7, multiprocessors;
    fread(text, 1, sizeof text - 1, fopen(PTX, "r"));
    cuDeviceGetAttribute(&multiprocessors, 16, 0);
    cuModuleLoadData(&module, text);
    cuModuleGetFunction(&function, module, "probe");
    cuMemAlloc_v2(&buffer, 4096);
    void *values[] = {&buffer, &rounds};
    return cuLaunchKernel(function, multiprocessors, 2, 1, 128, 1, 1, 512, NULL, values, NULL);
}
"""


class Recorder(KernelTest):
    def test_a_launch_is_read_back(self) -> None:
        ptx = self.binary(RTX_4090, "")
        source, host, driver = (self.folder / name for name in ["host.c", "host", "libcuda.so.1"])
        source.write_text(HOST)
        output("cc", "-shared", "-fPIC", opendlss_nr.RECORDER, "-o", driver)
        output("cc", f'-DPTX="{ptx}"', source, "-L", self.folder, "-l:libcuda.so.1", "-o", host)
        opendlss_nr.record(host, (64, 64), 132, self.folder / "recording")
        workload = read_launches(self.folder / "recording/launches.jsonl")
        (launch,) = workload.launches
        self.assertEqual((launch.grid, launch.dynamic_shared_bytes), ((132, 2, 1), 512))
        self.assertEqual(launch.arguments, (Argument(0, 8, 1 << 32, True), Argument(8, 4, 7)))
        self.assertEqual(launch.file.read_text(), ptx.read_text())
        self.assertEqual(workload.buffers[1].size_bytes, 4096)
