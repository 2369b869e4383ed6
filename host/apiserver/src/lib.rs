//! The embedded Kubernetes API of ebb up.
