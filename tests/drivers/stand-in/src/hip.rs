//! The functions that only HIP has. Numbers are those of `hip_runtime_api.h`.

use crate::binary::Image;
use crate::entry::{export, initialise};
use crate::machine::{MEMORY_BYTES, Object, WORKGROUP_LANES};
use crate::shared::{give, give_text};
use crate::{Api, Code};
use std::ffi::{c_char, c_int};

const PROPERTIES_BYTES: usize = 1472;

#[unsafe(no_mangle)]
extern "C" fn hipInit(flags: u32) -> c_int {
    initialise(Api::Hip, "hipInit", flags)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: c_int) -> *const c_char {
    Code::numbered(code).unwrap_or(Code::UNKNOWN).1[Api::Hip as usize].as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: c_int) -> *const c_char {
    Code::numbered(code).unwrap_or(Code::UNKNOWN).2.as_ptr()
}

export! { Hip, machine:
    fn hipGetDevicePropertiesR0600(place: *mut [u8; PROPERTIES_BYTES], number: i32) {
        give(place, properties(&machine.devices[machine.device(number)?].architecture))
    }

    fn hipGetDevice(number: *mut i32) {
        give(number, machine.here()? as i32)
    }

    fn hipSetDevice(number: i32) {
        *machine.stack() = vec![machine.device(number)?];
        Ok(())
    }

    fn hipModuleLoadData(module: *mut u64, image: *const u8) {
        let here = machine.here()?;
        let image = Image::code_object(image, &machine.devices[here].architecture)?;
        give(module, machine.create(Object::Module(image))?)
    }
}

/// `hipDeviceProp_tR0600`, at the offsets that a C compiler gives its fields. The rest is poison.
fn properties(architecture: &str) -> [u8; PROPERTIES_BYTES] {
    let mut bytes = [0xa5; PROPERTIES_BYTES];
    give_text(&mut bytes[..256], &format!("Stand-in {architecture}"));
    give_text(&mut bytes[1160..][..256], architecture);
    let mut put =
        |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);
    let wave_lanes: u32 = if architecture.starts_with("gfx9") { 64 } else { 32 };
    put(288, &MEMORY_BYTES.to_ne_bytes()); // totalGlobalMem
    put(296, &(64_usize << 10).to_ne_bytes()); // sharedMemPerBlock
    put(308, &wave_lanes.to_ne_bytes()); // warpSize
    put(320, &WORKGROUP_LANES.to_ne_bytes()); // maxThreadsPerBlock
    put(336, &i32::MAX.to_ne_bytes().repeat(3)); // maxGridSize, as some releases overstate it
    put(396, &[0; 4]); // integrated
    bytes
}
