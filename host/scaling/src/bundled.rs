//! The policies that come with ebb.

macro_rules! policy {
    ($name:literal) => {
        ($name, include_bytes!(concat!(env!("OUT_DIR"), "/ebb-", $name, ".wasm")))
    };
}

/// Each one's name and component.
pub static POLICIES: &[(&str, &[u8])] =
    &[policy!("kpa"), policy!("hpa"), policy!("schedule"), policy!("metric"), policy!("predictive")];

pub fn component(name: &str) -> Option<&'static [u8]> {
    POLICIES.iter().find(|(found, _)| *found == name).map(|(_, component)| *component)
}
