//! What the compiler's cost model says of a launch, as JSON and as text.

use super::registers::Registers;
use crate::options::Scalars;
use crate::terminal;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use tilekiln_driver::Error;
use tilekiln_ir::placed;
use tilekiln_ir::target::Gpu;
use tilekiln_lower::cost::{self, Limit, Resource};

/// Every figure is an estimate.
#[derive(Serialize)]
pub struct Estimate {
    pub gpu: &'static str,
    pub microseconds: f64,
    /// The workgroups that a unit holds at once, and what it lacks for one more.
    pub occupancy: u32,
    occupancy_limit: &'static str,
    waves: f64,
    bank_conflicts: Option<f64>,
    load_sectors: Option<f64>,
    store_sectors: Option<f64>,
    /// How long the busiest unit uses each resource.
    busy_microseconds: BTreeMap<&'static str, f64>,
    pub limit: &'static str,
    /// The source line that adds most to that.
    limit_at: String,
}

impl Estimate {
    pub fn new(
        kernel: &placed::Kernel,
        gpu: &'static Gpu,
        scalars: &Scalars,
        registers: Option<&Registers>,
    ) -> Result<Estimate> {
        let found = tilekiln_lower::estimate(kernel, gpu, scalars, registers.map(|it| it.vector));
        let cost::Estimate {
            microseconds,
            occupancy,
            waves,
            bank_conflicts,
            load_sectors,
            store_sectors,
            busy,
            limit,
            location,
        } = found.map_err(Error::from)?;
        Ok(Estimate {
            gpu: gpu.name,
            microseconds,
            occupancy: occupancy.workgroups,
            occupancy_limit: occupancy.limit,
            waves,
            bank_conflicts,
            load_sectors,
            store_sectors,
            busy_microseconds: busy.into_iter().map(|(it, time)| (name(it, gpu), time)).collect(),
            limit: match limit {
                Limit::Resource(resource) => name(resource, gpu),
                Limit::Latency => "latency",
                Limit::Dram => "DRAM bandwidth",
                Limit::Launch => "the gap between launches",
            },
            limit_at: location.to_string(),
        })
    }
}

fn name(resource: Resource, gpu: &Gpu) -> &'static str {
    match resource {
        Resource::Matrix => "matrix units",
        Resource::Vector if gpu.matrices_block_vectors => "matrix and vector units",
        Resource::Vector => "integer and conversion units",
        Resource::Half => "f16 units",
        Resource::Special => "special function units",
        Resource::Issue => "instruction issue",
        Resource::Shared if gpu.separate_shared => "shared memory",
        Resource::Shared => "shared memory and L1",
        Resource::L1 => "L1",
        Resource::L2 => "L2 bandwidth",
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |microseconds: f64| terminal::time(microseconds / 1e6);
        let percent =
            |share: Option<f64>| share.map_or("none".into(), |it| format!("{:.0}%", 100.0 * it));
        let mut busy: Vec<_> = self.busy_microseconds.iter().collect();
        busy.sort_by(|a, b| b.1.total_cmp(a.1));
        let busy = busy
            .iter()
            .take(3)
            .map(|(name, busy)| format!("{name} {:.0}%", 100.0 * **busy / self.microseconds));
        let rows = [
            ("time", time(self.microseconds)),
            (
                "occupancy",
                format!(
                    "{} workgroups on a unit, limited by {}",
                    self.occupancy, self.occupancy_limit
                ),
            ),
            ("waves", format!("{:.2}", self.waves)),
            (
                "bank conflicts",
                self.bank_conflicts
                    .map_or("none".into(), |it| format!("{it:.2} times the least cycles")),
            ),
            (
                "sector use",
                format!(
                    "loads {}, stores {}",
                    percent(self.load_sectors),
                    percent(self.store_sectors)
                ),
            ),
            ("busiest", busy.collect::<Vec<_>>().join(", ")),
        ];
        let rows =
            terminal::table(rows.into_iter().map(|(name, text)| [format!("    {name}"), text]));
        writeln!(f, "{rows}  limited by {}, most of all at {}", self.limit, self.limit_at)
    }
}
