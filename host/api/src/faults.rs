//! Collects everything that is wrong with an object, each fault with the path of its field.

use std::{cell::RefCell, collections::BTreeSet, fmt};

use serde_json::Value;

/// Displays as one `path: message` for each fault.
#[derive(Debug, Default)]
pub struct Faults {
    refusals: RefCell<Vec<String>>,
    warnings: RefCell<BTreeSet<String>>,
}

impl Faults {
    pub fn root(&self) -> Path<'_> {
        Path { faults: self, text: String::new(), element_path: None }
    }

    pub fn take_warnings(&self) -> BTreeSet<String> {
        self.warnings.take()
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self.refusals.borrow().is_empty() { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.refusals.borrow().join("\n"))
    }
}

impl std::error::Error for Faults {}

/// The path of a field, at which faults can be reported.
pub struct Path<'a> {
    faults: &'a Faults,
    text: String,
    /// If set, gives the whole path of each element.
    element_path: Option<&'a dyn Fn(&str) -> String>,
}

impl Path<'_> {
    pub fn field(&self, name: &str) -> Self {
        let dot = if self.text.is_empty() { "" } else { "." };
        Self { faults: self.faults, text: format!("{}{dot}{name}", self.text), element_path: None }
    }

    /// An element of a list or a map.
    pub fn at(&self, index: impl fmt::Display) -> Self {
        let text = self
            .element_path
            .map_or_else(|| format!("{}[{index}]", self.text), |element_path| element_path(&index.to_string()));
        Self { faults: self.faults, text, element_path: None }
    }

    /// For a map that was merged from several, so that a fault names the map in which the key was written.
    pub fn with_element_paths<'p>(&'p self, element_path: &'p dyn Fn(&str) -> String) -> Path<'p> {
        Path { faults: self.faults, text: self.text.clone(), element_path: Some(element_path) }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// The elements of the list in a field, each with its path.
    pub fn each<'t, T>(&self, name: &str, items: &'t Option<Vec<T>>) -> impl Iterator<Item = (Self, &'t T)> {
        let list = self.field(name);
        items.iter().flatten().enumerate().map(move |(index, item)| (list.at(index), item))
    }

    pub fn refuse(&self, message: impl fmt::Display) {
        let fault = format!("{}: {message}", self.text);
        let mut faults = self.faults.refusals.borrow_mut();
        // Two checks may find the same fault. Only the latest are compared, so that a huge object stays cheap.
        if !faults.iter().rev().take(16).any(|earlier| *earlier == fault) {
            faults.push(fault);
        }
    }

    /// Adds a warning, which does not refuse the object. The path is not added to the message.
    pub fn warn(&self, message: impl fmt::Display) {
        self.faults.warnings.borrow_mut().insert(message.to_string());
    }

    /// Warns that this field has no effect.
    pub fn ignore(&self, why: &str) {
        self.warn(format_args!("{}: has no effect: {why}", self.text));
    }

    /// Refuses `value` for not being what `expected` describes.
    pub fn expected(&self, expected: impl fmt::Display, value: impl fmt::Debug) {
        self.refuse(format_args!("must be {expected}, not {value:?}"));
    }

    /// Refuses each field of `given` that deserializing has dropped from `understood`. The API server finds unknown
    /// fields only where the CRD has a full schema.
    pub fn refuse_unknown(&self, given: &Value, understood: &Value) {
        match given {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| self.field(name).refuse_unknown(value, &understood[name]))
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(index, item)| self.at(index).refuse_unknown(item, &understood[index])),
            _ if understood.is_null() && !given.is_null() => {
                self.refuse("is not a known field; check its spelling and indentation")
            }
            _ => {}
        }
    }

    pub fn require(&self, value: &str) {
        if value.is_empty() {
            self.refuse("is required");
        }
    }

    pub fn within(&self, value: Option<impl Into<i64>>, low: i64, high: i64) {
        if let Some(value) = value.map(Into::into).filter(|value| !(low..=high).contains(value)) {
            self.expected(format_args!("from {low} to {high}"), value);
        }
    }
}
