fn main() -> Result<(), Box<dyn std::error::Error>> {
    ebb_bundle::components(&["ebb-canary", "ebb-replace"], &["plugins/rollout", "plugins/sdk", "wit"])
}
