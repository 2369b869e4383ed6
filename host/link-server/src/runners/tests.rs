//! The links to runners.
