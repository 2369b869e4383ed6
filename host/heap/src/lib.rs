//! Decides when freed memory goes back to the system.

mod thread_cache;

pub use thread_cache::{Allocator, empty_thread_cache, with_thread_cache};

/// Keeps up to 1 MiB of freed memory at the top of each heap. hyper allocates 250 KiB for a moment to parse each head,
/// and by default glibc would return that and ask for it again, which costs more than the rest of a request.
pub fn raise_trim_threshold() {
    // Freeing a mapped block raises the threshold for trimming to twice its size; see mallopt(3).
    drop(std::hint::black_box(Vec::<u8>::with_capacity(512 << 10)));
}

/// Returns as much free memory to the system as possible. This walks the whole heap, so call it only after a peak.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc keeps freed memory until it is asked")]
pub fn trim() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}
