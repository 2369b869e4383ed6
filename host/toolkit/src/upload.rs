//! What `ebb push` and `ebb plugin push` share: the flags, the login, the upload and the output.

use anyhow::Context;
use docker_credential::{DockerCredential, get_credential, get_podman_credential};
use ebb_client::output::{self, Format};
use ebb_registry::{Interfaces, Login, Registries};
use oci_spec::distribution::Reference;
use serde::Serialize;

#[derive(clap::Args)]
pub struct Destination {
    /// Where to store it, with a tag.
    #[arg(value_name = "REF", value_parser = ebb_api::image::parse)]
    image: Reference,
    /// How to print the result.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
pub struct Pushed {
    pub image: String,
    /// The artifact by its digest, which is what cosign signs.
    pub reference: String,
    /// The artifact's digest.
    pub manifest: String,
    /// The component's digest.
    pub digest: String,
}

impl Destination {
    /// `usage` tells a reader how to name the artifact in a manifest.
    pub async fn push(
        self,
        component: Vec<u8>,
        interfaces: &Interfaces,
        usage: impl FnOnce(&Pushed) -> String,
    ) -> anyhow::Result<()> {
        let Self { image, output: format } = self;
        let (digest, login) = (ebb_registry::digest(&component), login(&image));
        let manifest = Registries::unrestricted().push(&image, login.as_ref(), component, interfaces).await;
        let manifest = manifest.with_context(|| format!("cannot push to {image}"))?;
        let reference = image.clone_with_digest(manifest.clone()).to_string();
        let pushed = Pushed { image: image.to_string(), reference, manifest, digest };
        if format == Format::Json {
            return output::print_json(&pushed);
        }
        Ok(output::print(format_args!("Pushed {image}@{}. {}", pushed.manifest, usage(&pushed)))?)
    }
}

/// `None` is no error, since a registry may need no login.
fn login(image: &Reference) -> Option<Login> {
    // Docker stores the login for Docker Hub under a URL.
    let docker_hub = (image.registry() == "docker.io").then_some("https://index.docker.io/v1/");
    let servers = docker_hub.into_iter().chain([image.resolve_registry(), image.registry()]);
    let found =
        servers.into_iter().find_map(|server| get_credential(server).or_else(|_| get_podman_credential(server)).ok());
    Some(match found? {
        DockerCredential::UsernamePassword(username, password) => Login::new(username, password),
        DockerCredential::IdentityToken(token) => Login::from_identity_token(token),
    })
}
