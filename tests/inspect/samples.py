"""Has LLVM's tools, Triton and glslang make the files that `inspect` is tested and fuzzed on.

Usage: samples.py FOLDER. It needs what `scripts/tools` installs.
"""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROCESSORS = ["gfx1100", "gfx1201", "gfx942:xnack-"]
RECORDS = [(b"block0.layer0.layer", 700), (b"block1.layer0.layer", 301), (b"scale", 4)]

HOST = """
#define BUNDLE __attribute__((section(".hip_fatbin"), aligned(4096), used)) const unsigned char
BUNDLE first[] = {
#embed "zstd-3.bundle"
};
BUNDLE second[] = {
#embed "small.bundle"
};
int hipInit(int), hipByOrdinal(void), GetTickCount(void);
const unsigned char *bundles[] = {first, second};
int start(void) { return hipInit(0) + hipByOrdinal() + GetTickCount(); }
int unnamed(void) { return 2; }
#ifdef _WIN32
void *__stdcall __delayLoadHelper2(void *a, void *b) { return 0; }
#endif
"""
DEFINITIONS = {
    "module": "start @3\n unnamed @7 NONAME\n bundles DATA\n Ticks = kernel32.GetTickCount",
    "amdhip64": "hipInit\n hipByOrdinal @12 NONAME",
    "kernel32": "GetTickCount",
}
RESOURCES = 'WEIGHTS_HT RCDATA "weights.resource"\n5 NOTES { "text" }\nSTRINGTABLE { 1 "one" }'
SHADER = """#version 450
layout(local_size_x = 32, local_size_y = 2) in;
layout(push_constant) uniform Push { uint count; vec4 scale; } push;
layout(set = 1, binding = 3) buffer Data { float values[]; } data;
shared float tile[100];
shared uvec2 pair;
void main() {
    tile[gl_LocalInvocationIndex] = data.values[push.count];
    pair = uvec2(1);
    barrier();
    data.values[0] = tile[pair.x] * push.scale.y;
}
"""


def llvm(command: str, **variables: str) -> None:
    tool, *arguments = command.split()
    program = Path(os.environ["TILEKILN_TEST_LLVM"]) / tool
    subprocess.run([program, *arguments], check=True, env=os.environ | variables)


def code_objects() -> None:
    shutil.copy(HERE / "module.hip", ".")
    for processor in PROCESSORS:
        name = processor.split(":")[0]
        llvm(
            f"clang-22 -x hip --cuda-device-only --offload-arch={processor} -nogpuinc -nogpulib "
            f"--no-gpu-bundle-output -O2 -S module.hip -o {name}.s"
        )
        llvm(f"clang-22 --target=amdgcn-amd-amdhsa -mcpu={processor} -c {name}.s -o {name}.o")
        llvm(f"ld.lld -shared {name}.o -o {name}.hsaco")
    script = HERE.parent.parent / "emulator/tests/triton_matmuls.py"
    cases = ["gfx1201-e4m3", "gfx942-f16"]
    subprocess.run([sys.executable, "-B", script, "triton", *cases], check=True)
    for case in cases:
        shutil.move(f"triton/{case}/matmul.hsaco", f"triton-{case}.hsaco")
    shutil.rmtree("triton")


def bundle(name: str, processors: list[str], flags: str, host: str = "", **variables: str) -> None:
    targets = ",".join(f"hipv4-amdgcn-amd-amdhsa--{processor}" for processor in processors)
    inputs = " ".join(f"--input={processor.split(':')[0]}.hsaco" for processor in processors)
    llvm(
        f"clang-offload-bundler --type=o --targets=host-x86_64-unknown-linux-gnu,{targets} "
        f"--input={host or os.devnull} {inputs} --output={name} {flags}",
        **variables,
    )


def bundles() -> None:
    bundle("plain.bundle", PROCESSORS, "--bundle-align=4096")
    bundle("small.bundle", ["gfx1201"], "")
    for version in "23":
        variables = {"COMPRESSED_BUNDLE_FORMAT_VERSION": version}
        bundle(f"zstd-{version}.bundle", PROCESSORS, "--bundle-align=4096 --compress", **variables)


def hosts() -> None:
    Path("host.c").write_text(HOST)
    Path("module.rc").write_text(RESOURCES)
    llvm("llvm-rc-22 /no-preprocess module.rc")
    for name, exports in DEFINITIONS.items():
        Path(f"{name}.def").write_text(f"LIBRARY {name}.dll\nEXPORTS\n {exports}\n")
    for triple, machine in [("x86_64", "x64"), ("i686", "x86")]:
        llvm(f"clang-22 --target={triple}-windows-msvc -std=c23 -O1 -c host.c -o host.obj")
        for name in ["amdhip64", "kernel32"]:
            llvm(f"lld-link /machine:{machine} /def:{name}.def /out:{name}.lib")
        llvm(
            f"lld-link /dll /noentry /nodefaultlib /brepro /safeseh:no /machine:{machine} "
            f"/def:module.def /delayload:amdhip64.dll /out:module-{machine}.dll "
            "host.obj module.res amdhip64.lib kernel32.lib"
        )
    llvm("clang-22 --target=x86_64-linux-gnu -std=c23 -O1 -fPIC -c host.c -o host.o")
    llvm("ld.lld -shared host.o -o module.so")
    Path("empty.c").write_text("int nothing;")
    llvm("clang-22 --target=x86_64-linux-gnu -c empty.c -o empty.o")
    os.symlink(Path(os.environ["TILEKILN_TEST_LLVM"]) / "llvm-objcopy-22", "llvm-objcopy")
    bundle("fat.object", ["gfx1201"], "", "empty.o", PATH=os.getcwd())
    os.remove("llvm-objcopy")


def weights() -> None:
    index, framed, offset = b"", b"", 0
    for name, size in RECORDS:
        index += bytes([len(name)]) + name + struct.pack("<QQ", offset, size)
        framed += struct.pack("<Q", len(name)) + name
        framed += struct.pack("<QQQI", size + 40, size + 40, size, 1) + b"\x38" * size
        framed += struct.pack("<QQI", 0, 1, size // 2)
        offset += size
    header = b"DLSSNRW1" + struct.pack("<II", len(RECORDS), 16 + len(index))
    Path("weights.bin").write_bytes(header + index + b"\x38" * offset)
    Path("weights.resource").write_bytes(struct.pack("<Q", 8 + len(framed)) + framed)


def shaders() -> None:
    Path("shader.comp").write_text(SHADER)
    for version in ["1.0", "1.3"]:
        flags = ["--quiet", "-V", "--target-env", f"vulkan{version}"]
        subprocess.run(["glslang", *flags, "shader.comp", "-o", f"vulkan{version}.spv"], check=True)


def main() -> None:
    os.chdir(sys.argv[1])
    code_objects()
    bundles()
    weights()
    hosts()
    shaders()
    kept = {".hsaco", ".bundle", ".dll", ".so", ".object", ".bin", ".resource", ".spv"}
    for path in Path().iterdir():
        if path.suffix not in kept:
            path.unlink()


if __name__ == "__main__":
    main()
