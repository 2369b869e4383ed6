//! Measures what pods use of processor and memory.

mod exposition;
mod kubelets;
mod kubernetes;
mod meter;
mod metrics_api;
#[cfg(test)]
mod tests;

pub(crate) use self::kubernetes::KubernetesMeter;
pub use self::meter::{ContainerUsage, Cpu, Measurement, Report, UsageMeter};
