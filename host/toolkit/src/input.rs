//! Reads a plugin's input, which is a record of the WIT in YAML or JSON with whatever is uninteresting left out.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, anyhow, bail, ensure};
use ebb_api::yaml::{self, MAX_OBJECT_BYTES};
use ebb_client::output;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The whole file, or one call of a recording, counted from 1.
pub fn read(path: &Path, call: Option<usize>) -> anyhow::Result<Value> {
    let mut file = BufReader::new(File::open(path)?);
    let mut bytes = Vec::new();
    if call.is_some() || path.extension().is_some_and(|extension| extension == "jsonl") {
        let call = call.unwrap_or_else(|| {
            output::print_stderr(format_args!("This is the first call; --call N chooses another."));
            1
        });
        for seen in 0..call {
            bytes.clear();
            let length = file.by_ref().take(MAX_OBJECT_BYTES as u64 + 1).read_until(b'\n', &mut bytes)?;
            ensure!(length > 0, "there is no call {call}, since it has only {seen}");
        }
    } else {
        file.take(MAX_OBJECT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    ensure!(bytes.len() <= MAX_OBJECT_BYTES, "it is over 3 MiB");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "it is not UTF-8");
    if text.trim().is_empty() {
        output::print_stderr(format_args!("{} is empty, so the whole input has its defaults.", path.display()));
    }
    serde_saphyr::from_str_with_options(&text, yaml::options(MAX_OBJECT_BYTES))
        .map_err(|error| anyhow!(yaml::describe(&error)))
}

/// `defaults` has every field. The first item of a list in it holds the defaults of each item that is given.
pub fn complete<T: DeserializeOwned>(defaults: Value, given: Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(overlay("", defaults, given)?).map_err(|error| anyhow!("{error}"))
}

/// Applies `--set`, where an empty value removes the key.
pub fn set(entries: &mut Vec<(String, String)>, changes: &[(String, String)]) {
    for (key, value) in changes {
        entries.retain(|(other, _)| other != key);
        entries.extend((!value.is_empty()).then(|| (key.clone(), value.clone())));
    }
    entries.sort();
}

fn overlay(field: &str, defaults: Value, given: Value) -> anyhow::Result<Value> {
    let plain = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    Ok(match (defaults, given) {
        (defaults, Value::Null) => defaults,
        (Value::Object(mut fields), Value::Object(given)) => {
            for (name, value) in given {
                let Some((known, default)) = fields.iter_mut().find(|(known, _)| plain(known) == plain(&name)) else {
                    let known = Vec::from_iter(fields.keys().map(|known| known.replace('_', "-")));
                    bail!("there is no field {name:?} here, only {}", known.join(", "));
                };
                *default = overlay(known, default.take(), value).with_context(|| format!("in {name}"))?;
            }
            fields.into()
        }
        // The WIT has lists of pairs where people write maps.
        (Value::Array(_), Value::Object(given)) => {
            let value = |value: Value| if field == "metrics" { value } else { text(value) };
            given.into_iter().map(|(name, given)| json!([name, value(given)])).collect()
        }
        (Value::Array(_), Value::String(state)) if field == "state" => state.into_bytes().into(),
        (Value::Array(_), Value::Array(given)) if matches!(field, "observed" | "written") => {
            given.into_iter().map(text).collect()
        }
        (Value::Array(defaults), Value::Array(given)) if !defaults.is_empty() => {
            given.into_iter().map(|item| overlay(field, defaults[0].clone(), item)).collect::<anyhow::Result<_>>()?
        }
        (Value::String(_), Value::String(case)) if matches!(field, "visibility" | "protocol" | "phase") => case
            .split('-')
            .flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)))
            .collect::<String>()
            .into(),
        (Value::String(_), given) => text(given),
        (_, given) => given,
    })
}

fn text(value: Value) -> Value {
    if value.is_string() { value } else { value.to_string().into() }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    #[test]
    fn people_write_less_than_the_wit_has() {
        let defaults =
            json!({"in_flight": 0, "labels": [], "object": "", "rules": [{"visibility": "External", "port": 80}]});
        let given =
            json!({"in-flight": 2, "labels": {"a": 1}, "object": {"b": 1}, "rules": [{"visibility": "cluster-local"}]});
        let expected = json!({
            "in_flight": 2, "labels": [["a", "1"]], "object": "{\"b\":1}", "rules": [{"visibility": "ClusterLocal", "port": 80}],
        });
        assert_eq!(complete::<Value>(defaults.clone(), given).unwrap(), expected);
        let error = complete::<Value>(defaults, json!({"rules": [{"prot": 1}]})).unwrap_err();
        assert!(format!("{error:#}").starts_with("in rules: there is no field \"prot\" here, only "), "{error:#}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_input_keeps_the_records_fields_or_names_its_fault(
            name in "in-flight|inFlight|state|rules|é",
            inner in "visibility|Port|é",
            leaf in select(vec![json!(null), json!(u64::MAX), json!("é--ß"), json!([[]]), json!({"a": {}})]),
            is_nested in any::<bool>(),
        ) {
            let defaults = json!({"in_flight": 0, "state": [], "rules": [{"visibility": "External", "port": 80}]});
            let value = if is_nested { json!([{inner: leaf}]) } else { leaf };
            match complete::<Value>(defaults.clone(), json!({name: value})) {
                Ok(input) => {
                    prop_assert!(input.as_object().unwrap().keys().eq(defaults.as_object().unwrap().keys()));
                }
                Err(error) => prop_assert!(error.root_cause().to_string().starts_with("there is no field \"é\"")),
            }
        }
    }
}
