//! BuildTemplates, which the operator writes in the adapter's configuration.

use ebb_build_kit::fault;
use ebb_sdk::{Fault, build::Request, lookup};
use serde::Deserialize;
use serde_json::Value;

use crate::spec::{Step, TemplateRef};

#[derive(Deserialize)]
pub struct Template {
    #[serde(default)]
    parameters: Vec<Parameter>,
    pub steps: Vec<Step>,
    #[serde(default)]
    pub volumes: Vec<Value>,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    default: Option<String>,
}

pub fn expand(request: &Request, wanted: &TemplateRef) -> Result<Template, Vec<Fault>> {
    let key = format!("template.{}", wanted.name);
    let Some((_, yaml)) = lookup(&request.configuration, &[&key]) else {
        let advice =
            format!("write its steps here, or an operator can add {key} to the configuration of the Plugin job");
        return Err(fault("template.name", format!("there is no template {:?}; {advice}", wanted.name)));
    };
    let broken = |cause: String| fault("template.name", format!("{key} of the Plugin job is invalid: {cause}"));
    let mut given: Value = serde_saphyr::from_str(yaml).map_err(|error| broken(error.without_snippet().to_string()))?;
    let read = |given: &Value| Template::deserialize(given).map_err(|error| broken(error.to_string()));

    let mut values = Vec::new();
    for Parameter { name, default } in read(&given)?.parameters {
        let argument = wanted.arguments.iter().find(|argument| argument.name == name);
        let value = argument.map(|argument| argument.value.clone()).or(default);
        values
            .push((format!("${{{name}}}"), value.ok_or_else(|| fault("template.arguments", format!("needs {name}")))?));
    }
    substitute(&mut given, &values);
    let mut template = read(&given)?;
    template.steps.iter_mut().for_each(|step| step.env.extend(wanted.env.iter().cloned()));
    Ok(template)
}

fn substitute(value: &mut Value, values: &[(String, String)]) {
    match value {
        Value::String(text) => values.iter().for_each(|(placeholder, value)| *text = text.replace(placeholder, value)),
        Value::Array(items) => items.iter_mut().for_each(|item| substitute(item, values)),
        Value::Object(fields) => fields.values_mut().for_each(|field| substitute(field, values)),
        _ => {}
    }
}
