//! The user that a container runs as.

use anyhow::{bail, ensure};
use k8s_openapi::api::core::v1::{Container, PodSpec};

/// From a container's security context, or else its pod's.
pub struct RunAs {
    user: Option<i64>,
    group: Option<i64>,
    is_non_root: bool,
}

impl RunAs {
    pub fn new(pod: &PodSpec, container: &Container) -> Self {
        let pod = pod.security_context.clone().unwrap_or_default();
        let own = container.security_context.clone().unwrap_or_default();
        Self {
            user: own.run_as_user.or(pod.run_as_user),
            group: own.run_as_group.or(pod.run_as_group),
            is_non_root: own.run_as_non_root.or(pod.run_as_non_root) == Some(true),
        }
    }

    pub fn needs_image_user(&self) -> bool {
        self.user.is_none() && (self.is_non_root || self.group.is_some())
    }

    /// As the engine takes it. `None` leaves the choice to the image, whose `USER` is `image_user`.
    pub fn resolve(&self, image_user: &str) -> anyhow::Result<Option<String>> {
        let of_image = image_user.split(':').next().filter(|user| !user.is_empty()).unwrap_or("0");
        let user = self.user.map_or(of_image.into(), |user| user.to_string());
        if self.is_non_root {
            // Any name could stand for 0 in the image's /etc/passwd.
            let Ok(id) = user.parse::<u32>() else {
                bail!("runAsNonRoot is set, but the image's user {user:?} is no number; set runAsUser");
            };
            ensure!(id != 0, "runAsNonRoot is set, but the container would run as root; set runAsUser to another user");
        }
        Ok(self.group.map(|group| format!("{user}:{group}")).or(self.user.map(|_| user)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_as_non_root_needs_a_number_other_than_zero() {
        for (user, group, is_non_root, image_user, expected) in [
            (None, None, false, "", Ok(None)),
            (None, Some(5), false, "app:app", Ok(Some("app:5"))),
            (None, None, true, "1000:0", Ok(None)),
            (Some(7), None, true, "", Ok(Some("7"))),
            (None, None, true, "", Err("as root")),
            (None, None, true, "00:1000", Err("as root")),
            (Some(0), None, true, "1000", Err("as root")),
            (None, None, true, "app", Err("no number")),
        ] {
            match ((RunAs { user, group, is_non_root }).resolve(image_user), expected) {
                (Ok(found), Ok(expected)) => assert_eq!(found.as_deref(), expected),
                (Err(error), Err(words)) => assert!(error.to_string().contains(words), "{error}"),
                (found, _) => panic!("{found:?}, not {expected:?}"),
            }
        }
    }
}
