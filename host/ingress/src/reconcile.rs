//! One KIngress: what each of its classes wants, and putting that in place.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use ebb_api::{
    faults::Faults,
    ingress::{EBB_CLASS, Ingress, Upstream},
    status::Condition,
    validation::check_ingress,
};
use ebb_kube::{
    Key,
    dynamic::{KindName, Subscription},
    managed::ManagedObjects,
    queue::{BLOCKED_RETRY, Outcome},
};
use ebb_sandbox::ingress::{Kingress, Visibility};
use tokio::time::Instant;

use super::{
    Ingresses, Task, input,
    probe::{
        Probing, {self},
    },
    proxy_service, status,
    translation::{
        Answer, Plan, {self},
    },
};

/// An object that was written just before its owner went may take this long to show in a watch.
const LINGER: Duration = Duration::from_secs(30);

/// What is kept of a task from one time to the next.
#[derive(Clone, Default)]
pub struct Memory {
    pub subscription: Option<Arc<Subscription>>,
    /// Every kind that may have objects of its.
    pub kinds: BTreeSet<KindName>,
    gone_since: Option<Instant>,
    /// By class.
    answers: BTreeMap<String, Arc<Answer>>,
    pub probing: Option<Arc<Probing>>,
    pub rejected_since: Option<Instant>,
    pub unreported_since: Option<Instant>,
}

impl Memory {
    /// Returns when to look at an owner that is gone for the last time.
    pub fn note_presence(&mut self, is_present: bool) -> Option<Duration> {
        self.gone_since = (!is_present).then(|| self.gone_since.unwrap_or_else(Instant::now));
        self.gone_since.map(|_| LINGER).filter(|_| !self.is_spent())
    }

    pub fn is_spent(&self) -> bool {
        self.gone_since.is_some_and(|since| self.kinds.is_empty() || since.elapsed() >= LINGER)
    }
}

/// How a KIngress stands with the class that it names.
#[derive(Default)]
pub struct Standing {
    pub plan: Plan,
    pub kingress: Option<Kingress>,
    /// What its probes must answer.
    pub hash: String,
    pub upstreams: BTreeMap<String, Upstream>,
}

pub async fn reconcile(ingresses: &Ingresses, key: &Key, subscription: &Subscription, memory: &mut Memory) -> Outcome {
    let (context, cluster) = (&ingresses.context, &ingresses.context.cluster);
    let ingress = cluster.ingresses.get_live(key);
    let linger = memory.note_presence(ingress.is_some());
    let mut standings = BTreeMap::new();
    if let Some(ingress) = &ingress {
        for class in ingress.classes() {
            if context.plugins.classes.is_claimed(class) {
                standings.insert(class, stand(ingresses, ingress, class, subscription, memory).await);
            }
        }
    }
    memory.answers.retain(|class, _| standings.contains_key(class.as_str()));
    ingresses
        .xds
        .set(key, standings.iter_mut().map(|(class, one)| (class.to_string(), std::mem::take(&mut one.plan.xds))));
    let mut used = Vec::new();
    for gateway in Vec::from_iter(standings.values().flat_map(|standing| &standing.plan.gateways)) {
        let is_local = gateway.visibility == Visibility::ClusterLocal;
        used.push(((input::key(&gateway.service), is_local), probe::addresses(subscription, gateway).await));
    }
    if ingresses.gateways.set(key, used) {
        ingresses.publish_trust();
    }
    ingresses.has_seen(Some(key));
    if !ingresses.is_leading() {
        memory.probing = None;
        return Ok(linger);
    }

    let managed = ManagedObjects { client: &cluster.client, subscription, owner: &Task::Ingress(key.clone()).owner() };
    let (mut wanted, mut again) = (Vec::new(), linger);
    for (class, Standing { plan, .. }) in &mut standings {
        memory.kinds.extend(plan.objects.iter().map(|one| one.kind.clone()));
        let awaits_service =
            *class != EBB_CLASS && ingress.as_deref().is_some_and(ebb_kube::indexes::needs_proxy_service);
        let waiting =
            if awaits_service { proxy_service::wait_for(subscription, &key.namespace).await.err() } else { None };
        let refusal = if waiting.is_none() { managed.apply(&plan.objects).await? } else { None };
        again = again.or(refusal.as_ref().map(|_| BLOCKED_RETRY));
        plan.trouble = plan.trouble.take().or(refusal).or(waiting);
        wanted.append(&mut plan.objects);
    }
    if standings.values().all(|standing| !standing.plan.is_blank) {
        managed.prune(&memory.kinds, &wanted).await?;
    }
    let Some(ingress) = &ingress else {
        memory.probing = None;
        return Ok(again);
    };
    Ok(status::report(ingresses, ingress, &standings, subscription, memory).await?.or(again))
}

async fn stand(
    ingresses: &Ingresses,
    ingress: &Ingress,
    name: &str,
    subscription: &Subscription,
    memory: &mut Memory,
) -> Standing {
    let (context, faults) = (&ingresses.context, Faults::default());
    check_ingress(ingress, &faults.root());
    let invalid =
        faults.into_result().map_err(|faults| Condition::failed("InvalidSpec", faults.to_string().replace('\n', "; ")));
    let class = context.plugins.classes.get(name);
    let setup = match (invalid, &class) {
        (Err(condition), _) => Err(condition),
        (Ok(()), Some(class)) => translation::setup(context, class).await.map(Some),
        (Ok(()), None) => Ok(None),
    };
    let last = memory.answers.get(name).cloned();
    let setup = match (setup, &last) {
        (Ok(setup), _) => setup,
        (Err(condition), Some(last)) => {
            return Standing {
                plan: Plan { trouble: Some(condition), ..last.plan(subscription).await },
                ..Standing::default()
            };
        }
        (Err(condition), None) => {
            return Standing {
                plan: Plan { trouble: Some(condition), is_blank: true, ..Plan::default() },
                ..Standing::default()
            };
        }
    };

    let prepared = input::prepare(context, subscription, ingress, setup.as_deref()).await;
    let mut plan = match class.zip(setup) {
        Some((class, setup)) => {
            ingresses.xds.set_up(name, &setup);
            let answer = translation::translate(context, subscription, &class, &setup, &prepared, last).await;
            memory.answers.insert(name.into(), answer.clone());
            answer.plan(subscription).await
        }
        None => translation::direct(context, subscription, ingress).await,
    };
    plan.trouble = plan.trouble.or(prepared.trouble);
    Standing { plan, kingress: Some(prepared.kingress), hash: prepared.hash, upstreams: prepared.upstreams }
}
