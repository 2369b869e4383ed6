//! Traffic targets.

use std::collections::HashSet;

use super::metadata::NAME_RULE;
use crate::{faults::Path, names, serving::TrafficTarget};

/// So many, all tagged and with the longest names, still fit in a KIngress's annotations.
const MAX_TARGETS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Service,
    Route,
}

pub fn check(targets: &[TrafficTarget], owner: Owner, path: &Path) {
    if targets.len() > MAX_TARGETS {
        let count = targets.len();
        return path.refuse(format_args!("may have {MAX_TARGETS} targets, not {count}; move some to another Route"));
    }
    let mut tags = HashSet::new();
    for (index, target) in targets.iter().enumerate() {
        let path = path.at(index);
        check_destination(target, owner, &path);
        path.field("percent").within(target.percent, 0, 100);
        if target.url.as_ref().is_some_and(|url| !url.is_empty()) {
            path.field("url").refuse("belongs to the status; remove it");
        }
        match target.tag() {
            Some(tag) if !names::is_service_name(tag) => path.field("tag").expected(NAME_RULE, tag),
            Some(tag) if !tags.insert(tag) => path.field("tag").refuse(format_args!("{tag:?} is used twice")),
            _ => {}
        }
    }
    let total: i128 = targets.iter().filter_map(|target| target.percent).map(i128::from).sum();
    if total != 100 {
        path.refuse(format_args!("the percents must add up to 100, not {total}"));
    }
}

fn check_destination(target: &TrafficTarget, owner: Owner, path: &Path) {
    match (owner, target.revision(), target.configuration()) {
        (Owner::Service, _, Some(_)) => {
            path.field("configurationName").refuse("a Service routes to its own Configuration; remove it");
        }
        (Owner::Route, None, None) => path.refuse("needs revisionName or configurationName"),
        (Owner::Route, Some(_), Some(_)) => path.refuse("may have only one of revisionName and configurationName"),
        _ => {}
    }
    for (field, name) in [("revisionName", target.revision()), ("configurationName", target.configuration())] {
        if let Some(name) = name.filter(|name| !names::is_host(name)) {
            path.field(field).expected(NAME_RULE, name);
        }
    }
    match (target.latest_revision, target.revision()) {
        (Some(true), Some(_)) => path.field("latestRevision").refuse("cannot be true together with revisionName"),
        (Some(false), None) => path.field("latestRevision").refuse("cannot be false without a revisionName"),
        _ => {}
    }
}
