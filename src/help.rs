//! The examples that `--help` shows. The manual's test runs them too.

const PROGRAM: &str = "\
A KERNEL is a built-in name or the path of a descriptor.

Examples:
  tilekiln nr --synthetic 1 -o card.png       run the NR network on a test card
  tilekiln run dec1                           run on synthetic inputs, on the best device
  tilekiln new my.toml                        start a kernel of your own
  tilekiln verify --device emu:gfx1201        check AMD's binaries without the GPU
  tilekiln tune my.toml                       find its best schedule on this GPU
  tilekiln emit matmul_f16 --target sm_89     print PTX
  tilekiln build my.toml --target all --out compiled";

/// What follows `tilekiln` in each example. Its first word is the command that shows it.
const COMMANDS: &[&str] = &[
    "new my.toml",
    "kernels --json",
    "targets --json",
    "devices --no-self-test",
    "schema",
    "check my.toml",
    "check my.toml --target gfx1201,sm_89",
    "build my.toml --target spirv-rdna4,gfx1201,sm_89 --out compiled",
    "emit matmul_f16 --target sm_89",
    "emit my.toml --stage tile",
    "explain dec1 --target gfx1201",
    "run my.toml --out results --trace",
    "run nn/resize@filter=bicubic --set images=1,height=8,width=8,to_height=64,to_width=64 --out large.png",
    "run matmul_f16 --set m=100,n=60,k=32 --device cpu",
    "verify my.toml",
    "verify matmul_f16 --device emu:gfx1201",
    "stats my.toml --target gfx1201,sm_89",
    "tune my.toml --device emu:gfx1201 --dry-run",
    "bench matmul_f16 --set m=256,n=256,k=256",
    "bench nr --size 1920x1080",
    "nr --synthetic 1 -o card.png",
    "nr photo.jpg --weights my-weights.bin -o enhanced.png",
    "export rr --set width=128,height=96 --target sm_89 --out rr",
    "export nr --size 1920x1080 --weights my-weights.bin --target spirv-rdna4 --out nr",
    "inspect compiled/manifest.json",
    "inspect compiled/gfx1201/my.hsaco --all",
    "inspect compiled/gfx1201/my.hsaco --section .text --entropy --find-hex 0000b0bf",
    "inspect compiled/spirv-rdna4/my.spv --range 0..0x400 --strings",
    "inspect module.dll --compare --target gfx1201 --kernel k_swin",
    "completions bash",
];

pub fn with_examples(program: clap::Command) -> clap::Command {
    program.after_help(PROGRAM).mut_subcommands(|command| {
        let own = COMMANDS.iter().filter(|line| line.split(' ').next() == Some(command.get_name()));
        let lines: String = own.map(|line| format!("\n  tilekiln {line}")).collect();
        if lines.is_empty() { command } else { command.after_help(format!("Examples:{lines}")) }
    })
}
