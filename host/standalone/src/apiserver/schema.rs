//! The structural schema of a custom resource.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use serde_json::Value;

/// A field's path, and what is wrong with the field.
pub type FieldError = (String, String);

/// The parts of an OpenAPI schema that pruning needs. The whole schema takes many times the memory.
pub enum StructuralSchema {
    Any,
    Scalar(&'static str, fn(&Value) -> bool),
    List(Box<StructuralSchema>),
    Object {
        fields: Box<[(Box<str>, StructuralSchema)]>,
        required: Box<[String]>,
        additional: Option<Box<StructuralSchema>>,
    },
}

#[derive(Default)]
pub struct Violations {
    /// The paths of the fields that were dropped.
    pub unknown: Vec<String>,
    pub invalid: Vec<FieldError>,
}

impl From<Option<&JSONSchemaProps>> for StructuralSchema {
    fn from(schema: Option<&JSONSchemaProps>) -> Self {
        let Some(schema) = schema else { return Self::Any };
        if schema.x_kubernetes_int_or_string == Some(true) {
            return Self::Scalar("integer or string", |value| value.is_i64() || value.is_string());
        }
        match (schema.type_.as_deref(), &schema.items) {
            (Some("string"), _) => Self::Scalar("string", Value::is_string),
            (Some("integer"), _) => Self::Scalar("integer", Value::is_i64),
            (Some("number"), _) => Self::Scalar("number", Value::is_number),
            (Some("boolean"), _) => Self::Scalar("boolean", Value::is_boolean),
            (_, Some(JSONSchemaPropsOrArray::Schema(items))) => Self::List(Box::new(Some(&**items).into())),
            (Some("object"), _) => {
                let fields = schema.properties.iter().flatten();
                let additional = match &schema.additional_properties {
                    Some(JSONSchemaPropsOrBool::Schema(values)) => Some(Some(&**values).into()),
                    _ => (schema.x_kubernetes_preserve_unknown_fields == Some(true)).then_some(Self::Any),
                };
                Self::Object {
                    fields: fields.map(|(name, field)| (name.as_str().into(), Some(field).into())).collect(),
                    required: schema.required.clone().unwrap_or_default().into(),
                    additional: additional.map(Box::new),
                }
            }
            _ => Self::Any,
        }
    }
}

impl StructuralSchema {
    /// Drops unknown and null fields, and records every violation.
    pub fn prune(&self, value: &mut Value, path: &str, violations: &mut Violations) {
        let expected = match (self, &mut *value) {
            (Self::Any, _) => return,
            (Self::Scalar(_, has_type), value) if has_type(value) => return,
            (Self::List(schema), Value::Array(items)) => {
                let items = items.iter_mut().enumerate();
                return items.for_each(|(index, item)| schema.prune(item, &format!("{path}[{index}]"), violations));
            }
            (Self::Object { fields, required, additional }, Value::Object(given)) => {
                given.retain(|name, value| {
                    let known = fields.iter().find(|(known, _)| **known == **name).map(|(_, schema)| schema);
                    let schema = known.or(additional.as_deref());
                    match schema {
                        None => violations.unknown.push(join_path(path, name)),
                        Some(_) if value.is_null() => {}
                        Some(schema) => schema.prune(value, &join_path(path, name), violations),
                    }
                    schema.is_some() && !value.is_null()
                });
                let missing = required.iter().filter(|name| !given.contains_key(*name));
                return violations.invalid.extend(missing.map(|name| (join_path(path, name), "Required value".into())));
            }
            (Self::Scalar(name, _), _) => name,
            (Self::List(_), _) => "array",
            (Self::Object { .. }, _) => "object",
        };
        let hint = if expected == "string" && (value.is_number() || value.is_boolean()) { "; quote it" } else { "" };
        violations.invalid.push((path.into(), format!("must be of type {expected}{hint}")));
    }
}

pub fn join_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}
