//! Keeps pods ready by the clock, over `kpa`. `docs/policies.md` describes it for users.

mod timetable;

use ebb_kpa_algorithm::Kpa;
use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy};
use jiff::{
    Timestamp,
    tz::{TimeZone, TimeZoneDatabase},
};

use crate::timetable::Timetable;

struct Schedule {
    timetable: Timetable,
    zone: TimeZone,
    kpa: Kpa,
}

impl Policy for Schedule {
    fn configure(parameters: &mut Parameters) -> Self {
        let timetable = Timetable::parse(parameters.text("schedule").unwrap_or_default());
        let timetable = timetable.map_err(|fault| parameters.refuse("schedule", fault)).unwrap_or_default();
        let zone = parameters.parse("time-zone", |name| {
            TimeZoneDatabase::bundled().get(name).map_err(|_| "must be an IANA time zone such as Europe/Berlin")
        });
        Self { timetable, zone: zone.unwrap_or(TimeZone::UTC), kpa: Kpa::configure(parameters) }
    }

    fn needs(&self) -> Needs {
        self.kpa.needs()
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let kpa = |floor| self.kpa.count(observation, &observation.state, floor);
        // Like min-scale, a floor is for revisions that can get requests.
        if !observation.reachable {
            return Ok(kpa(0).into());
        }
        let now =
            Timestamp::from_second((observation.now_ms / 1000).cast_signed()).map_err(|error| error.to_string())?;
        let now = now.to_zoned_datetime(self.zone.clone());
        let rule = self.timetable.in_force(&now);
        let floor = rule.map_or(0, |rule| rule.pods);
        let count = match rule {
            Some(rule) if floor > 0 => kpa(floor).at_least(floor, format!("scheduled by \"{}\"", rule.text)),
            _ => kpa(0),
        };
        let change = self.timetable.next_change(&now, floor);
        Ok(count.waking_by(change.map(|time| time.as_millisecond().unsigned_abs())).into())
    }
}

autoscaler::export!(Schedule);

#[cfg(test)]
mod tests {
    use ebb_sdk::autoscaler::{Sample, Scale, Settings, Wake, configure};

    use super::*;

    const OFFICE: &[(&str, &str)] = &[("schedule", "0 8 * * 1-5 = 3; 0 18 * * 1-5 = 0"), ("time-zone", "Asia/Tokyo")];

    fn milliseconds(time: &str) -> u64 {
        time.parse::<Timestamp>().unwrap().as_millisecond().unsigned_abs()
    }

    /// Decides for five minutes under a steady load, with pods that start at once.
    fn run(observation: &mut Observation, from: &str, concurrency: f32) -> (u32, Wake) {
        let policy: Schedule = configure(&Settings::with(OFFICE)).unwrap();
        observation.history = vec![Sample { concurrency, requests: concurrency }; 60];
        let mut wake = Wake::Tick;
        for tick in 0..150 {
            observation.now_ms = milliseconds(from) + tick * 2000;
            let decision = policy.decide(observation).unwrap();
            let Scale::Pods(pods) = decision.scale else { panic!("it never delegates") };
            (observation.pods.desired, observation.pods.ready) = (pods, pods);
            (observation.state, wake) = (decision.state, decision.wake);
        }
        (observation.pods.desired, wake)
    }

    #[test]
    fn sleeps_from_one_change_to_the_next() {
        let mut observation = Observation::default();
        for (now, pods, next) in [
            ("2027-01-08T07:00+09", 0, "2027-01-08T08:00+09"),
            ("2027-01-08T08:00+09", 3, "2027-01-08T18:00+09"),
            ("2027-01-08T18:00+09", 0, "2027-01-11T08:00+09"),
        ] {
            assert_eq!(run(&mut observation, now, 0.0), (pods, Wake::At(milliseconds(next))), "{now}");
        }
    }

    #[test]
    fn requests_scale_above_the_floor() {
        for (concurrency, pods) in [(1.0, 3), (350.0, 5)] {
            assert_eq!(run(&mut Observation::default(), "2027-01-08T12:00+09", concurrency), (pods, Wake::Tick));
        }
    }

    #[test]
    fn an_unreachable_revision_has_no_floor() {
        let mut observation = Observation { reachable: false, ..Observation::default() };
        assert_eq!(run(&mut observation, "2027-01-08T12:00+09", 0.0), (0, Wake::Idle));
    }

    #[test]
    fn reports_every_fault() {
        let settings = Settings::with(&[("time-zone", "Europe/Berln"), ("timezone", "UTC")]);
        let faults = configure::<Schedule>(&settings).err().unwrap();
        let names = Vec::from_iter(faults.iter().map(|fault| fault.key.trim_start_matches("autoscaling.ebb.dev/")));
        assert_eq!(names, ["schedule", "time-zone", "timezone"]);
    }
}
