//! The devices and objects of one driver. Every object belongs to one device, and may be used only
//! while that device is the calling thread's current one.

use crate::binary::Image;
use crate::{Answer, Api, Code, Refusal, require};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};
use tilekiln_emulator::{Kernel, Launch, Memory};

pub(crate) const MEMORY_BYTES: usize = 1 << 30;
pub(crate) const WORKGROUP_LANES: u32 = 1024;

pub(crate) struct Machine {
    pub api: Api,
    pub devices: Vec<Device>,
    /// Each thread's stack of current devices.
    pub current: HashMap<ThreadId, Vec<usize>>,
    memory: Memory,
    /// By handle or address, each with its device. Handles are never used again.
    objects: BTreeMap<u64, (usize, Object)>,
    last_handle: u64,
}

#[derive(Default)]
pub(crate) struct Device {
    pub architecture: String,
    /// How often its primary context is retained.
    pub retains: u32,
    queue: Vec<Work>,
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
        kernel: Arc<dyn Kernel>,
    },
    /// The device's clock when it reached the event.
    Event(Option<Duration>),
}

enum Work {
    Launch { kernel: Arc<dyn Kernel>, grid: [u32; 3], workgroup: [u32; 3], arguments: Vec<u8> },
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
            memory: Memory::default(),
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
        require(self.devices[here].queue.is_empty(), Code::NOT_READY, "queued work may use it")?;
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
        let address = self.memory.allocate(vec![0xa5; bytes]);
        self.objects.insert(address, (here, Object::Allocation { bytes }));
        Ok(address)
    }

    /// The device's side of a copy, which comes after all that is queued.
    pub fn range(&mut self, address: u64, bytes: usize) -> Answer<&mut [u8]> {
        self.wait()?;
        let start = self.objects.range(..=address).next_back().map_or(0, |(&start, _)| start);
        self.object(start)?;
        self.memory.bytes_mut(address, bytes).map_err(|error| Refusal(Code::VALUE, error.0))
    }

    pub fn launch(&mut self, function: u64, launch: &Launch<'_>) -> Answer {
        let Launch { grid, workgroup, arguments, dynamic_shared_bytes } = *launch;
        let Object::Function { kernel, .. } = self.object(function)? else {
            return Err(bad_handle());
        };
        let kernel = kernel.clone();
        let lanes: u64 = workgroup.map(u64::from).iter().product();
        let within = |axis: usize| match self.api {
            Api::Cuda => grid[axis] <= [i32::MAX as u32, 65_535, 65_535][axis],
            Api::Hip => grid[axis].checked_mul(workgroup[axis]).is_some(),
        };
        let rule = |holds, rule| require(holds, Code::VALUE, rule);
        rule((1..=WORKGROUP_LANES.into()).contains(&lanes), "the block is empty or too large")?;
        rule(!grid.contains(&0) && (0..3).all(within), "the grid is empty or too large")?;
        rule(arguments.len() == kernel.argument_bytes(), "the parameters have another size")?;
        rule(dynamic_shared_bytes == 0, "dynamic shared memory is not played")?;
        // With no workgroups, the emulator only checks the block against what the binary declares.
        let trial = kernel.run(&Launch { grid: [0; 3], ..*launch }, &mut self.memory);
        trial.map_err(|error| Refusal(Code::VALUE, error.0))?;
        self.queue(Work::Launch { kernel, grid, workgroup, arguments: arguments.into() })
    }

    pub fn event(&mut self, handle: u64) -> Answer<&mut Option<Duration>> {
        let Object::Event(time) = self.object(handle)? else { return Err(bad_handle()) };
        Ok(time)
    }

    pub fn record(&mut self, event: u64) -> Answer {
        *self.event(event)? = None;
        self.queue(Work::Record(event))
    }

    fn queue(&mut self, work: Work) -> Answer {
        let here = self.here()?;
        self.devices[here].fault.clone().map_or(Ok(()), Err)?;
        self.devices[here].queue.push(work);
        Ok(())
    }

    pub fn wait(&mut self) -> Answer {
        let here = self.here()?;
        for work in std::mem::take(&mut self.devices[here].queue) {
            match work {
                Work::Record(event) => *self.event(event)? = Some(self.devices[here].clock),
                Work::Launch { kernel, grid, workgroup, ref arguments } => {
                    let launch = Launch { grid, workgroup, arguments, dynamic_shared_bytes: 0 };
                    let start = Instant::now();
                    if let Err(error) = kernel.run(&launch, &mut self.memory) {
                        self.devices[here].fault = Some(Refusal(Code::FAULT, error.0));
                        break;
                    }
                    self.devices[here].clock += start.elapsed();
                }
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
            Object::Event(_) => "an event",
        });
        let contexts = self.devices.iter().filter(|device| device.retains > 0);
        let changed = |stack: &&Vec<usize>| match self.api {
            Api::Cuda => !stack.is_empty(),
            Api::Hip => stack.iter().any(|&device| device != 0),
        };
        let threads = self.current.values().filter(changed).map(|_| "a thread's current device");
        objects.chain(contexts.map(|_| "a context")).chain(threads).collect()
    }
}

pub(crate) fn bad_handle() -> Refusal {
    Refusal(Code::HANDLE, "the handle is not a live object of this kind".into())
}
