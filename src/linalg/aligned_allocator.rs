//! The global allocator of the Python module. It forwards to the system allocator, except for
//! blocks with the alignment of [`Lanes`].
//!
//! glibc 2.36 does not reuse a freed aligned block for the next one of the same size, so a fit of
//! many classes would use several times the memory. This allocator aligns such a block within a
//! larger, padded one.
//! Invariant: the word before an aligned block holds its offset in the padded block.
//!
//! [`Lanes`]: super::lanes::Lanes

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use super::lanes::Lanes;

const LANE_ALIGNMENT: usize = align_of::<Lanes>();

struct AlignedAllocator;

#[global_allocator]
static ALLOCATOR: AlignedAllocator = AlignedAllocator;

/// The layout of a padded block that can hold an aligned block of `layout`, or `None` if the system
/// allocator handles `layout` directly.
fn pad_layout(layout: Layout) -> Option<Layout> {
    let padded_layout =
        Layout::from_size_align(layout.size() + LANE_ALIGNMENT, align_of::<usize>());
    padded_layout.ok().filter(|_| layout.align() == LANE_ALIGNMENT)
}

// SAFETY: each block comes from the system allocator, or lies within one that does and that is
// freed with the layout it was allocated with.
unsafe impl GlobalAlloc for AlignedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the size is not 0. `offset` is a multiple of the word size between one word and
        // `LANE_ALIGNMENT`, so the offset word and the block both lie within the padded block.
        unsafe {
            let Some(padded_layout) = pad_layout(layout) else { return System.alloc(layout) };
            let start = System.alloc(padded_layout);
            if start.is_null() {
                return start;
            }
            let offset = LANE_ALIGNMENT - start.addr() % LANE_ALIGNMENT;
            start.add(offset).cast::<usize>().sub(1).write(offset);
            start.add(offset)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `alloc` with this layout, which wrote that word.
        unsafe {
            let Some(padded_layout) = pad_layout(layout) else {
                return System.dealloc(block, layout);
            };
            System.dealloc(block.sub(block.cast::<usize>().sub(1).read()), padded_layout);
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is that of `alloc`, and only bytes of the block are
        // written.
        unsafe {
            if layout.align() != LANE_ALIGNMENT {
                return System.alloc_zeroed(layout);
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller guarantees a valid block and size, and the two blocks do not overlap.
        unsafe {
            if layout.align() != LANE_ALIGNMENT {
                return System.realloc(block, layout, size);
            }
            let new_block = self.alloc(Layout::from_size_align_unchecked(size, LANE_ALIGNMENT));
            if !new_block.is_null() {
                new_block.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new_block
        }
    }
}
