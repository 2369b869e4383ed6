//! Fitting an object to its kind: dropping unknown fields and checking types.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, json};

use crate::{
    catalog::{Form, Kind},
    failure::{Cause, Failure, Outcome},
};

/// What matters of a schema, in a fraction of its memory.
pub enum Shape {
    Any,
    Scalar(&'static str, fn(&Value) -> bool),
    List(Box<Shape>),
    Object { fields: Box<[(Box<str>, Shape)]>, required: Box<[String]>, others: Option<Box<Shape>> },
}

#[derive(Default)]
pub struct Misfits {
    /// The paths of the fields that were dropped.
    pub unknown: Vec<String>,
    pub wrong: Vec<Cause>,
}

impl From<Option<&JSONSchemaProps>> for Shape {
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
                let others = match &schema.additional_properties {
                    Some(JSONSchemaPropsOrBool::Schema(values)) => Some(Some(&**values).into()),
                    _ => (schema.x_kubernetes_preserve_unknown_fields == Some(true)).then_some(Self::Any),
                };
                Self::Object {
                    fields: fields.map(|(name, field)| (name.as_str().into(), Some(field).into())).collect(),
                    required: schema.required.clone().unwrap_or_default().into(),
                    others: others.map(Box::new),
                }
            }
            _ => Self::Any,
        }
    }
}

impl Shape {
    fn fit(&self, value: &mut Value, path: &str, misfits: &mut Misfits) {
        let expected = match (self, &mut *value) {
            (Self::Any, _) => return,
            (Self::Scalar(_, fits), value) if fits(value) => return,
            (Self::List(shape), Value::Array(items)) => {
                let items = items.iter_mut().enumerate();
                return items.for_each(|(index, item)| shape.fit(item, &format!("{path}[{index}]"), misfits));
            }
            (Self::Object { fields, required, others }, Value::Object(given)) => {
                given.retain(|name, value| {
                    let known = fields.iter().find(|(known, _)| **known == **name).map(|(_, shape)| shape);
                    let shape = known.or(others.as_deref());
                    match shape {
                        None => misfits.unknown.push(join(path, name)),
                        Some(_) if value.is_null() => {}
                        Some(shape) => shape.fit(value, &join(path, name), misfits),
                    }
                    shape.is_some() && !value.is_null()
                });
                let missing = required.iter().filter(|name| !given.contains_key(*name));
                return misfits.wrong.extend(missing.map(|name| (join(path, name), "Required value".into())));
            }
            (Self::Scalar(name, _), _) => name,
            (Self::List(_), _) => "array",
            (Self::Object { .. }, _) => "object",
        };
        let advice = if expected == "string" && (value.is_number() || value.is_boolean()) { "; quote it" } else { "" };
        misfits.wrong.push((path.into(), format!("must be of type {expected}{advice}")));
    }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

/// Afterwards `object` and its `metadata` are JSON objects.
pub fn fit(kind: &Kind, object: &mut Value) -> Outcome<Misfits> {
    let unreadable = |error: String| Failure::bad_request(format!("cannot read this as a {}: {error}", kind.name));
    let mut misfits = Misfits::default();
    let fields = object.as_object_mut().ok_or_else(|| unreadable("it is not an object".into()))?;
    for (field, ours) in [("apiVersion", kind.api_version()), ("kind", kind.name.clone())] {
        if let Some(theirs) = fields.remove(field).filter(|theirs| *theirs != *ours) {
            return Err(unreadable(format!("its {field} is {theirs}, not {ours:?}")));
        }
    }
    match &kind.form {
        // Only ebb writes these, and a cold start waits for it.
        _ if !kind.is_durable => drop(fields.entry("metadata").or_insert(json!({}))),
        Form::BuiltIn { reread, .. } => {
            let understood = reread(object).map_err(unreadable)?;
            find_dropped(object, &understood, "", &mut misfits.unknown);
            *object = understood;
        }
        Form::Custom(shape) => {
            let given = fields.remove("metadata").filter(|given| !given.is_null()).unwrap_or(json!({}));
            let metadata = serde_path_to_error::deserialize::<_, ObjectMeta>(&given);
            let metadata = json!(metadata.map_err(|error| unreadable(format!("metadata: {error}")))?);
            find_dropped(&given, &metadata, "metadata", &mut misfits.unknown);
            shape.fit(object, "", &mut misfits);
            object["metadata"] = metadata;
        }
    }
    object["apiVersion"] = kind.api_version().into();
    object["kind"] = kind.name.clone().into();
    Ok(misfits)
}

fn find_dropped(given: &Value, understood: &Value, path: &str, dropped: &mut Vec<String>) {
    match given {
        Value::Null => {}
        _ if understood.is_null() => dropped.push(path.into()),
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| find_dropped(value, &understood[name], &join(path, name), dropped));
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_dropped(item, &understood[index], &format!("{path}[{index}]"), dropped);
            }
        }
        _ => {}
    }
}
