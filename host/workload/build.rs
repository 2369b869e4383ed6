fn main() -> Result<(), Box<dyn std::error::Error>> {
    ebb_bundle::component("ebb-hello", &["examples/hello"])
}
