//! Says why, in words.

use crate::{health::Health, trial::Failure};

/// What set the count. Times are in seconds.
pub enum Basis {
    Demand { rate: f64, app_time: f64, pod_rate: Option<f64> },
    Queue { waiting: u32 },
    Reserve { late_share: f64 },
    Trial { from: u32 },
    Inherited,
    RecentRequests,
    LastPod { cold_start: f64, timeout: f64 },
    NoRequests,
}

impl Basis {
    pub fn describe(&self, target: f64) -> String {
        let target = time(target);
        match *self {
            Self::Demand { rate, app_time, pod_rate } => {
                let limit = pod_rate.map(|rate| format!(", and at most {} a second for a pod", number(rate)));
                format!("{} requests a second of {} each{}", number(rate), time(app_time), limit.unwrap_or_default())
            }
            Self::Queue { waiting: 0 } => "a queue has just cleared".into(),
            Self::Queue { waiting } => format!("{waiting} waiting for a pod"),
            Self::Reserve { late_share } => format!(
                "kept for bursts that come faster than a pod starts; {}% of requests took over {target}",
                number(late_share * 100.0)
            ),
            Self::Trial { from } => format!("trying whether more pods than {from} help"),
            Self::Inherited => "the count is held until requests have been measured".into(),
            Self::RecentRequests => "no requests in the last seconds".into(),
            Self::LastPod { cold_start, timeout } => format!(
                "no requests; a pod stays for up to {}, since a cold start of {} would miss the target of {target}",
                time(timeout),
                time(cold_start)
            ),
            Self::NoRequests => "no requests".into(),
        }
    }
}

/// What is wrong with the app itself, and whether pods were found not to help.
pub fn describe_app(health: &Health, is_too_slow: bool, failure: Option<Failure>, target: f64) -> Option<String> {
    let fault = if health.is_failing {
        format!("the app fails {:.0}% of requests", health.failed_share * 100.0)
    } else if health.is_stalled {
        format!("the app leaves requests unanswered for longer than the target of {}", time(target))
    } else if health.is_slow || (is_too_slow && health.p95 > target) {
        format!("the app's own p95 is {}, over the target of {}", time(health.p95), time(target))
    } else if is_too_slow {
        format!("the app's own p95 is over the target of {}", time(target))
    } else {
        return None;
    };
    Some(match failure {
        Some(Failure { pods: Some(pods), .. }) => format!("{fault}, and {pods} pods did no better"),
        Some(Failure { pods: None, .. }) => format!("{fault}, and more pods did not become ready"),
        None => fault,
    })
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{}ms", number(seconds * 1000.0)),
        ..120.0 => format!("{}s", (seconds * 100.0).round() / 100.0),
        _ => format!("{}m", number(seconds / 60.0)),
    }
}

/// With about two significant digits, or whole.
fn number(value: f64) -> f64 {
    let scale = match value {
        ..1.0 => 100.0,
        ..10.0 => 10.0,
        _ => 1.0,
    };
    (value * scale).round() / scale
}
