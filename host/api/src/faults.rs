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
        Path { faults: self, text: String::new(), place: None }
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

/// A place in an object, at which faults can be reported.
pub struct Path<'a> {
    faults: &'a Faults,
    text: String,
    /// Gives the whole path of an element.
    place: Option<&'a dyn Fn(&str) -> String>,
}

impl Path<'_> {
    pub fn field(&self, name: &str) -> Self {
        let dot = if self.text.is_empty() { "" } else { "." };
        Self { faults: self.faults, text: format!("{}{dot}{name}", self.text), place: None }
    }

    /// An element of a list or a map.
    pub fn at(&self, index: impl fmt::Display) -> Self {
        let text = self.place.map_or_else(|| format!("{}[{index}]", self.text), |place| place(&index.to_string()));
        Self { faults: self.faults, text, place: None }
    }

    /// For a map that was put together from several.
    pub fn placing<'p>(&'p self, place: &'p dyn Fn(&str) -> String) -> Path<'p> {
        Path { faults: self.faults, text: self.text.clone(), place: Some(place) }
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

    /// For what is admitted all the same. The message says where it is.
    pub fn warn(&self, message: impl fmt::Display) {
        self.faults.warnings.borrow_mut().insert(message.to_string());
    }

    /// For what is admitted, and has no effect.
    pub fn ignore(&self, why: &str) {
        self.warn(format_args!("{}: has no effect: {why}", self.text));
    }

    /// Refuses `value` for not being what `expected` describes.
    pub fn expected(&self, expected: impl fmt::Display, value: impl fmt::Debug) {
        self.refuse(format_args!("must be {expected}, not {value:?}"));
    }

    /// Refuses what was given and got lost in reading. The API server sees that only where a schema is spelled out.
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
