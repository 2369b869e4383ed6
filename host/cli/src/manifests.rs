//! `ebb manifests`.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use ebb_api::{SYSTEM_NAMESPACE, image};
use ebb_client::{manifests, output};
use ebb_operator::{CLASSES, Downloads, Install, KnativeServingSpec, Serving};
use serde_json::Value;

const ENVOY: &str = "envoyproxy/envoy:v1.40.2";

#[derive(clap::Args)]
pub struct Images {
    /// ebb's image. Every node and namespace must be able to pull it.
    #[arg(long, value_name = "REF", value_parser = image)]
    image: String,
    /// The image of the class kourier's Envoy.
    #[arg(long, value_name = "REF", value_parser = image, default_value = ENVOY)]
    envoy_image: String,
}

impl From<Images> for Install {
    fn from(Images { image, envoy_image }: Images) -> Self {
        Self { image, envoy_image }
    }
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    images: Images,
    /// Make this the default ingress class, and add what it needs.
    #[arg(long, value_name = "CLASS", value_parser = CLASSES)]
    ingress: Option<String>,
    /// Print the install as the KnativeServing in this file configures it; - is standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Leave out the operator, which serves KnativeServing and KnativeEventing.
    #[arg(long)]
    no_operator: bool,
    /// Print only the operator and what it cannot write: definitions, roles and webhooks. This upgrades a cluster
    /// that has a KnativeServing.
    #[arg(long, conflicts_with_all = ["no_operator", "file", "ingress"])]
    only_operator: bool,
    /// Make the operator a cluster administrator, which KnativeEventing needs.
    #[arg(long, conflicts_with = "no_operator")]
    operator_admin: bool,
}

fn image(text: &str) -> Result<String, image::Malformed> {
    image::parse(text).map(|_| text.into())
}

pub async fn render(options: Options) -> anyhow::Result<String> {
    let (install, spec) = (Install::from(options.images), options.file.map(read).transpose()?.unwrap_or_default());
    let serving = Serving::new(&install, &spec).map_err(anyhow::Error::msg)?;
    let downloaded = Downloads::default().objects(&serving.urls()).await.map_err(anyhow::Error::msg)?;
    let rendered = serving.render(downloaded, options.ingress.as_deref()).map_err(anyhow::Error::msg)?;
    rendered.notes.iter().for_each(|note| output::print_stderr(format_args!("warning: {}", output::one_line(note))));

    let mut objects = ebb_operator::definitions();
    objects.retain(|definition| {
        rendered.objects.iter().all(|own| own["metadata"]["name"] != definition["metadata"]["name"])
    });
    objects.extend(rendered.objects);
    objects.extend(install.objects().into_iter().filter(ebb_operator::belongs_to_operator));
    objects.extend(options.operator_admin.then(ebb_operator::admin_binding));
    objects.retain(|one| !(options.no_operator && ebb_operator::belongs_to_operator(one)));
    objects.retain(|one| !(options.only_operator && ebb_operator::is_managed(one)));
    yaml(&objects)
}

fn read(file: PathBuf) -> anyhow::Result<KnativeServingSpec> {
    let mut found = manifests::read(std::slice::from_ref(&file))?;
    found.retain(|manifest| manifest.kind.kind == "KnativeServing");
    let [resource] = &found[..] else { bail!("{} must hold one KnativeServing, not {}", file.display(), found.len()) };
    if resource.namespace.as_ref().is_some_and(|namespace| namespace != SYSTEM_NAMESPACE) {
        output::print_stderr(format_args!(
            "warning: metadata.namespace: has no effect: ebb runs in {SYSTEM_NAMESPACE}"
        ));
    }
    ebb_operator::read_spec(&resource.object).map_err(|cause| anyhow!(cause)).context(resource.origin.clone())
}

fn yaml(objects: &[Value]) -> anyhow::Result<String> {
    objects.iter().map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?))).collect()
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, env, fs, path::Path};

    use super::*;

    #[test]
    fn generated_files_are_current() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let install = Install { image: "ebb:dev".into(), envoy_image: ENVOY.into() };
        let mut wanted = BTreeMap::from([(root.join("deploy/ebb.yaml"), install.objects())]);
        for definition in ebb_operator::definitions() {
            wanted.insert(
                root.join(format!("crds/{}.yaml", definition["metadata"]["name"].as_str().unwrap())),
                vec![definition],
            );
        }
        for (path, objects) in &wanted {
            let text = format!("# Written by `make generate`.\n{}", yaml(objects).unwrap());
            if env::var_os("EBB_REGENERATE").is_some() {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, &text).unwrap();
            }
            assert!(
                fs::read_to_string(path).is_ok_and(|found| found == text),
                "{path:?} is stale; run `make generate`"
            );
        }
        for file in ["crds", "deploy"].iter().flat_map(|directory| fs::read_dir(root.join(directory)).unwrap()) {
            let path = file.unwrap().path();
            assert!(path.is_dir() || wanted.contains_key(&path), "nothing generates {path:?}; delete it");
        }
    }
}
