//! `ebb status`.

use std::{cmp::Reverse, collections::HashMap};

use anyhow::Context;
use ebb_api::{
    autoscaling::{POLICY_HEALTHY, PodAutoscaler, RESERVATION_RESTORED, RESERVATION_RETURNED, ShadowStatus},
    keys,
    rollout::ROLLED_OUT,
    serving::{Revision, Service},
    standby::{self, StandbyStatus},
    wasm::{Isolation, SHARED_RUNNER, SOURCES_CURRENT},
};
use ebb_kube::{Key, Kind};
use kube::{Api, Client, ResourceExt, api::ListParams, core::NamespaceResourceScope};
use serde::Serialize;
use serde_json::json;

use crate::{
    api_options::{self, ApiOptions},
    output::{self, Format, one_line},
    state::State,
    storage,
};

#[derive(clap::Args)]
pub struct Options {
    /// Only this Service.
    #[arg(value_parser = api_options::name)]
    service: Option<String>,
    /// The Services of every namespace.
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "service"])]
    all_namespaces: bool,
    #[command(flatten)]
    api: ApiOptions,
}

#[derive(Serialize)]
struct ServiceReport {
    namespace: String,
    name: String,
    #[serde(flatten)]
    state: State,
    /// How the latest rollout by a strategy has gone, once the new Revision has all traffic.
    rollout: Option<String>,
    /// The newest first.
    revisions: Vec<RevisionReport>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RevisionReport {
    name: String,
    #[serde(flatten)]
    state: State,
    percent: i64,
    tags: Vec<String>,
    /// Only a Wasm revision has one.
    isolation: Option<Isolation>,
    isolation_reason: Option<String>,
    /// Why a shared revision runs with outdated variables or files.
    source_trouble: Option<String>,
    /// For a shared revision, these two count its instances in the runner.
    pods: i32,
    desired_pods: i32,
    queued: i32,
    scaling_reason: String,
    policy: Option<String>,
    /// What keeps the policy from working as it should.
    policy_trouble: Option<String>,
    shadow: Option<ShadowStatus>,
    /// Present while a pod is in standby.
    standby: Option<StandbyStatus>,
    /// Why the pods cannot stand by, or a reservation was not returned or restored.
    standby_trouble: Option<String>,
}

/// The error names the namespace that was searched.
pub async fn find(client: &Client, name: &str) -> anyhow::Result<Service> {
    let found = Api::<Service>::default_namespaced(client.clone()).get_opt(name).await?;
    found.with_context(|| format!("there is no Service {name:?} in the namespace {}", client.default_namespace()))
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let client = options.api.connect().await?;
    storage::warn_if_unwritable(&client).await?;
    let (services, selector) = match &options.service {
        Some(name) => (vec![find(&client, name).await?], format!("{}={name}", keys::SERVICE)),
        None => (list(&client, &options, "").await?, keys::SERVICE.into()),
    };
    let (mut revisions, autoscalers): (Vec<Revision>, Vec<PodAutoscaler>) =
        tokio::try_join!(list(&client, &options, &selector), list(&client, &options, &selector))?;
    revisions.sort_by_key(|revision| Reverse(revision.configuration_generation()));
    let autoscalers: HashMap<_, _> = autoscalers.iter().map(|autoscaler| (Key::of(autoscaler), autoscaler)).collect();
    let mut by_service = HashMap::<_, Vec<_>>::new();
    for revision in &revisions {
        by_service.entry(Key::from_label(revision, keys::SERVICE)).or_default().push(revision);
    }
    let own = |service| by_service.get(&Some(Key::of(service))).map_or(&[][..], Vec::as_slice);
    let reports: Vec<_> = services.iter().map(|service| report(service, own(service), &autoscalers)).collect();

    if options.api.output == Format::Json {
        return output::print_json(&json!({"services": reports}));
    }
    match (&reports[..], options.all_namespaces) {
        ([], true) => output::print_stderr("No Services."),
        ([], false) => {
            output::print_stderr(format_args!("No Services in the namespace {}.", client.default_namespace()))
        }
        _ => output::print(reports.iter().map(ServiceReport::text).collect::<Vec<_>>().join("\n\n"))?,
    }
    Ok(())
}

async fn list<K>(client: &Client, options: &Options, labels: &str) -> anyhow::Result<Vec<K>>
where
    K: Kind + kube::Resource<Scope = NamespaceResourceScope>,
{
    let api = if options.all_namespaces { Api::all(client.clone()) } else { Api::default_namespaced(client.clone()) };
    match api.list(&ListParams::default().labels(labels)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => anyhow::bail!("ebb is not installed on this cluster"),
        list => Ok(list?.items),
    }
}

fn report(service: &Service, revisions: &[&Revision], autoscalers: &HashMap<Key, &PodAutoscaler>) -> ServiceReport {
    let (key, status) = (Key::of(service), service.status.clone().unwrap_or_default());
    let revisions = revisions.iter().map(|&revision| {
        let name = revision.name_any();
        let targets = status.routing.traffic.iter().filter(|target| target.revision() == Some(&name));
        let scaling = autoscalers.get(&Key::of(revision)).and_then(|found| found.status.clone()).unwrap_or_default();
        let unavailable = revision.status.as_ref().and_then(|status| status.common.find(standby::AVAILABLE));
        let reservation =
            [RESERVATION_RETURNED, RESERVATION_RESTORED].into_iter().find_map(|it| scaling.common.find(it));
        let isolation = revision.status.as_ref().and_then(|status| status.isolation);
        let sharing = revision.status.as_ref().and_then(|status| status.common.find(SHARED_RUNNER));
        let outdated = revision.status.as_ref().and_then(|status| status.common.find(SOURCES_CURRENT));
        RevisionReport {
            isolation,
            source_trouble: outdated.map(|named| named.condition.message.clone()),
            isolation_reason: sharing.map(|named| named.condition.message.clone()).filter(|why| !why.is_empty()),
            standby_trouble: unavailable.or(reservation).map(|named| named.condition.message.clone()),
            standby: scaling.standby,
            state: State::of(&revision.metadata, revision.status.as_ref().map(|status| &status.common), None),
            percent: targets.clone().filter_map(|target| target.percent).sum(),
            tags: targets.filter_map(|target| target.tag().map(Into::into)).collect(),
            pods: scaling.actual_scale.unwrap_or(0),
            desired_pods: scaling.desired_scale.unwrap_or(0),
            queued: scaling.queued.unwrap_or(0),
            scaling_reason: scaling.latest_reason.or(scaling.reason).unwrap_or_default(),
            policy: scaling.policy,
            policy_trouble: scaling.common.find(POLICY_HEALTHY).map(|named| named.condition.message.clone()),
            shadow: scaling.shadow.map(|shadow| ShadowStatus { state: None, ..shadow }),
            name,
        }
    });
    ServiceReport {
        state: State::of(&service.metadata, Some(&status.common), status.routing.url.as_deref()),
        rollout: status.common.find(ROLLED_OUT).map(|named| named.condition.message.clone()),
        revisions: revisions.collect(),
        namespace: key.namespace,
        name: key.name,
    }
}

impl ServiceReport {
    fn text(&self) -> String {
        let isolations = || self.revisions.iter().filter_map(|revision| revision.isolation);
        let count = if isolations().any(|isolation| isolation == Isolation::Shared) { "INSTANCES" } else { "PODS" };
        let isolation = if isolations().next().is_some() { "ISOLATION" } else { "" };
        let heads = ["REVISION", "STATE", "TRAFFIC", count, "QUEUED", isolation, "POLICY", "LAST SCALING DECISION"];
        let mut rows = vec![heads.map(String::from)];
        rows.extend(self.revisions.iter().map(|revision| {
            let tags = revision.tags.iter().map(|tag| format!(" #{tag}"));
            [
                revision.name.clone(),
                revision.state.word().into(),
                format!("{}%{}", revision.percent, String::from_iter(tags)),
                format!("{}/{}", revision.pods, revision.desired_pods),
                revision.queued.to_string(),
                json!(revision.isolation).as_str().unwrap_or_default().into(),
                revision.policy.clone().unwrap_or_default(),
                one_line(&revision.scaling_reason),
            ]
        }));
        let table = output::table(&rows)
            .chain(self.revisions.iter().flat_map(RevisionReport::notes))
            .chain(self.rollout.as_deref().map(one_line))
            .map(|row| format!("\n  {row}"));
        format!("{}/{}: {}{}", self.namespace, self.name, self.state, String::from_iter(table))
    }
}

impl RevisionReport {
    fn notes(&self) -> impl Iterator<Item = String> {
        let shadow = self.shadow.as_ref().map(|shadow| {
            let ShadowStatus { policy, reason, more_pod_seconds: more, fewer_pod_seconds: fewer, .. } = shadow;
            let count = shadow.desired_scale.map_or("has no count".into(), |count| format!("would run {count}"));
            format!("The shadow {policy} {count} ({reason}); so far {more} pod-seconds more and {fewer} fewer.")
        });
        let standby =
            self.standby.as_ref().map(|it| format!("One pod is in standby, {} until {}.", it.mode, it.until.0));
        let isolation = self.isolation_reason.clone().filter(|_| self.isolation == Some(Isolation::Pod));
        let notes = [
            isolation,
            self.source_trouble.clone(),
            standby,
            self.standby_trouble.clone(),
            self.policy_trouble.clone(),
            shadow,
        ];
        notes.into_iter().flatten().map(|note| format!("{}: {}", self.name, one_line(&note)))
    }
}
