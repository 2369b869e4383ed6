//! Gives back the heap that compiling took, which is as much as all else that an idle ebb has allocated.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc keeps freed memory until it is asked")]
pub fn shed() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn shed() {}
