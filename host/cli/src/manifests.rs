//! The install: the definitions from the types, then `install.yaml` with the image filled in.

use ebb_api::{SYSTEM_NAMESPACE, config::MAPS, crd, ingress::CLASS_SUFFIX};
use oci_spec::distribution::Reference;
use serde_json::{Value, json};

const INSTALL: &str = include_str!("install.yaml");

#[derive(clap::Args)]
pub struct Options {
    /// ebb's image. Every node and namespace must be able to pull it.
    #[arg(long, value_name = "REF", value_parser = image)]
    image: String,
    /// Make this the default ingress class, and add what it needs.
    #[arg(long, value_name = "CLASS", value_parser = ["ebb", "contour", "gateway-api", "istio", "kourier"])]
    ingress: Option<String>,
    /// The image of the class kourier's Envoy.
    #[arg(long, value_name = "REF", value_parser = image, default_value = "envoyproxy/envoy:v1.40.2")]
    envoy_image: String,
}

fn image(text: &str) -> Result<String, String> {
    text.parse::<Reference>()
        .map(|_| text.into())
        .map_err(|error| format!("{error}; write it like example.com/ebb:0.1.0"))
}

pub fn render(options: &Options) -> anyhow::Result<String> {
    let mut objects = system(&options.image)?;
    if let Some(class) = &options.ingress {
        let network = objects.iter_mut().filter(|object| object["metadata"]["name"] == "config-network");
        network.for_each(|map| map["data"] = json!({"ingress-class": format!("{class}{CLASS_SUFFIX}")}));
        objects.extend(match class.as_str() {
            "istio" => read(include_str!("istio.yaml"), "")?,
            "kourier" => read(include_str!("kourier.yaml"), &options.envoy_image)?,
            _ => Vec::new(),
        });
    }
    yaml(definitions().into_iter().chain(objects))
}

fn definitions() -> Vec<Value> {
    crd::all().iter().map(|definition| json!(definition)).collect()
}

/// Gives each Deployment the image.
fn read(yaml: &str, image: &str) -> anyhow::Result<Vec<Value>> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    for container in objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/template/spec/containers/0")) {
        container["image"] = image.into();
        let variables = container["env"].as_array_mut().into_iter().flatten();
        variables
            .filter(|variable| variable["name"] == "EBB_HELPER_IMAGE")
            .for_each(|variable| variable["value"] = image.into());
    }
    Ok(objects)
}

fn system(image: &str) -> anyhow::Result<Vec<Value>> {
    let mut objects = read(INSTALL, image)?;
    // They are empty, so that applying again undoes no setting. They follow the namespace.
    let maps = MAPS.map(|name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": SYSTEM_NAMESPACE}}));
    objects.splice(1..1, maps);
    Ok(objects)
}

fn yaml(objects: impl IntoIterator<Item = Value>) -> anyhow::Result<String> {
    let mut text = String::new();
    for mut object in objects {
        object["metadata"]["labels"]["app.kubernetes.io/name"] = "ebb".into();
        text += "---\n";
        text += &serde_saphyr::to_string(&object)?;
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, env, fs, path::Path};

    use super::*;

    #[test]
    fn generated_files_are_current() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let mut wanted = BTreeMap::from([(root.join("deploy/ebb.yaml"), system("ebb:dev").unwrap())]);
        for definition in definitions() {
            wanted.insert(
                root.join(format!("crds/{}.yaml", definition["metadata"]["name"].as_str().unwrap())),
                vec![definition],
            );
        }
        for (path, objects) in &wanted {
            let text = format!("# Written by `make generate`.\n{}", yaml(objects.clone()).unwrap());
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

    #[test]
    fn webhook_guards_every_config_map() {
        for name in MAPS {
            assert!(INSTALL.contains(&format!("'{name}'")), "{name}");
        }
    }
}
