//! Serves one component on a port of its own.

use std::{
    io, net,
    sync::{Arc, Weak},
};

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{component::Component, config::GuestConfig, workload::Workload};

/// Serves until dropped, which also ends every request.
pub struct Server {
    workload: Arc<Workload>,
    _task: AbortOnDropHandle<io::Result<()>>,
}

impl Server {
    pub fn start(component: &Component, listener: TcpListener, config: GuestConfig) -> io::Result<Server> {
        // The listener moves to the runtime of the components.
        let listener = listener.into_std()?;
        let workload = Workload::new(component.clone(), config);
        workload.keep_loaded(true);
        let task = component.host.threads().spawn(accept(listener, workload.clone()));
        Ok(Self { workload, _task: AbortOnDropHandle::new(task) })
    }

    pub fn workload(&self) -> Weak<Workload> {
        Arc::downgrade(&self.workload)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.workload.end();
    }
}

async fn accept(listener: net::TcpListener, workload: Arc<Workload>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let ((stream, _), workload) = (ebb_net::accept(&listener).await, workload.clone());
        tokio::spawn(async move { workload.serve(0, stream).await });
    }
}
