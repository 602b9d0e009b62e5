"""Small kernels in PTX and in RDNA4's assembly, whose times can be worked out by hand."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from estimator import report, toolchain
from estimator.frame import estimate_frame
from estimator.gpus import Gpu
from estimator.workload import Buffer, Json, Launch, Workload, recorded_arguments

# `body` runs `rounds` times. `at` is the buffer, and `near` the shared memory.
PTX = """.version 8.7
.target {target}
.address_size 64
.visible .entry probe(.param .u64 buffer, .param .u32 rounds) .maxntid 128 .minnctapersm 2 {{
    .shared .align 16 .b8 room[16384];
    .reg .b32 r<8>, lane, near, left; .reg .b64 at; .reg .pred more;
    ld.param.u64 at, [buffer]; ld.param.u32 left, [rounds];
    mov.u32 lane, %tid.x; mov.u32 near, room; mad.lo.u32 near, lane, {stride_bytes}, near;
    ld.global.v4.b32 {{r0, r1, r2, r3}}, [at]; ld.global.v4.b32 {{r4, r5, r6, r7}}, [at+16];
    again: .pragma "nounroll";
    {body}
    sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra again;
    st.global.v4.b32 [at], {{r0, r1, r2, r3}};
}}"""
# Likewise. s[4:5] is the buffer, and v1 is 16 times the lane's number.
RDNA = """probe:
    s_load_b96 s[4:6], s[0:1], 0
    v_lshlrev_b32 v1, 4, v0
    s_wait_kmcnt 0
.Lagain:
    {body}
    s_sub_co_i32 s6, s6, 1
    s_cmp_lg_u32 s6, 0
    s_cbranch_scc1 .Lagain
    s_endpgm
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: probe, .symbol: probe.kd, .kernarg_segment_size: 12, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 32,
     .sgpr_count: 8, .vgpr_count: 32, .max_flat_workgroup_size: 128}}
.end_amdgpu_metadata
"""


class KernelTest(unittest.TestCase):
    """Has a folder, and an empty cache in it."""

    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.enterClassContext(mock.patch.dict(os.environ, XDG_CACHE_HOME=str(cls.folder)))

    def binary(self, gpu: Gpu, body: str, stride_bytes: int = 16) -> Path:
        source, code = self.folder / "probe.txt", self.folder / "probe.o"
        if not gpu.is_amd:
            source.write_text(PTX.format(target=gpu.target, body=body, stride_bytes=stride_bytes))
            return source
        source.write_text(RDNA.format(body=body))
        machine = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu.target}"]
        toolchain.run(toolchain.llvm("llvm-mc"), *machine, "-filetype=obj", source, "-o", code)
        return code

    def estimate(self, gpu: Gpu, body: str, rounds: int = 20, stride_bytes: int = 16) -> Json:
        """Of one workgroup of four warps on each multiprocessor."""
        file, buffers = self.binary(gpu, body, stride_bytes), {1: Buffer(1 << 16)}
        arguments = recorded_arguments([[8, 1 << 32], [4, rounds]], buffers)
        launch = Launch("probe", file, 128, (gpu.multiprocessors, 1, 1), arguments)
        return report.summarize_kernel(estimate_frame(Workload([launch], buffers), gpu, False))
