//! How far a reconcile got, and the status that says so.

use ebb_api::status::Condition;
use jiff::Timestamp;

use crate::resource::InstallStatus;

/// A condition for each step. A step that was not reached stays Unknown.
#[derive(Default)]
pub struct Report {
    pub version: Condition,
    pub dependencies: Condition,
    pub installed: Condition,
    pub available: Condition,
    /// The settings that have no effect. `None` if the objects were not rendered.
    pub notes: Option<Vec<String>>,
    /// The security settings that have no effect. The rest is installed, but the resource is not Ready.
    pub unsupported: Vec<String>,
    pub release: Option<InstalledRelease>,
}

pub struct InstalledRelease {
    pub version: String,
    pub manifests: Vec<String>,
}

/// Each of the `record` methods sets a condition from a step's result, and returns `None` if the step failed.
impl Report {
    pub fn record_version<T>(&mut self, reason: &str, result: Result<T, String>) -> Option<T> {
        record(&mut self.version, reason, result)
    }

    pub fn record_download<T>(&mut self, result: Result<T, String>) -> Option<T> {
        record(&mut self.dependencies, "DownloadFailed", result)
    }

    /// A valid spec sets no condition, since nothing has been installed yet.
    pub fn record_spec<T>(&mut self, result: Result<T, String>) -> Option<T> {
        self.record_install(result.map_err(|cause| Condition::failed("InvalidSpec", cause)))
    }

    pub fn record_install<T>(&mut self, result: Result<T, Condition>) -> Option<T> {
        result.map_err(|condition| self.installed = condition).ok()
    }

    pub fn into_status(self, mut status: InstallStatus, generation: Option<i64>, now: Timestamp) -> InstallStatus {
        let installed = match self.unsupported.is_empty() || !self.installed.is_true() {
            true => self.installed,
            false => Condition::failed("UnsupportedSecuritySetting", self.unsupported.join("\n")),
        };
        let mut conditions = [
            ("VersionMigrationEligible", self.version),
            ("DependenciesInstalled", self.dependencies),
            ("InstallSucceeded", installed),
            ("DeploymentsAvailable", self.available),
        ];
        // Among conditions that are Unknown, Ready should repeat the one that has a reason.
        conditions.sort_by_key(|(_, condition)| condition.reason.is_empty());
        status.common.set_conditions(generation, conditions, now);
        let settings = self.notes.map(|notes| match notes.is_empty() {
            true => Condition::ok(),
            false => Condition::failed("SomeHaveNoEffect", notes.join("\n")),
        });
        status.common.set_info_condition("SettingsApplied", settings, now);
        if let Some(release) = self.release {
            (status.version, status.manifests) = (release.version, release.manifests);
        }
        status
    }
}

fn record<T>(condition: &mut Condition, reason: &str, result: Result<T, String>) -> Option<T> {
    *condition = result.as_ref().map_or_else(|cause| Condition::failed(reason, cause), |_| Condition::ok());
    result.ok()
}
