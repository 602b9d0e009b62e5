//! Times consecutive intervals of one submission with the queue's timestamps.

use super::context::{Commands, Context};
use super::failed;
use crate::Result;
use ash::vk;
use std::sync::Arc;
use std::time::Duration;

pub(super) struct Timer {
    context: Arc<Context>,
    pool: vk::QueryPool,
    stamps: u32,
}

impl Timer {
    /// `None` if the queue has no timestamps.
    pub fn new(context: &Arc<Context>, intervals: usize) -> Result<Option<Self>> {
        if context.timestamp_bits == 0 {
            return Ok(None);
        }
        let stamps = intervals as u32 + 1;
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP);
        // SAFETY: the count is not zero, and `drop` destroys the pool.
        let pool = unsafe { context.device.create_query_pool(&info.query_count(stamps), None) };
        Ok(Some(Timer {
            context: context.clone(),
            pool: pool.map_err(failed("vkCreateQueryPool"))?,
            stamps,
        }))
    }

    pub fn start(&self, commands: &Commands) {
        // SAFETY: the buffer is being recorded, and the range is the whole pool.
        unsafe { commands.device.cmd_reset_query_pool(commands.buffer, self.pool, 0, self.stamps) };
        self.stamp(commands, 0);
    }

    pub fn end_interval(&self, commands: &Commands, number: usize) {
        self.stamp(commands, number as u32 + 1);
    }

    fn stamp(&self, commands: &Commands, query: u32) {
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        // SAFETY: the buffer is being recorded, and the query is in the pool and has been reset.
        unsafe { commands.device.cmd_write_timestamp(commands.buffer, stage, self.pool, query) }
    }

    /// The intervals, once the submission that ended them all is over.
    pub fn intervals(&self) -> Result<Vec<Duration>> {
        let mut ticks = vec![0u64; self.stamps as usize];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: there is one 64-bit place for each query, and each has been written.
        unsafe { self.context.device.get_query_pool_results(self.pool, 0, &mut ticks, flags) }
            .map_err(failed("vkGetQueryPoolResults"))?;
        let mask = u64::MAX >> (64 - self.context.timestamp_bits.min(64));
        let intervals = ticks.windows(2).map(|pair| {
            let ticks = pair[1].wrapping_sub(pair[0]) & mask;
            Duration::from_nanos((ticks as f64 * self.context.tick_nanoseconds) as u64)
        });
        Ok(intervals.collect())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the submission that used the pool is over.
        unsafe { self.context.device.destroy_query_pool(self.pool, None) }
    }
}
