//! Runs Deployments on this machine.
