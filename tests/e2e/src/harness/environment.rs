//! What `tests/e2e/run` tells the tests about the cluster.

/// A variable that the run script exports.
pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run these tests with `make test-cluster`"))
}

/// `HOST:PORT` of the public listener.
pub fn gateway() -> String {
    variable("CLUSTER_GATEWAY")
}

/// The test app's image, by tag.
pub fn app_image() -> String {
    format!("{}/ebb-test-app:latest", variable("CLUSTER_REGISTRY"))
}

/// The test app's image, by digest.
pub fn pinned_app_image() -> String {
    variable("EBB_TEST_APP")
}
