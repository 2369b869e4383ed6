//! Reads from `/proc` where the app's processes listen.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    net::SocketAddr,
    path::PathBuf,
};

use procfs_core::{
    ExplicitSystemInfo, FromRead, FromReadSI,
    net::{TcpNetEntries, TcpState, UnixNetEntries, UnixState},
    process::FDTarget,
};

use super::processes::Member;

#[derive(Clone)]
pub enum Listener {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub fn is_any_listening(members: &[Member]) -> bool {
    let inodes = Vec::from_iter(members.iter().filter_map(sockets).flatten());
    !inodes.is_empty() && listeners().keys().any(|inode| inodes.contains(inode))
}

/// By inode. A kernel without IPv6 has no table for it.
pub fn listeners() -> HashMap<u64, Listener> {
    // Only the byte order bears on these tables.
    let is_little_endian = cfg!(target_endian = "little");
    let system = ExplicitSystemInfo { is_little_endian, boot_time_secs: 0, ticks_per_second: 0, page_size: 0 };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| TcpNetEntries::from_file(path, &system));
    let tcp = tables.into_iter().flatten().flat_map(|table| table.0).filter(|entry| entry.state == TcpState::Listen);
    let unix = UnixNetEntries::from_file("/proc/net/unix").into_iter().flat_map(|table| table.0);
    let unix = unix.filter(|entry| entry.state == UnixState::UNCONNECTED);
    let unix = unix.filter_map(|entry| Some((entry.inode, Listener::Unix(entry.path?))));
    tcp.map(|entry| (entry.inode, Listener::Tcp(entry.local_address))).chain(unix).collect()
}

/// Their inodes, or `None` if they may not be read.
pub fn sockets(member: &Member) -> Option<HashSet<u64>> {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", member.pid.as_raw_pid())).ok()?;
    let inode = |link: PathBuf| match link.to_str()?.parse() {
        Ok(FDTarget::Socket(inode)) => Some(inode),
        _ => None,
    };
    let links: io::Result<Vec<_>> = descriptors.map(|descriptor| fs::read_link(descriptor?.path())).collect();
    Some(links.ok()?.into_iter().filter_map(inode).collect())
}
