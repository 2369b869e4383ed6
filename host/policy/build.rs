fn main() -> Result<(), Box<dyn std::error::Error>> {
    let policies = ["ebb-hpa", "ebb-kpa", "ebb-latency", "ebb-metric", "ebb-predictive", "ebb-schedule"];
    ebb_bundle::components(&policies, &["plugins/autoscaler", "plugins/sdk", "wit"])
}
