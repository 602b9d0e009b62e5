//! Driver graphs: a chain of kernel nodes that one call launches.
//!
//! The nodes are added one by one and not captured, so no stream is involved, and a launch's
//! arguments never change, so no node is ever updated.

use super::context::{Context, Current};
use super::driver::{Handle, call, functions};
use super::module::Module;
use crate::backend::DriverGraph;
use crate::{Error, Launch, Result};
use std::ffi::{c_int, c_uint, c_void};
use std::sync::Arc;

// The same in both drivers.
const CAPTURE_STATUS_NONE: c_int = 0;
const CAPTURE_MODE_RELAXED: c_int = 2;

// `cuGraphAddKernelNode_v2` needs CUDA 12, and only adds fields that we would leave empty.
functions! {
    /// What graphs need, CUDA's name first. CUDA has them all from 11.4 on.
    GraphFunctions {
        create: "cuGraphCreate" | "hipGraphCreate" (*mut Handle, c_uint) -> c_int;
        add_kernel: "cuGraphAddKernelNode" | "hipGraphAddKernelNode"
            (*mut Handle, Handle, *const Handle, usize, *const c_void) -> c_int;
        instantiate: "cuGraphInstantiateWithFlags" | "hipGraphInstantiateWithFlags"
            (*mut Handle, Handle, u64) -> c_int;
        launch: "cuGraphLaunch" | "hipGraphLaunch" (Handle, Handle) -> c_int;
        destroy: "cuGraphDestroy" | "hipGraphDestroy" (Handle) -> c_int;
        destroy_instance: "cuGraphExecDestroy" | "hipGraphExecDestroy" (Handle) -> c_int;
        capture_status: "cuStreamIsCapturing" | "hipStreamIsCapturing" (Handle, *mut c_int) -> c_int;
        exchange_capture_mode: "cuThreadExchangeStreamCaptureMode"
            | "hipThreadExchangeStreamCaptureMode" (*mut c_int) -> c_int;
    }
}

pub(super) struct KernelGraph {
    context: Arc<Context>,
    functions: &'static GraphFunctions,
    /// Either is null until it has been made.
    graph: Handle,
    instance: Handle,
    /// They own the modules and buffers that the nodes use.
    launches: Arc<[Launch]>,
}

impl KernelGraph {
    pub fn new(context: &Arc<Context>, launches: &Arc<[Launch]>) -> Result<KernelGraph> {
        let current = context.enter()?;
        let (driver, functions) = (current.driver, functions_of(&current)?);
        let _relaxed = Relaxed::new(&current)?;
        let (context, launches, [graph, instance]) =
            (context.clone(), launches.clone(), [Handle::NULL; 2]);
        let mut made = KernelGraph { context, functions, graph, instance, launches };
        let (mut graph, mut instance) = (Handle::NULL, Handle::NULL);
        // SAFETY: the pointer is to a handle, and the flags must be zero.
        driver.check(unsafe { call!(functions.create, &mut graph, 0) })?;
        made.graph = graph;
        made.add_nodes(&current)?;
        // SAFETY: as above, and the graph is alive.
        driver.check(unsafe { call!(functions.instantiate, &mut instance, graph, 0) })?;
        made.instance = instance;
        Ok(made)
    }

    /// Each node waits for the one before it, as on a stream.
    fn add_nodes(&self, current: &Current) -> Result<()> {
        let (driver, mut previous) = (current.driver, None);
        for launch in self.launches.iter() {
            let module: &Module = launch.code()?;
            for dispatch in launch.dispatches() {
                let (mut node, after) = (Handle::NULL, previous.as_slice());
                let first = after.first().map_or(std::ptr::null(), std::ptr::from_ref);
                driver.check(module.with_call(driver, dispatch, |kernel| {
                    // SAFETY: the parameters are in this driver's layout, and it copies them and
                    // what they point to. `after` holds nodes of this graph.
                    driver.vendor.with_node_parameters(kernel, &mut |parameters| unsafe {
                        let add = &self.functions.add_kernel;
                        call!(add, &mut node, self.graph, first, after.len(), parameters)
                    })
                }))?;
                previous = Some(node);
            }
        }
        Ok(())
    }
}

impl DriverGraph for KernelGraph {
    unsafe fn launch(&self, stream: u64) -> Result<()> {
        let stream = Handle(stream as usize);
        // SAFETY: the instance is alive, and the caller vouches for the stream.
        self.context.with(|_| unsafe { call!(self.functions.launch, self.instance, stream) })
    }
}

impl Drop for KernelGraph {
    fn drop(&mut self) {
        let Ok(current) = self.context.enter() else { return };
        let _relaxed = Relaxed::new(&current);
        let GraphFunctions { destroy_instance, destroy, .. } = self.functions;
        for (function, handle) in [(destroy_instance, self.instance), (destroy, self.graph)] {
            if handle.0 != 0 {
                // SAFETY: it is alive, and every launch of it is over.
                let _ = unsafe { call!(function, handle) };
            }
        }
    }
}

/// Whether a caller is capturing this stream, which then cannot be given a graph.
///
/// # Safety
/// The stream is alive, and belongs to the current context.
pub(super) unsafe fn is_capturing(current: &Current, stream: Handle) -> Result<bool> {
    let (functions, mut status) = (functions_of(current)?, CAPTURE_STATUS_NONE);
    // SAFETY: the caller vouches for the stream, and the pointer is to an enum.
    current.driver.check(unsafe { call!(functions.capture_status, stream, &mut status) })?;
    Ok(status != CAPTURE_STATUS_NONE)
}

fn functions_of(current: &Current) -> Result<&'static GraphFunctions> {
    current.driver.graphs.as_ref().map_err(Error::clone)
}

/// While it lives, its thread's calls cannot invalidate a capture of some other stream, as those
/// that allocate otherwise do.
struct Relaxed {
    functions: &'static GraphFunctions,
    previous: c_int,
}

impl Relaxed {
    fn new(current: &Current) -> Result<Relaxed> {
        let (functions, mut mode) = (functions_of(current)?, CAPTURE_MODE_RELAXED);
        // SAFETY: the pointer is to an enum.
        current.driver.check(unsafe { call!(functions.exchange_capture_mode, &mut mode) })?;
        Ok(Relaxed { functions, previous: mode })
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: the pointer is to an enum.
        let _ = unsafe { call!(self.functions.exchange_capture_mode, &mut self.previous) };
    }
}
