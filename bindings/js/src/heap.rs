//! Grows the memory in steps of a quarter. V8 collects garbage at every growth, so with the allocator's own steps of
//! 64 KiB a large table would cost the square of its size.
#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "an allocator has no safe form")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    arch::wasm32::memory_size,
};

const PAGE_BYTES: usize = 64 << 10;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

/// If `allocate` grows the memory, a spare block is taken and given back, which leaves room for what follows.
fn with_room(allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let pages = memory_size::<0>();
    let block = allocate();
    if memory_size::<0>() != pages
        && let Ok(spare) = Layout::from_size_align(pages.div_ceil(4) * PAGE_BYTES, 1)
    {
        // SAFETY: the size is not zero, and the block is freed as it was allocated.
        unsafe {
            let room = std::hint::black_box(System.alloc(spare));
            if !room.is_null() {
                System.dealloc(room, spare);
            }
        }
    }
    block
}

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        with_room(|| unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        with_room(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
