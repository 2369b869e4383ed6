//! Conditions, and the part of a status that every kind shares.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Entries;

pub const READY: &str = "Ready";

/// Kubernetes caps a condition's message at 32 KiB. People read far less.
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    False,
    #[default]
    Unknown,
    True,
}

/// What a condition says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Condition {
    /// Unknown while work is under way.
    pub status: ConditionStatus,
    /// The cause, as one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, and what to do about it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Condition {
    pub fn new(status: ConditionStatus, reason: impl Into<String>, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { status, reason: reason.into(), message }
    }

    pub fn ok() -> Self {
        Self::new(ConditionStatus::True, "", "")
    }

    pub fn waiting(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ConditionStatus::Unknown, reason, message)
    }

    pub fn failed(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ConditionStatus::False, reason, message)
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    pub fn is_false(&self) -> bool {
        self.status == ConditionStatus::False
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedCondition {
    #[serde(rename = "type")]
    pub name: String,
    #[serde(flatten)]
    pub condition: Condition,
    /// `Info` for a condition that has no bearing on Ready.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub severity: String,
    /// When `status` last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<NamedCondition>,
    /// The controller's own notes.
    #[serde(skip_serializing_if = "Entries::is_empty")]
    pub annotations: Entries,
}

impl Status {
    pub fn find(&self, name: &str) -> Option<&NamedCondition> {
        self.conditions.iter().find(|named| named.name == name)
    }

    /// Unknown for a condition that is absent.
    pub fn condition(&self, name: &str) -> Condition {
        self.find(name).map(|named| named.condition.clone()).unwrap_or_default()
    }

    /// Sets the conditions that Ready depends on, and Ready to the worst of them. The first wins a tie.
    pub fn set_conditions<const N: usize>(
        &mut self,
        generation: Option<i64>,
        parts: [(&str, Condition); N],
        now: Timestamp,
    ) {
        let worst = parts.iter().map(|(_, condition)| condition).min_by_key(|condition| condition.status);
        self.set(READY, worst.filter(|worst| !worst.is_true()).cloned().unwrap_or_else(Condition::ok), "", now);
        for (name, condition) in parts {
            self.set(name, condition, "", now);
        }
        self.observed_generation = generation;
    }

    /// Sets or removes a condition that has no bearing on Ready.
    pub fn set_info_condition(&mut self, name: &str, condition: Option<Condition>, now: Timestamp) {
        match condition {
            Some(condition) => self.set(name, condition, "Info", now),
            None => self.conditions.retain(|named| named.name != name),
        }
    }

    fn set(&mut self, name: &str, condition: Condition, severity: &str, now: Timestamp) {
        let unchanged = self.find(name).filter(|old| old.condition.status == condition.status);
        // The API keeps whole seconds, and a status must equal its stored form.
        let time = unchanged.map_or_else(
            || Timestamp::from_second(now.as_second()).ok().map(Time),
            |old| old.last_transition_time.clone(),
        );
        self.conditions.retain(|named| named.name != name);
        self.conditions.push(NamedCondition {
            name: name.into(),
            condition,
            severity: severity.into(),
            last_transition_time: time,
        });
        self.conditions.sort_by(|one, other| one.name.cmp(&other.name));
    }
}

/// A kind whose status has conditions.
pub trait HasConditions: kube::Resource {
    type Status: Clone + Default + PartialEq + Serialize;

    fn status(&self) -> Option<&Self::Status>;

    fn common(&self) -> Option<&Status>;

    /// A copy to change and write back.
    fn cloned_status(&self) -> Self::Status {
        self.status().cloned().unwrap_or_default()
    }

    /// What a condition says, whichever generation it describes.
    fn condition(&self, name: &str) -> Condition {
        self.common().map(|status| status.condition(name)).unwrap_or_default()
    }

    /// The Ready condition, unless it describes an earlier spec.
    fn ready(&self) -> Option<Condition> {
        let current = self.common().filter(|status| status.observed_generation == self.meta().generation);
        current.map(|status| status.condition(READY))
    }

    fn is_ready(&self) -> bool {
        self.ready().is_some_and(|ready| ready.is_true())
    }

    fn has_failed(&self) -> bool {
        self.ready().is_some_and(|ready| ready.is_false())
    }
}

macro_rules! has_conditions {
    ($kind:ty, $status:ty) => {
        impl $crate::status::HasConditions for $kind {
            type Status = $status;

            fn status(&self) -> Option<&$status> {
                self.status.as_ref()
            }

            fn common(&self) -> Option<&$crate::status::Status> {
                self.status.as_ref().map(|status| &status.common)
            }
        }
    };
}
pub(crate) use has_conditions;

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::new(second, 500).unwrap()
    }

    #[test]
    fn ready_is_the_worst_of_its_parts() {
        let (waiting, failed) = (Condition::waiting("Slow", ""), Condition::failed("Broken", "mend it"));
        let with_reason = Condition::new(ConditionStatus::True, "Noted", "");
        for (first, second, ready) in [
            (with_reason, Condition::ok(), Condition::ok()),
            (Condition::ok(), waiting.clone(), waiting.clone()),
            (waiting, failed.clone(), failed),
        ] {
            let mut status = Status::default();
            status.set_info_condition("Active", Some(Condition::failed("NoTraffic", "")), at(0));
            status.set_conditions(Some(1), [("First", first), ("Second", second)], at(0));
            assert_eq!(status.condition(READY), ready);
        }
    }

    #[test]
    fn time_moves_only_with_the_status() {
        let mut status = Status::default();
        let mut time_after = |condition, second| {
            status.set_conditions(Some(1), [("Part", condition)], at(second));
            status.find(READY).unwrap().last_transition_time.clone().unwrap().0.as_nanosecond() as f64 / 1e9
        };
        assert_eq!(time_after(Condition::waiting("One", ""), 1), 1.0);
        assert_eq!(time_after(Condition::waiting("Other", ""), 2), 1.0);
        assert_eq!(time_after(Condition::ok(), 3), 3.0);
    }
}
