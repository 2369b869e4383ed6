//! Tests that change ebb itself or take all its time, and so run alone.
//!
//! They share this module because tests start in the order of their names: together, they wait only once for the
//! others to finish.

mod certificates;
mod configuration;
mod doctor;
mod features;
mod gateways;
mod malformed;
mod migration;
mod monitoring;
mod operator;
mod proxies;
mod reinstall;
mod restarts;
