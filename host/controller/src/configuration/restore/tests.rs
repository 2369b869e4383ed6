use ebb_api::keys;
use ebb_kube::restore::RESTORED;
use serde_json::{Value, from_value, json};

use super::*;

const DEADLINE: Duration = Duration::from_secs(600);

fn metadata(name: &str, is_restored: bool) -> Value {
    let annotations = if is_restored { json!({RESTORED: "true"}) } else { json!({}) };
    json!({"name": name, "generation": 1, "creationTimestamp": Timestamp::UNIX_EPOCH, "annotations": annotations})
}

fn configuration(is_restored: bool) -> Configuration {
    let spec = json!({"template": {"spec": {"containers": [{"name": "app", "image": "new"}]}}});
    from_value(json!({"metadata": metadata("shop", is_restored), "spec": spec})).unwrap()
}

/// `images` are those of the restored Revisions from the first on. Each target is a number, 0 for the latest.
fn choice(configuration: &Configuration, images: &[&str], traffic: &[(i64, i64)], second: i64) -> Option<i64> {
    let revision = |(image, number): (&&str, i64)| {
        let mut metadata = metadata(&format!("shop-{number:05}"), true);
        metadata["labels"] = json!({keys::CONFIGURATION_GENERATION: number.to_string()});
        let spec = json!({"containers": [{"name": "app", "image": image}]});
        Arc::new(from_value::<Revision>(json!({"metadata": metadata, "spec": spec})).unwrap())
    };
    let revisions: Vec<_> = images.iter().zip(1..).map(revision).collect();
    let traffic = Vec::from_iter(traffic.iter().map(|&(number, percent)| TrafficTarget {
        revision_name: (number > 0).then(|| format!("shop-{number:05}")),
        percent: Some(percent),
        ..TrafficTarget::default()
    }));
    let (mut expected, exists) =
        (RouteReferences::default(), |name: &str| revisions.iter().any(|it| it.name_any() == name));
    expected.add(configuration, &traffic, is_restoring(configuration, &revisions), exists);
    match next_revision(configuration, &revisions, || expected, DEADLINE, Timestamp::from_second(second).unwrap()) {
        NextRevision::Number(number) => Some(number),
        NextRevision::Wait(..) => None,
    }
}

#[test]
fn new_configuration_takes_the_first_name_unless_the_traffic_expects_two_revisions() {
    for (traffic, expected) in [
        (&[][..], Some(1)),
        (&[(0, 100)], Some(1)),
        (&[(1, 100)], Some(1)),
        (&[(1, 100), (0, 0)], Some(1)),
        (&[(1, 90), (0, 10)], None),
        (&[(1, 90), (2, 10)], None),
    ] {
        assert_eq!(choice(&configuration(false), &[], traffic, 0), expected, "{traffic:?}");
    }
}

#[test]
fn restored_configuration_finds_its_revision_or_takes_a_name_that_nothing_had() {
    for (images, traffic, second, expected) in [
        (&["old", "new"][..], &[][..], 0, Some(2)),
        (&["new", "old", "new"], &[], 0, Some(3)),
        (&[], &[], 599, None),
        (&[], &[], 600, Some(1)),
        (&[], &[(0, 100)], 9, None),
        (&[], &[(0, 100)], 10, Some(1)),
        (&[], &[(1, 100)], 599, None),
        (&[], &[(1, 100)], 600, Some(2)),
        (&["old"], &[(1, 90), (0, 10)], 10, Some(2)),
        (&["old"], &[(1, 90), (2, 10)], 599, None),
        (&["old"], &[(1, 90), (2, 10)], 600, Some(3)),
    ] {
        let found = choice(&configuration(true), images, traffic, second);
        assert_eq!(found, expected, "{images:?} and {traffic:?} at {second}");
    }
}

#[test]
fn edit_during_a_restore_neither_waits_nor_takes_an_old_name() {
    let mut edited = configuration(true);
    edited.metadata.generation = Some(2);
    assert_eq!(choice(&edited, &["old"], &[(1, 90), (2, 10)], 0), Some(3));
    assert_eq!(choice(&edited, &["old", "older", "oldest"], &[(0, 100)], 0), Some(4));
}
