use crate::{Entries, quantity};

/// Quantities by the name of the resource.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Resources {
    pub requests: Entries,
    pub limits: Entries,
}

impl Resources {
    /// In bytes, and 0 if there is none.
    pub fn memory_limit(&self) -> u64 {
        self.limits.get("memory").and_then(|limit| quantity::nanos(limit)).map_or(0, quantity::whole)
    }

    /// Adds the quantities of `fallback` that are missing, so that no request is above its limit.
    pub fn or(mut self, fallback: Option<&Self>) -> Self {
        let Some(fallback) = fallback else { return self };
        for (name, request) in &fallback.requests {
            // Kubernetes takes a limit with no request as the request too.
            if !self.limits.contains_key(name) {
                self.requests.entry(name.clone()).or_insert_with(|| request.clone());
            }
        }
        for (name, limit) in &fallback.limits {
            let request = self.requests.get(name).filter(|request| quantity::nanos(request) > quantity::nanos(limit));
            self.limits.entry(name.clone()).or_insert_with(|| request.unwrap_or(limit).clone());
        }
        self
    }

    /// Sets each quantity that `read` finds. Its arguments are the resource, and `request` or `limit`, each in
    /// kebab-case and in CamelCase.
    pub(super) fn overlay(mut self, read: impl Fn([&str; 2], [&str; 2]) -> Option<String>) -> Self {
        for name in [["cpu", "CPU"], ["memory", "Memory"], ["ephemeral-storage", "EphemeralStorage"]] {
            self.requests.extend(read(name, ["request", "Request"]).map(|quantity| (name[0].into(), quantity)));
            self.limits.extend(read(name, ["limit", "Limit"]).map(|quantity| (name[0].into(), quantity)));
        }
        self
    }
}
