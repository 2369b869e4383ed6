//! The kinds of `serving.knative.dev/v1`.

mod configuration;
mod revision;
mod route;
mod service;
mod spelling;

pub use configuration::*;
pub use revision::*;
pub use route::*;
pub use service::*;
