//! Gives code that is known to be intact to wasmtime.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
};

use wasmtime::{Engine, component::Component};

#[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
pub fn map(engine: &Engine, file: &File) -> wasmtime::Result<Component> {
    // wasmtime takes only a path. This one leads to the very file that was checked.
    let path = format!("{}/{}", if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" }, file.as_raw_fd());
    // SAFETY: the checksum shows that the file holds what the compiler gave for this key, and ebb replaces such files but
    // never changes them. Whoever can write to the directory is trusted as the binary is.
    unsafe { Component::deserialize_file(engine, path) }.or_else(|_| {
        // A file system that is mounted with noexec lets no mapped code run.
        let mut code = vec![0; file.metadata()?.len() as usize];
        file.read_exact_at(&mut code, 0)?;
        // SAFETY: the same.
        unsafe { Component::deserialize(engine, code) }
    })
}

/// Moves a file's cached pages to the kernel's inactive list. They still make a wake fast, but are the first to be
/// reclaimed, and the kubelet does not count them as in use.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the kernel takes this advice only for mapped pages")]
pub fn deactivate(file: &File) -> io::Result<()> {
    use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
    let (bytes, flags) = (file.metadata()?.len() as usize, MapFlags::SHARED | MapFlags::POPULATE);
    // SAFETY: the mapping is new, and nothing reads it.
    unsafe {
        let start = mmap(std::ptr::null_mut(), bytes, ProtFlags::READ, flags, file, 0)?;
        let advised = madvise(start, bytes, Advice::LinuxCold);
        Ok(munmap(start, bytes).and(advised)?)
    }
}

#[cfg(not(target_os = "linux"))]
pub fn deactivate(_: &File) -> io::Result<()> {
    Ok(())
}

/// Code that has no file on disk. As a file in memory, it is mapped like the others and never copied.
#[cfg(target_os = "linux")]
pub struct InMemory(File);

#[cfg(target_os = "linux")]
impl InMemory {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create("compiled-code", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.write_all_at(code, 0).map(|()| Self(file))
    }

    pub fn load(&self, engine: &Engine) -> wasmtime::Result<Component> {
        map(engine, &self.0)
    }
}

#[cfg(not(target_os = "linux"))]
pub struct InMemory(Vec<u8>);

#[cfg(not(target_os = "linux"))]
impl InMemory {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        Ok(Self(code.into()))
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
    pub fn load(&self, engine: &Engine) -> wasmtime::Result<Component> {
        // SAFETY: the bytes came from the compiler, and have not left this process.
        unsafe { Component::deserialize(engine, &self.0) }
    }
}
