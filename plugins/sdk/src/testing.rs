//! Sets what a policy reads about its revision in a unit test, where there is no host.
//!
//! A value holds for the rest of the test's thread. Until it is set, a read finds nothing.

use std::cell::RefCell;

use crate::bindings::autoscaler::ebb::plugin::revision::{Identity, Responses, Usage};

thread_local! {
    static IDENTITY: RefCell<Identity> =
        const { RefCell::new(Identity { name: String::new(), namespace: String::new(), service: None, labels: Vec::new() }) };
    static RESPONSES: RefCell<Box<dyn Fn(u32) -> Responses>> = RefCell::new(Box::new(|_| Responses::of(0, &[])));
    static USAGE: RefCell<Usage> =
        const { RefCell::new(Usage { pods: Vec::new(), cpu_request_cores: None, memory_request_bytes: None }) };
}

/// Sets the answer of `Observation::identity`.
pub fn set_identity(identity: Identity) {
    IDENTITY.set(identity);
}

/// Sets the answer of `Observation::responses`, as a function of the seconds that the policy asks for.
pub fn set_responses(responses: impl Fn(u32) -> Responses + 'static) {
    RESPONSES.set(Box::new(responses));
}

/// Sets the answer of `Observation::usage`.
pub fn set_usage(usage: Usage) {
    USAGE.set(usage);
}

pub(crate) fn read_identity() -> Identity {
    IDENTITY.with_borrow(Clone::clone)
}

pub(crate) fn read_responses(seconds: u32) -> Responses {
    RESPONSES.with_borrow(|responses| responses(seconds))
}

pub(crate) fn read_usage() -> Usage {
    USAGE.with_borrow(Clone::clone)
}
