//! What the tests are written with. Everything here panics on failure, with what it last saw, unless named `try_*`.

mod app;
mod echo;
pub mod environment;
mod http_client;
mod kubectl;
mod namespace;
mod object;
mod process;
mod prometheus;
mod redis;
mod scraper;
pub mod system;
mod test;
mod tls;
mod wait;

pub use app::App;
pub use http_client::{HttpClient, block_on, socket_address};
pub use kubectl::{CommandLine, ebb, engine, kubectl, program};
pub use namespace::Namespace;
pub use object::{Object, condition, items, text};
pub use process::signal;
pub use prometheus::Prometheus;
pub use redis::Redis;
pub use scraper::Scraper;
pub use test::Test;
pub use tls::Certificate;
pub use wait::eventually;
