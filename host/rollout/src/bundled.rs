//! The strategies that come with ebb.

use ebb_sandbox::{Bundled, bundled};

pub static STRATEGIES: &[Bundled] = &[bundled!("canary"), bundled!("replace")];

pub fn component(name: &str) -> Option<&'static [u8]> {
    STRATEGIES.iter().find(|strategy| strategy.name == name).map(|strategy| strategy.component)
}
