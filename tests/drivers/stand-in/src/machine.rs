//! The devices and objects of one driver. Every object belongs to one device, and may be used only
//! while that device is the calling thread's current one.

use crate::binary::{Function, Image};
use crate::entry::{append, log};
use crate::graphs::Node;
use crate::{Answer, Api, Code, Refusal, require};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};
use tilekiln_emulator::{Class, Counts, Launch, Memory};

pub(crate) const MEMORY_BYTES: usize = 1 << 30;
/// What a CUDA workgroup gets without asking for more.
pub(crate) const SHARED_BYTES: u32 = 48 << 10;
pub(crate) const WORKGROUP_LANES: u32 = 1024;

pub(crate) struct Machine {
    pub api: Api,
    pub devices: Vec<Device>,
    /// Each thread's stack of current devices.
    pub current: HashMap<ThreadId, Vec<usize>>,
    /// How many threads are in the relaxed mode of capture.
    pub relaxed_threads: i32,
    memory: Memory,
    /// Page-locked memory, by its address.
    host_memory: BTreeMap<u64, Vec<u128>>,
    /// By handle or address, each with its device. Handles are never used again.
    objects: BTreeMap<u64, (usize, Object)>,
    last_handle: u64,
}

#[derive(Default)]
pub(crate) struct Device {
    pub architecture: String,
    /// How often its primary context is retained.
    pub retains: u32,
    /// Each piece of work, and the thread that queued it.
    queue: Vec<(ThreadId, Work)>,
    /// The time that its kernels have taken.
    clock: Duration,
    /// After a kernel's fault, all work on the device gives the same error.
    fault: Option<Refusal>,
}

pub(crate) enum Object {
    Allocation {
        bytes: usize,
    },
    Module(Image),
    Function {
        module: u64,
        function: Arc<Function>,
        dynamic_limit_bytes: u32,
    },
    Stream {
        /// While it captures a graph, the work that it was given.
        capture: Option<Vec<Work>>,
    },
    Graph {
        nodes: Vec<Node>,
        is_instantiated: bool,
    },
    /// The device's clock when it reached the event.
    Event(Option<Duration>),
}

#[derive(Clone)]
pub(crate) enum Work {
    /// The arguments are beside the launch, which cannot own them.
    Launch {
        function: Arc<Function>,
        launch: Launch<'static>,
        arguments: Vec<u8>,
    },
    Fill {
        to: u64,
        value: u8,
        bytes: usize,
    },
    FillWords {
        to: u64,
        value: u32,
        words: usize,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: usize,
    },
    Record(u64),
}

impl Machine {
    pub fn new(api: Api) -> Answer<Machine> {
        let names = std::env::var(["STAND_IN_CUDA", "STAND_IN_HIP"][api as usize]);
        let names = names.unwrap_or_default();
        require(!names.is_empty(), Code::NO_DEVICE, "no device is listed")?;
        let device = |name: &str| Device { architecture: name.into(), ..Device::default() };
        Ok(Machine {
            api,
            devices: names.split(',').map(device).collect(),
            current: HashMap::new(),
            relaxed_threads: 0,
            memory: Memory::default(),
            host_memory: BTreeMap::new(),
            objects: BTreeMap::new(),
            last_handle: 0x1000,
        })
    }

    pub fn device(&self, number: i32) -> Answer<usize> {
        require((number as usize) < self.devices.len(), Code::DEVICE, "no such device")?;
        Ok(number as usize)
    }

    pub fn stack(&mut self) -> &mut Vec<usize> {
        self.current.entry(thread::current().id()).or_default()
    }

    /// The calling thread's device. In HIP that is the first, until another is set.
    pub fn here(&mut self) -> Answer<usize> {
        match (self.api, self.stack().last().copied()) {
            (Api::Hip, device) => Ok(device.unwrap_or(0)),
            (Api::Cuda, Some(device)) if self.devices[device].retains > 0 => Ok(device),
            (Api::Cuda, _) => Err(Refusal(Code::CONTEXT, "no live context is current".into())),
        }
    }

    pub fn create(&mut self, object: Object) -> Answer<u64> {
        let device = self.here()?;
        self.last_handle += 8;
        self.objects.insert(self.last_handle, (device, object));
        Ok(self.last_handle)
    }

    pub fn object(&mut self, handle: u64) -> Answer<&mut Object> {
        let here = self.here()?;
        let (device, object) = self.objects.get_mut(&handle).ok_or_else(bad_handle)?;
        require(*device == here, Code::CONTEXT, "the object belongs to another device")?;
        Ok(object)
    }

    pub fn destroy(&mut self, handle: u64, is_right_kind: fn(&Object) -> bool) -> Answer {
        require(is_right_kind(self.object(handle)?), Code::HANDLE, "another kind of object")?;
        let here = self.here()?;
        // Another thread may be in the middle of launches that have nothing to do with a buffer.
        let is_buffer = matches!(self.object(handle)?, Object::Allocation { .. });
        let may_use = |(thread, work): &(ThreadId, Work)| match work {
            _ if !is_buffer || *thread == thread::current().id() => true,
            Work::Launch { arguments, .. } => {
                arguments.windows(8).any(|it| it == handle.to_le_bytes())
            }
            _ => !matches!(work, Work::Record(_)),
        };
        let is_idle = !self.devices[here].queue.iter().any(may_use);
        require(is_idle, Code::NOT_READY, "queued work may use it")?;
        // Only an allocation's handle is an address.
        let _ = self.memory.free(handle);
        self.objects.retain(|&other, (_, object)| match object {
            Object::Function { module, .. } => *module != handle,
            _ => other != handle,
        });
        Ok(())
    }

    pub fn allocate(&mut self, bytes: usize) -> Answer<u64> {
        let here = self.here()?;
        require(bytes > 0, Code::VALUE, "the size is zero")?;
        let sizes = self.objects.values().map(|object| match *object {
            (device, Object::Allocation { bytes }) if device == here => bytes,
            _ => 0,
        });
        require(bytes <= MEMORY_BYTES - sizes.sum::<usize>(), Code::MEMORY, "the device is full")?;
        let address = self
            .memory
            .allocate(vec![0xa5; bytes])
            .map_err(|error| Refusal(Code::MEMORY, error.0))?;
        self.objects.insert(address, (here, Object::Allocation { bytes }));
        Ok(address)
    }

    pub fn allocate_on_host(&mut self, bytes: usize) -> Answer<u64> {
        self.here()?;
        require(bytes <= MEMORY_BYTES, Code::MEMORY, "the host is full")?;
        let mut words = vec![u128::MAX; bytes.div_ceil(size_of::<u128>())];
        let address = words.as_mut_ptr() as u64;
        self.host_memory.insert(address, words);
        Ok(address)
    }

    pub fn free_on_host(&mut self, address: u64) -> Answer {
        require(self.host_memory.remove(&address).is_some(), Code::VALUE, "it is not page-locked")
    }

    /// The device's side of a copy, which comes after all that is queued.
    pub fn range(&mut self, address: u64, bytes: usize) -> Answer<&mut [u8]> {
        self.wait()?;
        let start = self.objects.range(..=address).next_back().map_or(0, |(&start, _)| start);
        self.object(start)?;
        self.memory.bytes_mut(address, bytes).map_err(|error| Refusal(Code::VALUE, error.0))
    }

    /// A function, and the dynamic shared memory that it may have.
    pub fn function(&mut self, handle: u64) -> Answer<(Arc<Function>, u32)> {
        let Object::Function { function, dynamic_limit_bytes, .. } = self.object(handle)? else {
            return Err(bad_handle());
        };
        Ok((function.clone(), *dynamic_limit_bytes))
    }

    /// Checks a launch, for a stream or for a graph.
    pub fn work_of(&mut self, function: u64, launch: &Launch<'_>) -> Answer<Work> {
        let Launch { grid, workgroup, arguments, dynamic_shared_bytes } = *launch;
        let (function, dynamic_limit_bytes) = self.function(function)?;
        let kernel = &function.kernel;
        let lanes: u64 = workgroup.map(u64::from).iter().product();
        let within = |axis: usize| match self.api {
            Api::Cuda => grid[axis] <= [i32::MAX as u32, 65_535, 65_535][axis],
            Api::Hip => grid[axis].checked_mul(workgroup[axis]).is_some(),
        };
        let rule = |holds, rule| require(holds, Code::VALUE, rule);
        rule((1..=WORKGROUP_LANES.into()).contains(&lanes), "the block is empty or too large")?;
        rule(!grid.contains(&0) && (0..3).all(within), "the grid is empty or too large")?;
        rule(arguments.len() == kernel.argument_bytes(), "the parameters have another size")?;
        rule(dynamic_shared_bytes <= dynamic_limit_bytes, "it takes too much shared memory")?;
        // With no workgroups, the emulator only checks the block against what the binary declares.
        let trial = kernel.run(&Launch { grid: [0; 3], ..*launch }, &mut self.memory);
        trial.map_err(|error| Refusal(Code::VALUE, error.0))?;
        let launch = Launch { arguments: &[], ..*launch };
        Ok(Work::Launch { function, launch, arguments: arguments.into() })
    }

    pub fn event(&mut self, handle: u64) -> Answer<&mut Option<Duration>> {
        let Object::Event(time) = self.object(handle)? else { return Err(bad_handle()) };
        Ok(time)
    }

    pub fn record(&mut self, event: u64) -> Answer {
        *self.event(event)? = None;
        self.queue(0, Work::Record(event))
    }

    pub fn capture(&mut self, stream: u64) -> Answer<&mut Option<Vec<Work>>> {
        let Object::Stream { capture } = self.object(stream)? else { return Err(bad_handle()) };
        Ok(capture)
    }

    pub fn has_capture(&self) -> bool {
        self.objects.values().any(|(_, it)| matches!(it, Object::Stream { capture: Some(_) }))
    }

    /// Requires the default stream, or another that is not capturing.
    pub fn idle_stream(&mut self, stream: u64) -> Answer {
        let is_idle = stream == 0 || self.capture(stream)?.is_none();
        require(is_idle, Code::VALUE, "the stream is capturing")
    }

    pub fn queue(&mut self, stream: u64, work: Work) -> Answer {
        log(format!("stream {stream}"));
        if stream != 0
            && let Some(captured) = self.capture(stream)?
        {
            captured.push(work);
            return Ok(());
        }
        let here = self.here()?;
        self.devices[here].fault.clone().map_or(Ok(()), Err)?;
        self.devices[here].queue.push((thread::current().id(), work));
        Ok(())
    }

    pub fn wait(&mut self) -> Answer {
        let here = self.here()?;
        for (_, work) in std::mem::take(&mut self.devices[here].queue) {
            let start = Instant::now();
            if let Work::Record(event) = work {
                *self.event(event)? = Some(self.devices[here].clock);
            } else if let Err(error) = perform(&work, &mut self.memory) {
                self.devices[here].fault = Some(Refusal(Code::FAULT, error.0));
                break;
            } else {
                self.devices[here].clock += start.elapsed();
            }
        }
        self.devices[here].fault.clone().map_or(Ok(()), Err)
    }

    /// What a host that has finished should have undone.
    pub fn leaks(&self) -> Vec<&'static str> {
        let objects = self.objects.values().map(|(_, object)| match object {
            Object::Allocation { .. } => "an allocation",
            Object::Module(_) => "a module",
            Object::Function { .. } => "a function",
            Object::Stream { .. } => "a stream",
            Object::Graph { .. } => "a graph",
            Object::Event(_) => "an event",
        });
        let contexts = self.devices.iter().filter(|device| device.retains > 0);
        let changed = |stack: &&Vec<usize>| match self.api {
            Api::Cuda => !stack.is_empty(),
            Api::Hip => stack.iter().any(|&device| device != 0),
        };
        let threads = self.current.values().filter(changed).map(|_| "a thread's current device");
        let threads = threads.chain((0..self.relaxed_threads).map(|_| "a thread's capture mode"));
        let host_memory = self.host_memory.keys().map(|_| "page-locked memory");
        objects.chain(host_memory).chain(contexts.map(|_| "a context")).chain(threads).collect()
    }
}

fn perform(work: &Work, memory: &mut Memory) -> tilekiln_emulator::Result<()> {
    match *work {
        Work::Launch { ref function, launch, ref arguments } => {
            let counts = function.kernel.run(&Launch { arguments, ..launch }, memory)?;
            append("STAND_IN_COUNTS", as_json(&function.name, &counts));
        }
        Work::Fill { to, value, bytes } => memory.bytes_mut(to, bytes)?.fill(value),
        Work::FillWords { to, value, words } => {
            memory.bytes_mut(to, 4 * words)?.as_chunks_mut().0.fill(value.to_le_bytes());
        }
        Work::Copy { to, from, bytes } => {
            let contents = memory.bytes(from, bytes)?.to_vec();
            memory.bytes_mut(to, bytes)?.copy_from_slice(&contents);
        }
        Work::Record(_) => {}
    }
    Ok(())
}

fn as_json(kernel: &str, counts: &Counts) -> String {
    let classes = Class::ALL.map(|class| format!("{:?}: {}", class.name(), counts.of(class)));
    let (classes, read, written) =
        (classes.join(", "), counts.global_read_bytes, counts.global_written_bytes);
    let moves = counts.moves;
    let bytes = format!(r#""global_read_bytes": {read}, "global_written_bytes": {written}"#);
    format!(r#"{{"kernel": {kernel:?}, "instructions": {{{classes}}}, "moves": {moves}, {bytes}}}"#)
}

pub(crate) fn bad_handle() -> Refusal {
    Refusal(Code::HANDLE, "the handle is not a live object of this kind".into())
}
