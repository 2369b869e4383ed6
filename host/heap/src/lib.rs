//! Decides when freed memory goes back to the system.

mod thread_cache;

pub use thread_cache::{Allocator, empty_thread_cache, with_thread_cache};

/// Keeps up to 1 MiB of freed memory at the top of each heap. hyper allocates 250 KiB for a moment to parse each head,
/// and by default glibc would return that and ask for it again, which costs more than the rest of a request.
pub fn raise_trim_threshold() {
    // Freeing a mapped block raises the threshold for trimming to twice its size; see mallopt(3).
    drop(std::hint::black_box(Vec::<u8>::with_capacity(512 << 10)));
}

/// Makes large blocks go back to the system when they are freed. Otherwise, once a block of 30 MB has been freed, glibc
/// keeps up to twice that at the top of each thread's heap, where [`trim`] does not reach.
pub fn fix_thresholds() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "glibc has no other way to set them")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// The machine's memory, or the limit of the container that this process is in.
#[expect(unsafe_code, reason = "the standard library does not tell")]
pub fn machine_bytes() -> u64 {
    // SAFETY: it has no preconditions.
    let [pages, page_bytes] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].into_iter();
    let limits = limits.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.fold((pages as u64).saturating_mul(page_bytes as u64), u64::min)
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

/// Unmaps the program's code and constants, most of which only its start has used. The pages stay in the kernel's cache,
/// which then drops them before any that a process maps. Those that are used again come back by a minor fault.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the standard library has no madvise")]
pub fn unmap_program() {
    unsafe extern "C" {
        // The linker puts them at the program's first byte, and after its code.
        static __ehdr_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __ehdr_start, &raw const etext);
    // SAFETY: whole pages between these are read-only mappings of the program's file, so they come back unchanged.
    unsafe {
        let page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let length = (end.addr() - start.addr()) / page_bytes * page_bytes;
        libc::madvise(start.cast_mut().cast(), length, libc::MADV_DONTNEED);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn unmap_program() {}
