//! Knative's pod autoscaler as an ebb policy. `docs/autoscaling.md` describes it for users.

use ebb_kpa_algorithm::Kpa;

ebb_sdk::autoscaler::export!(Kpa);
