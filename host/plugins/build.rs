fn main() -> Result<(), Box<dyn std::error::Error>> {
    ebb_bundle::components(
        &["ebb-contour", "ebb-gateway-api", "ebb-istio", "ebb-kourier", "ebb-generic", "ebb-job", "ebb-tekton"],
        &["plugins/build", "plugins/ingress", "plugins/sdk", "wit"],
    )
}
