//! Branches, barriers, waits and the mode register.

use super::decode::{Context, Decoded, instruction, simple};
use super::fail;
use super::syntax::{Line, call, number};
use super::wave::{M0, MODE, SCC, State, Uniform, VCC, Wave};
use crate::{Class, Error, Result};

/// The beginnings of mnemonics that only order or pace other instructions.
const WITHOUT_EFFECT: [&str; 21] = [
    "s_wait",
    "s_nop",
    "v_nop",
    "s_delay_alu",
    "s_clause",
    "s_sleep",
    "s_setprio",
    "s_inst_prefetch",
    "s_set_inst_prefetch_distance",
    "s_prefetch_",
    "s_dcache_",
    "s_icache_inv",
    "s_gl1_inv",
    "buffer_gl0_inv",
    "buffer_gl1_inv",
    "buffer_inv",
    "buffer_wbinvl1",
    "buffer_wbl2",
    "global_inv",
    "global_wb",
    "v_pipeflush",
];

pub fn decode(line: &mut Line<'_>, context: &Context<'_>) -> Decoded {
    if WITHOUT_EFFECT.iter().any(|start| line.name.starts_with(start)) {
        line.modifiers.clear();
        return simple(Class::Wait, |_| ());
    }
    // None of the instructions that read their own address has a literal.
    let following = context.address + 4;
    match (line.name, line.operands.as_slice()) {
        ("s_endpgm", _) => simple(Class::Scalar, |wave| wave.state = State::Ended),
        ("s_trap" | "s_code_end", _) => instruction(Class::Scalar, |_, _| fail!("a trap")),
        ("s_sendmsg", ["sendmsg(MSG_DEALLOC_VGPRS)"]) | ("s_barrier_signal", ["-1"]) => {
            simple(Class::Wait, |_| ())
        }
        ("s_barrier", _) | ("s_barrier_wait", ["-1" | "0xffff"]) => {
            simple(Class::Wait, |wave| wave.state = State::AtBarrier)
        }
        ("s_branch", _) => branch(line, context, |_| true),
        ("s_cbranch_scc0", _) => branch(line, context, |wave| wave.scalars[SCC] == 0),
        ("s_cbranch_scc1", _) => branch(line, context, |wave| wave.scalars[SCC] != 0),
        ("s_cbranch_vccz", _) => branch(line, context, |wave| !any_vcc(wave)),
        ("s_cbranch_vccnz", _) => branch(line, context, any_vcc),
        ("s_cbranch_execz", _) => branch(line, context, |wave| wave.exec() == 0),
        ("s_cbranch_execnz", _) => branch(line, context, |wave| wave.exec() != 0),
        ("s_getpc_b64", _) => {
            let result = line.operand(0)?.register()?;
            simple(Class::Scalar, move |wave| wave.set(result, true, following))
        }
        ("s_setpc_b64", _) => {
            let target = line.operand(0)?.uniform(true)?;
            instruction(Class::Scalar, move |wave, machine| {
                wave.next = index_of(machine.addresses, wave.uniform(target))?;
                Ok(())
            })
        }
        ("s_round_mode", _) => write_mode(0, 4, line.operand(0)?.uniform(false)?),
        ("s_denorm_mode", _) => write_mode(4, 4, line.operand(0)?.uniform(false)?),
        ("s_setreg_b32" | "s_setreg_imm32_b32", _) => set_register(line),
        ("s_set_gpr_idx_on", _) => start_indexing(line),
        ("s_set_gpr_idx_off", _) => simple(Class::Scalar, |wave| wave.relative = 0),
        _ => Ok(None),
    }
}

fn any_vcc(wave: &Wave) -> bool {
    wave.pair(VCC) & wave.all_lanes() != 0
}

fn index_of(addresses: &[u64], address: u64) -> Result<usize> {
    let index = addresses.binary_search(&address);
    index.map_err(|_| Error("the branch's target is no instruction of this kernel".into()))
}

fn branch(line: &Line<'_>, context: &Context<'_>, taken: fn(&Wave) -> bool) -> Decoded {
    let words = i64::from(number(line.text(0)?)? as i16);
    let target = index_of(context.addresses, context.address.wrapping_add_signed(4 + 4 * words))?;
    simple(Class::Scalar, move |wave| {
        if taken(wave) {
            wave.next = target;
        }
    })
}

fn set_register(line: &Line<'_>) -> Decoded {
    let text = line.text(0)?;
    let value = line.operand(1)?.uniform(false)?;
    let fields: Vec<_> = call(text, "hwreg").unwrap_or_default().split(',').collect();
    match fields[..] {
        ["HW_REG_MODE" | "HW_REG_WAVE_MODE"] => write_mode(0, 32, value),
        ["HW_REG_MODE" | "HW_REG_WAVE_MODE", first, bits] => {
            write_mode(number(first)?, number(bits)?, value)
        }
        ["HW_REG_FLAT_SCR_LO" | "HW_REG_FLAT_SCR_HI" | "HW_REG_WAVE_SCHED_MODE", ..] => {
            simple(Class::Scalar, |_| ())
        }
        _ => fail!("unknown hardware register {text}"),
    }
}

fn write_mode(first_bit: i64, bits: i64, value: Uniform) -> Decoded {
    let mask = (((1u64 << bits) - 1) << first_bit) as u32;
    instruction(Class::Scalar, move |wave, _| {
        let field = (wave.uniform(value) << first_bit) as u32;
        wave.set_mode(wave.scalars[MODE] & !mask | field & mask)
    })
}

fn start_indexing(line: &Line<'_>) -> Decoded {
    let (index, names) = (line.operand(0)?.uniform(false)?, line.text(1)?);
    let operands = ["SRC0", "SRC1", "SRC2", "DST"].iter().enumerate();
    let relative: u8 = operands.map(|(bit, name)| u8::from(names.contains(name)) << bit).sum();
    simple(Class::Scalar, move |wave| {
        wave.scalars[M0] = wave.uniform(index) as u32 & 0xff | u32::from(relative) << 12;
        wave.relative = relative;
    })
}
