//! Hands a revision to a Kubernetes HorizontalPodAutoscaler. `docs/policies.md` describes it for users.

use ebb_sdk::{
    autoscaler::{self, Decision, Horizontal, Observation, Parameters, Policy, Scale, Wake},
    parse_duration,
};

struct Hpa(Horizontal);

impl Policy for Hpa {
    fn configure(parameters: &mut Parameters) -> Self {
        let metric = parameters.parse("metric", |name| match name {
            "" | "concurrency" | "rps" => Err("must be cpu, memory or the name of a custom metric"),
            name => Ok(name),
        });
        let metric = metric.unwrap_or("cpu");
        // Given no target, Kubernetes would scale on the processor instead, and say nothing.
        if metric != "cpu" && parameters.text("target").is_none() {
            parameters.refuse("target", "is required for any metric but cpu");
        }
        let target = parameters.number("target", 0.01..);
        let stabilization_seconds = parameters.parse("window", |text| {
            parse_duration(text)
                .filter(|window| window.subsec_nanos() == 0 && (6..=3600).contains(&window.as_secs()))
                .map(|window| window.as_secs() as u32)
                .ok_or("must be a duration from 6s to 1h, in whole seconds")
        });
        Self(Horizontal { metric: metric.into(), target, stabilization_seconds })
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let (scale, reason) = if observation.reachable {
            (Scale::Delegate(self.0.clone()), format!("a HorizontalPodAutoscaler scales on {}", self.0.metric))
        } else {
            (Scale::Pods(0), "no Route sends traffic here".into())
        };
        Ok(Decision { scale, reason, state: Vec::new(), wake: Wake::Idle })
    }
}

autoscaler::export!(Hpa);

#[cfg(test)]
mod tests {
    use ebb_sdk::autoscaler::{Settings, configure};

    use super::*;

    fn settings(annotations: &[(&str, &str)]) -> Settings {
        let parameters =
            annotations.iter().map(|(name, value)| (format!("autoscaling.knative.dev/{name}"), value.to_string()));
        Settings { parameters: parameters.collect(), ..Settings::with(&[]) }
    }

    fn decide(annotations: &[(&str, &str)], reachable: bool) -> (Scale, Wake) {
        let policy: Hpa = configure(&settings(annotations)).unwrap();
        let decision = policy.decide(&Observation { reachable, ..Observation::default() }).unwrap();
        (decision.scale, decision.wake)
    }

    #[test]
    fn delegates_even_with_no_load() {
        for (annotations, metric, target, stabilization_seconds) in [
            (&[][..], "cpu", None, None),
            (&[("target", "60"), ("window", "2m")], "cpu", Some(60.0), Some(120)),
            (&[("metric", "memory"), ("target", "200")], "memory", Some(200.0), None),
            (&[("metric", "open_files"), ("target", "0.5")], "open_files", Some(0.5), None),
        ] {
            let horizontal = Horizontal { metric: metric.into(), target, stabilization_seconds };
            assert_eq!(decide(annotations, true), (Scale::Delegate(horizontal), Wake::Idle));
        }
    }

    #[test]
    fn an_unreachable_revision_gets_no_pods() {
        assert_eq!(decide(&[], false), (Scale::Pods(0), Wake::Idle));
    }

    #[test]
    fn refuses_what_an_hpa_cannot_do() {
        for (settings, key) in [
            (settings(&[("metric", "concurrency")]), "autoscaling.knative.dev/metric"),
            (settings(&[("metric", "rps")]), "autoscaling.knative.dev/metric"),
            (settings(&[("metric", "memory")]), "autoscaling.ebb.dev/target"),
            (settings(&[("target", "0")]), "autoscaling.knative.dev/target"),
            (settings(&[("window", "6500ms")]), "autoscaling.knative.dev/window"),
            (settings(&[("window", "2h")]), "autoscaling.knative.dev/window"),
            (Settings::with(&[("metrics", "cpu")]), "autoscaling.ebb.dev/metrics"),
        ] {
            let faults = configure::<Hpa>(&settings).err().unwrap();
            assert_eq!(Vec::from_iter(faults.iter().map(|fault| &fault.key)), [key]);
        }
    }
}
