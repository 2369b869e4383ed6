fn main() -> Result<(), Box<dyn std::error::Error>> {
    ebb_bundle::components(&["ebb-hello"], &["examples/hello"])
}
