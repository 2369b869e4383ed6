//! Gives back the memory that starting and compiling took, which is more than all else that an idle ebb holds.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

/// Long enough for the start, or the deployment, that the component is part of.
const DELAY: Duration = Duration::from_secs(2);

/// Sheds once no further component has been loaded for a moment.
pub fn shed_soon() {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let own = LOADS.fetch_add(1, Relaxed) + 1;
    let _ = thread::Builder::new().name("sandbox-residue".into()).spawn(move || {
        thread::sleep(DELAY);
        if LOADS.load(Relaxed) == own {
            shed();
        }
    });
}

/// Returns the freed heap to the system, and unmaps the binary's unchanged pages. They stay in the kernel's page cache,
/// and those still in use are mapped again as they are touched.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "both calls are libc's own")]
fn shed() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };

    let (Ok(binary), Ok(maps)) = (std::env::current_exe(), std::fs::read_to_string("/proc/self/smaps")) else { return };
    let (binary, mut read_only) = (format!(" {}", binary.display()), None);
    for line in maps.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            [range, "r--p" | "r-xp", ..] if line.ends_with(&binary) => {
                let address = |text| usize::from_str_radix(text, 16).ok();
                read_only = range.split_once('-').and_then(|(start, end)| address(start).zip(address(end)));
            }
            ["Anonymous:", changed, _] => {
                if let Some((start, end)) = read_only.take().filter(|_| changed == "0") {
                    // SAFETY: the range maps a file, cannot be written and has no changed page, so each comes back.
                    unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED) };
                }
            }
            _ => {}
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn shed() {}
