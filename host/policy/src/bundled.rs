//! The policies that come with ebb.

use ebb_sandbox::{Bundled, bundled};

pub static POLICIES: &[Bundled] = &[
    bundled!("hpa"),
    bundled!("kpa"),
    bundled!("latency"),
    bundled!("metric"),
    bundled!("predictive"),
    bundled!("schedule"),
];

pub fn component(name: &str) -> Option<&'static [u8]> {
    POLICIES.iter().find(|policy| policy.name == name).map(|policy| policy.component)
}
