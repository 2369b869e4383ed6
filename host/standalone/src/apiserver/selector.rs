//! Label and field selectors.

use std::collections::BTreeSet;

use ebb_api::{access::Labels, names};
use kube::core::Expression;

use crate::apiserver::{
    error::{ApiError, ApiResult},
    object::Object,
    request::Request,
};

/// Selects the objects of a list, a watch or a deletion.
pub struct ObjectSelector {
    namespace: Option<String>,
    labels: Vec<Expression>,
    fields: Vec<FieldSelector>,
}

struct FieldSelector {
    path: String,
    value: String,
    is_equal: bool,
}

impl ObjectSelector {
    pub fn of(request: &Request) -> ApiResult<Self> {
        let (labels, fields) = (&request.query.label_selector, &request.query.field_selector);
        let malformed = |what, text| ApiError::bad_request(format!("the {what} selector {text:?} is malformed"));
        let labels =
            terms(labels).map(parse_expression).collect::<Option<_>>().ok_or_else(|| malformed("label", labels))?;
        let mut fields: Vec<_> =
            terms(fields).map(parse_field).collect::<Option<_>>().ok_or_else(|| malformed("field", fields))?;
        let is_known = |field: &FieldSelector| {
            matches!(&*field.path, "metadata.name" | "metadata.namespace") || !request.kind().is_custom()
        };
        if let Some(field) = fields.iter().find(|field| !is_known(field)) {
            return Err(ApiError::bad_request(format!("field label not supported: {}", field.path)));
        }
        fields.extend(request.name.clone().map(|value| FieldSelector {
            path: "metadata.name".into(),
            value,
            is_equal: true,
        }));
        Ok(Self { namespace: request.namespace.clone(), labels, fields })
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace == object.namespace())
            && self.labels.iter().all(|expression| satisfy(&object.metadata.labels, expression))
            && self.fields.iter().all(|field| field.matches(object))
    }
}

impl FieldSelector {
    fn matches(&self, object: &Object) -> bool {
        let is_equal = match self.path.as_str() {
            "metadata.name" => object.name() == self.value,
            "metadata.namespace" => object.namespace() == self.value,
            path => {
                let object = object.value();
                path.split('.').fold(&object, |value, name| &value[name]).as_str().unwrap_or_default() == self.value
            }
        };
        is_equal == self.is_equal
    }
}

fn satisfy(labels: &Labels, expression: &Expression) -> bool {
    match expression {
        Expression::In(key, values) => labels.get(key).is_some_and(|value| values.contains(value)),
        Expression::NotIn(key, values) => labels.get(key).is_none_or(|value| !values.contains(value)),
        Expression::Equal(key, value) => labels.get(key) == Some(value),
        Expression::NotEqual(key, value) => labels.get(key) != Some(value),
        Expression::Exists(key) => labels.get(key).is_some(),
        Expression::DoesNotExist(key) => labels.get(key).is_none(),
    }
}

/// Splits at the commas outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let at_comma = move |character| {
        is_inside = character == '(' || (is_inside && character != ')');
        character == ',' && !is_inside
    };
    selector.split(at_comma).map(str::trim).filter(|term| !term.is_empty())
}

fn parse_field(term: &str) -> Option<FieldSelector> {
    let (left, right) = term.split_once('=')?;
    let (path, is_equal) = left.strip_suffix('!').map_or((left, true), |path| (path, false));
    let value = right.strip_prefix('=').unwrap_or(right);
    Some(FieldSelector { path: path.trim().into(), value: value.trim().into(), is_equal })
}

fn parse_expression(term: &str) -> Option<Expression> {
    let key = |key: &str| names::is_key(key.trim()).then(|| key.trim().to_owned());
    let value = |value: &str| names::is_label_value(value.trim()).then(|| value.trim().to_owned());
    if let Some((head, set)) = term.split_once('(') {
        let values = set.strip_suffix(')')?.split(',').map(value).collect::<Option<BTreeSet<_>>>()?;
        return match head.trim().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(match (parse_field(term), term.strip_prefix('!')) {
        (Some(field), _) if field.is_equal => Expression::Equal(key(&field.path)?, value(&field.value)?),
        (Some(field), _) => Expression::NotEqual(key(&field.path)?, value(&field.value)?),
        (None, Some(name)) => Expression::DoesNotExist(key(name)?),
        (None, None) => Expression::Exists(key(term)?),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_set, vec},
        prelude::*,
        test_runner::RngSeed,
    };

    use super::*;

    fn parse(selector: &str) -> Option<Vec<Expression>> {
        terms(selector).map(parse_expression).collect()
    }

    fn format(expressions: &[Expression]) -> String {
        Vec::from_iter(expressions.iter().map(Expression::to_string)).join(",")
    }

    fn any_expression() -> impl Strategy<Value = Expression> {
        let (key, value) = (r"(a\.io/)?(in|notin|a|a[-_.]b)", "(in|0|a[-_.]b)?");
        (0..6_u8, key, value, btree_set(value, 1..3)).prop_map(|(operator, key, value, values)| match operator {
            0 => Expression::In(key, values),
            1 => Expression::NotIn(key, values),
            2 => Expression::Equal(key, value),
            3 => Expression::NotEqual(key, value),
            4 => Expression::Exists(key),
            _ => Expression::DoesNotExist(key),
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_a_client_writes_is_read_back(expressions in vec(any_expression(), 0..4)) {
            prop_assert_eq!(parse(&format(&expressions)), Some(expressions));
        }

        #[test]
        fn whatever_is_read_keeps_its_meaning(text in r"(a|a|a\.io/b| in \(| notin \(|\(|\)|,|=|!=|!| |é){0,6}") {
            if let Some(expressions) = parse(&text) {
                prop_assert_eq!(parse(&format(&expressions)), Some(expressions));
            }
        }
    }
}
