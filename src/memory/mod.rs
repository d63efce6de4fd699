//! Checks that memory is available before a step allocates it, because a failed allocation aborts
//! the process. Stable Rust cannot turn that failure into an unwind: `set_alloc_error_hook` is
//! unstable, and a global allocator must not unwind. Steps count their bytes in [`sizes`].
//!
//! Two limits apply. Under an address-space limit an allocation fails, so a request, which is an
//! upper bound, must fit. Under a container's limit no allocation fails, and the process is killed
//! when its resident memory exceeds the limit. There a request is rejected only if it exceeds the
//! available memory by more than [`MAX_OVERESTIMATE`] times.
//!
//! Invariant: while a [`Reservation`] exists, every other request must fit in addition to it.

#[cfg(target_os = "linux")]
pub mod container;
/// Only Linux has control groups.
#[cfg(not(target_os = "linux"))]
pub mod container {
    pub fn get_limit() -> Option<usize> {
        None
    }

    pub fn get_available_bytes() -> Option<usize> {
        None
    }

    pub fn get_system_available_bytes() -> Option<usize> {
        None
    }
}
mod sizes;

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use sizes::{size_of_array, size_of_entries, size_of_vectors};

use crate::error::{Error, Result};

/// A margin for the small allocations that no estimate includes.
const MARGIN_BYTES: usize = 4 << 20;

/// A request may overestimate the memory that its step touches by up to this factor.
const MAX_OVERESTIMATE: usize = 6;
/// Smaller requests are only checked against a limit on the address space, since checks take system
/// calls.
const MIN_CHECKED_BYTES: usize = 16 << 20;
/// Other reservations are probed in blocks of this size. Linux rejects a single allocation that is
/// larger than the machine's memory, and the reservations of many threads can add up to that.
const PROBE_BLOCK_BYTES: usize = 1 << 30;

/// The total of all live reservations.
static RESERVED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Memory that a running step may still allocate. It is released on drop.
#[must_use]
pub struct Reservation(usize);

/// Checks that `bytes` can be allocated now. No page is touched, so this takes microseconds.
pub fn reserve_memory(bytes: usize) -> Result<Reservation> {
    let bytes = bytes.min(sizes::MAX_BYTES);
    let reserved_bytes = RESERVED_BYTES.fetch_add(bytes, Relaxed);
    let reservation = Reservation(bytes);
    let cannot_fail = bytes < MIN_CHECKED_BYTES && !is_address_space_limited();
    let is_available = cannot_fail
        || (has_address_space(bytes + MARGIN_BYTES, reserved_bytes) && fits_in_container(bytes));
    if is_available { Ok(reservation) } else { Err(Error::OutOfMemory(bytes + MARGIN_BYTES)) }
}

/// Whether a small allocation can fail: under a resource limit, or without overcommit.
fn is_address_space_limited() -> bool {
    cfg_select! {
        target_os = "linux" => {
            use rustix::process::{Resource, getrlimit};
            static OVERCOMMITS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
                std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode != b"2\n")
            });
            let is_set = |resource| getrlimit(resource).current.is_some();
            !*OVERCOMMITS || is_set(Resource::As) || is_set(Resource::Data)
        }
        _ => true,
    }
}

/// Whether `requested_bytes` and `reserved_bytes` can be allocated together. The blocks are freed
/// without being touched.
fn has_address_space(requested_bytes: usize, reserved_bytes: usize) -> bool {
    let block_sizes = (0..reserved_bytes)
        .step_by(PROBE_BLOCK_BYTES)
        .map(|start| PROBE_BLOCK_BYTES.min(reserved_bytes - start));
    // Even the list of the blocks may fail to allocate.
    let mut blocks: Vec<Vec<u8>> = Vec::new();
    let result = blocks.try_reserve_exact(1 + block_sizes.len()).and_then(|()| {
        std::iter::once(requested_bytes).chain(block_sizes).try_for_each(|bytes| {
            let mut block = Vec::new();
            block.try_reserve_exact(bytes).map(|()| blocks.push(block))
        })
    });
    black_box(blocks);
    result.is_ok()
}

/// Whether `bytes` of new address space can be mapped. Unlike [`reserve_memory`], this does not count the
/// free blocks of the heap, which cannot hold a thread's stack or arena.
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub fn can_map(bytes: usize) -> bool {
    cfg_select! {
        target_os = "linux" => {
            memmap2::MmapOptions::new().len(bytes).no_reserve_swap().map_anon().is_ok()
        }
        _ => has_address_space(0, bytes),
    }
}

/// The container's usage already includes other steps' memory, so their reservations are not added.
fn fits_in_container(bytes: usize) -> bool {
    bytes < MIN_CHECKED_BYTES
        || container::get_available_bytes()
            .is_none_or(|available_bytes| bytes / MAX_OVERESTIMATE <= available_bytes)
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn total_reservations_may_exceed_physical_memory() {
        use procfs::Current;

        let machine = procfs::Meminfo::current().unwrap();
        assert!(has_address_space(
            MARGIN_BYTES,
            2 * (machine.mem_total + machine.swap_total) as usize
        ));
    }
}
