//! The install: the definitions from the types, then `install.yaml` with the image filled in.

use ebb_api::{SYSTEM_NAMESPACE, config::MAPS, crd};
use oci_spec::distribution::Reference;
use serde_json::{Value, json};

const INSTALL: &str = include_str!("install.yaml");

pub fn image(text: &str) -> Result<String, String> {
    text.parse::<Reference>()
        .map(|_| text.into())
        .map_err(|error| format!("{error}; write it like example.com/ebb:0.1.0"))
}

pub fn render(image: &str) -> anyhow::Result<String> {
    yaml(definitions().into_iter().chain(system(image)?))
}

fn definitions() -> Vec<Value> {
    crd::all().iter().map(|definition| json!(definition)).collect()
}

fn system(image: &str) -> anyhow::Result<Vec<Value>> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(INSTALL)?;
    for container in objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/template/spec/containers/0")) {
        container["image"] = image.into();
        let variables = container["env"].as_array_mut().into_iter().flatten();
        variables
            .filter(|variable| variable["name"] == "EBB_HELPER_IMAGE")
            .for_each(|variable| variable["value"] = image.into());
    }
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
            assert!(wanted.contains_key(&path), "nothing generates {path:?}; delete it");
        }
    }

    #[test]
    fn webhook_guards_every_config_map() {
        for name in MAPS {
            assert!(INSTALL.contains(&format!("'{name}'")), "{name}");
        }
    }
}
