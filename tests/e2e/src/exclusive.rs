//! Tests that change ebb itself or take all its time, and so run alone.

mod certificates;
mod configuration;
mod doctor;
mod drain;
mod features;
mod gateways;
mod internal_tls;
mod malformed;
mod migration;
mod monitoring;
mod operator;
mod packages;
mod proxies;
mod reinstall;
mod restarts;
mod standby;
