//! The commands for those without kubectl.
