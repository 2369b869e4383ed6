fn main() -> Result<(), Box<dyn std::error::Error>> {
    ebb_bundle::components(&["ebb-kpa"], &["plugins/autoscaler", "plugins/sdk", "wit"])
}
