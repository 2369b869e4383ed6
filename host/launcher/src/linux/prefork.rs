//! Wakes the workers of a server like Gunicorn before their parent, which kills a worker that has long been silent.
//!
//! A pause does not count towards the timeout of a worker's `select`, so continuing the worker is not enough. It reports
//! to its parent when a connection comes. So each worker gets one, which is closed with no request, as by a TCP probe.

use std::{collections::HashMap, io, net::TcpStream, os::fd::OwnedFd, time::Duration};

use procfs_core::process::ProcState;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};

use super::{
    processes::{self, Member},
    sockets::{Listener, listeners, sockets},
};

/// Only a full backlog makes a connection to this pod take time.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(5);
const WORKER_TIMEOUT: Duration = Duration::from_millis(200);

/// A process whose children share its listening socket.
pub struct Prefork {
    pub parent: Member,
    workers: Vec<Member>,
    listener: Listener,
}

impl Prefork {
    pub fn find(members: &[Member]) -> Vec<Self> {
        let listeners = if members.len() > 1 { listeners() } else { HashMap::new() };
        let server = |parent: &Member| {
            let children = Vec::from_iter(members.iter().filter(|child| child.parent == parent.pid.as_raw_pid()));
            sockets(parent)?.iter().find_map(|inode| {
                let listener = listeners.get(inode)?.clone();
                // The sockets of a child that has changed its user cannot be read.
                let workers = children.iter().filter(|child| sockets(child).is_none_or(|own| own.contains(inode)));
                let workers = Vec::from_iter(workers.map(|child| **child));
                (!workers.is_empty()).then_some(Self { parent: *parent, workers, listener })
            })
        };
        members.iter().filter_map(server).collect()
    }

    /// The connections must stay open until the workers have run, or the first worker would take them all.
    pub fn connect_for_each_worker(&self) -> Vec<OwnedFd> {
        self.workers.iter().map_while(|_| self.connect().ok()).collect()
    }

    pub fn wait_for_workers(&self) {
        processes::wait_while(&self.workers, &[ProcState::Running, ProcState::Waiting], WORKER_TIMEOUT);
    }

    fn connect(&self) -> io::Result<OwnedFd> {
        match &self.listener {
            // Linux takes the unspecified address for loopback.
            Listener::Tcp(address) => Ok(TcpStream::connect_timeout(address, CONNECT_TIMEOUT)?.into()),
            Listener::Unix(path) => {
                let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
                let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
                connect(&socket, &SocketAddrUnix::new(path)?)?;
                Ok(socket)
            }
        }
    }
}
