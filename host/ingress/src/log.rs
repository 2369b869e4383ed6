//! The targets of this crate's log lines. The manual shows the first in `EBB_LOG`, so they do not follow the module paths.

pub const INGRESS: &str = "ebb_controller::ingress";
pub const TRANSLATION: &str = "ebb_controller::ingress::translation";
