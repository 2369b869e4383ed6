//! `ebb up`: the whole platform in one process. An embedded API server and a node take the place of Kubernetes, and the
//! controller and the proxy run as they do on a cluster.

mod apiserver;
mod data_dir;
mod host_dir;
mod logs;
mod node;
mod platform;

pub use apiserver::ApiServer;
pub use data_dir::KUBECONFIG;
pub use node::{run_cleanup, run_relay};
pub use platform::{Options, run};
