//! An allocator that lets chosen threads reuse the blocks that they have just freed.
//!
//! hyper allocates the same few blocks for each message, several of them large. glibc's own cache holds only seven
//! blocks of a size and none over 1 KiB, and each large block makes it merge the small ones that are free.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    ptr::null_mut,
};

const MAX_CACHED_BYTES: usize = 1 << 20;
const BIN_BITS: u32 = 8;

// It has no destructor, so using it allocates nothing and works while the thread ends.
thread_local!(static CACHE: Cache = const {
    Cache { room: Cell::new(0), bins: [const { Bin::empty() }; 1 << BIN_BITS] }
});

struct Cache {
    /// How many more bytes it may hold.
    room: Cell<usize>,
    bins: [Bin; 1 << BIN_BITS],
}

/// A list of free blocks, which [`System`] has allocated with exactly `layout`. Each begins with the address of the next.
struct Bin {
    first: Cell<*mut u8>,
    layout: Cell<Layout>,
}

impl Bin {
    const fn empty() -> Self {
        Self { first: Cell::new(null_mut()), layout: Cell::new(Layout::new::<()>()) }
    }

    #[inline]
    fn pop(&self) -> Option<*mut u8> {
        let block = Some(self.first.get()).filter(|block| !block.is_null())?;
        // SAFETY: the block belongs to the list, and `Cache::keep` wrote an address there.
        self.first.set(unsafe { block.cast::<*mut u8>().read_unaligned() });
        Some(block)
    }
}

impl Cache {
    #[inline]
    fn bin(&self, layout: Layout) -> &Bin {
        // Fibonacci hashing.
        &self.bins[((layout.size() as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - BIN_BITS)) as usize]
    }

    #[inline]
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let block = Some(self.bin(layout)).filter(|bin| bin.layout.get() == layout)?.pop()?;
        self.room.set(self.room.get() + layout.size());
        Some(block)
    }

    /// Returns whether the cache has taken the block.
    ///
    /// # Safety
    /// [`System`] has allocated the block with `layout`, and nothing uses it any more.
    #[inline]
    unsafe fn keep(&self, block: *mut u8, layout: Layout) -> bool {
        if !(size_of::<*mut u8>()..=self.room.get()).contains(&layout.size()) {
            return false;
        }
        let bin = self.bin(layout);
        if !bin.first.get().is_null() && bin.layout.get() != layout {
            return false;
        }
        // SAFETY: the block is unused, and large enough for an address.
        unsafe { block.cast::<*mut u8>().write_unaligned(bin.first.replace(block)) };
        bin.layout.set(layout);
        self.room.set(self.room.get() - layout.size());
        true
    }

    fn reset(&self, room: usize) {
        for bin in &self.bins {
            while let Some(block) = bin.pop() {
                // SAFETY: the block has left the list, whose blocks all have this layout.
                unsafe { System.dealloc(block, bin.layout.get()) };
            }
        }
        self.room.set(room);
    }
}

/// The system's allocator, with a cache on each thread that runs [`with_thread_cache`].
pub struct Allocator;

// SAFETY: every block comes from `System`. A cached block is given out once, and only for the layout that it has.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        CACHE.with(|cache| cache.take(layout)).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block that has this layout.
        unsafe {
            if !CACHE.with(|cache| cache.keep(block, layout)) {
                System.dealloc(block, layout);
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        unsafe { System.realloc(block, layout, size) }
    }
}

/// While `work` runs, this thread keeps up to 1 MiB of the blocks that it frees.
pub fn with_thread_cache(work: impl FnOnce()) {
    CACHE.with(|cache| cache.reset(MAX_CACHED_BYTES));
    work();
    CACHE.with(|cache| cache.reset(0));
}

/// Frees the blocks in this thread's cache, so that sizes which are no longer asked for do not fill it.
pub fn empty_thread_cache() {
    CACHE.with(|cache| {
        let room = cache.room.get();
        let is_on = room > 0 || cache.bins.iter().any(|bin| !bin.first.get().is_null());
        cache.reset(if is_on { MAX_CACHED_BYTES } else { 0 });
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room() -> usize {
        CACHE.with(|cache| cache.room.get())
    }

    #[test]
    fn block_is_reused_only_for_its_own_layout_and_the_cache_is_bounded() {
        let layouts = (1..3000).flat_map(|size| [1, 64].map(|align| Layout::from_size_align(size, align).unwrap()));
        // SAFETY: each block is used within its layout, and freed once.
        with_thread_cache(|| unsafe {
            let layout = Layout::new::<[u8; 100]>();
            let first = Allocator.alloc(layout);
            Allocator.dealloc(first, layout);
            assert_eq!(room(), MAX_CACHED_BYTES - 100);
            assert_eq!((Allocator.alloc(layout), room()), (first, MAX_CACHED_BYTES));
            Allocator.dealloc(first, layout);

            for _ in 0..3 {
                let blocks = Vec::from_iter(layouts.clone().map(|layout| (Allocator.alloc(layout), layout)));
                for (index, &(block, layout)) in blocks.iter().enumerate() {
                    assert_eq!(block.addr() % layout.align(), 0);
                    block.write_bytes(index as u8, layout.size());
                }
                for (index, &(block, layout)) in blocks.iter().enumerate() {
                    assert!(std::slice::from_raw_parts(block, layout.size()).iter().all(|byte| *byte == index as u8));
                    Allocator.dealloc(block, layout);
                }
            }
            empty_thread_cache();

            let layout = Layout::new::<[u8; MAX_CACHED_BYTES / 2]>();
            [(); 3].map(|()| Allocator.alloc(layout)).into_iter().for_each(|block| Allocator.dealloc(block, layout));
            assert_eq!(room(), 0);
            empty_thread_cache();
            assert_eq!(room(), MAX_CACHED_BYTES);
        });
        empty_thread_cache();
        assert_eq!(room(), 0);
    }
}
