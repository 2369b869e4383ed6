//! How a policy is called and its answer bounded. There is no clock and no I/O here, so the simulator runs the same code
//! as the controller.

pub mod bundled;
mod constraints;
mod recommendation;
mod recording;
mod session;
mod settings;
mod text;

pub use constraints::Constraints;
pub use recommendation::{Recommendation, TICK};
pub use recording::{Call, Recording};
pub use session::{Readings, Session, WAKE_BURST};
pub use settings::{check_configuration, settings};
pub use text::describe_faults;
