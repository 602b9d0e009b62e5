"""Compiles a kernel in which each lane stores two sizes of the launch in a slot of its own.

Usage: llvm_positions.py DIRECTORY PROCESSOR...
"""

import sys
from pathlib import Path

from llvm_random import Compiler

SOURCE = """
define protected amdgpu_kernel void @positions(ptr addrspace(1) %out) {
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  %y = call i32 @llvm.amdgcn.workitem.id.y()
  %z = call i32 @llvm.amdgcn.workitem.id.z()
  %gx = call i32 @llvm.amdgcn.workgroup.id.x()
  %gy = call i32 @llvm.amdgcn.workgroup.id.y()
  %gz = call i32 @llvm.amdgcn.workgroup.id.z()
  %slot = getelementptr [3 x [2 x [7 x [5 x [3 x <2 x i32>]]]]], ptr addrspace(1) %out,
      i32 %gz, i32 %gy, i32 %gx, i32 %z, i32 %y, i32 %x
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %groups_y_at = getelementptr i32, ptr addrspace(4) %hidden, i32 1
  %groups_y = load i32, ptr addrspace(4) %groups_y_at
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %lanes_z_at = getelementptr i32, ptr addrspace(4) %packet, i32 5
  %lanes_z = load i32, ptr addrspace(4) %lanes_z_at
  %first = insertelement <2 x i32> poison, i32 %groups_y, i32 0
  %both = insertelement <2 x i32> %first, i32 %lanes_z, i32 1
  store <2 x i32> %both, ptr addrspace(1) %slot
  ret void
}
"""

if __name__ == "__main__":
    for processor in sys.argv[2:]:
        Compiler().compile(SOURCE, processor, Path(sys.argv[1]) / f"{processor}.hsaco")
