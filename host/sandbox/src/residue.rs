//! Gives back the memory that loading a component took, which is more than all else that an idle ebb holds.

/// Returns the freed heap to the system, and unmaps this program's code, of which the compiler is a large part. The
/// code stays in the kernel's page cache, and what is still in use is mapped again as it runs.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "both calls are libc's own")]
pub fn shed() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };

    let own = (shed as fn()) as usize;
    let code = std::fs::read_to_string("/proc/self/maps").ok().and_then(|maps| {
        maps.lines().find_map(|line| {
            let (start, end) = line.split_once(" r-xp ").filter(|(_, rest)| rest.contains('/'))?.0.split_once('-')?;
            let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            range.contains(&own).then_some(range)
        })
    });
    if let Some(code) = code {
        // SAFETY: the range maps a file and is never written, so each page comes back as it was.
        unsafe { libc::madvise(code.start as *mut libc::c_void, code.len(), libc::MADV_DONTNEED) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn shed() {}
