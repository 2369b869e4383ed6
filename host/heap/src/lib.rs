//! Gives freed memory back to the system. That walks the whole heap, so it is for after a peak.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc keeps freed memory until it is asked")]
pub fn shed() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn shed() {}
