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
use ebb_kube::Key;
use ebb_sandbox::ingress::{Kingress, Visibility};
use tokio::time::Instant;

use super::{
    Ingresses, Task, input,
    probe::{self, Probing},
    proxy_service, status,
    translation::{self, Answer, Plan},
};
use crate::{
    objects::{Keeper, Kind},
    observer::Interest,
    queue::Outcome,
    reconcile::{BLOCKED_RETRY, live},
};

/// An object that was written just before its owner went may take this long to show in a watch.
const LINGER: Duration = Duration::from_secs(30);

/// What is kept of a task from one time to the next.
#[derive(Clone, Default)]
pub struct Memory {
    pub interest: Option<Arc<Interest>>,
    /// Every kind that may have objects of its.
    pub kinds: BTreeSet<Kind>,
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

pub async fn reconcile(ingresses: &Ingresses, key: &Key, interest: &Interest, memory: &mut Memory) -> Outcome {
    let (controller, cluster) = (&ingresses.controller, &ingresses.controller.cluster);
    let ingress = live(&cluster.ingresses, key);
    let linger = memory.note_presence(ingress.is_some());
    let mut standings = BTreeMap::new();
    for (ingress, class) in
        ingress.iter().flat_map(|ingress| ingress.classes().into_iter().map(move |class| (ingress, class)))
    {
        if controller.classes.is_claimed(class) {
            standings.insert(class, stand(ingresses, ingress, class, interest, memory).await);
        }
    }
    memory.answers.retain(|class, _| standings.contains_key(class.as_str()));
    ingresses
        .xds
        .set(key, standings.iter_mut().map(|(class, one)| (class.to_string(), std::mem::take(&mut one.plan.xds))));
    let mut used = Vec::new();
    for gateway in standings.values().flat_map(|standing| &standing.plan.gateways) {
        let is_local = gateway.visibility == Visibility::ClusterLocal;
        used.push(((input::key(&gateway.service), is_local), probe::addresses(interest, gateway).await));
    }
    if ingresses.gateways.set(key, used) {
        ingresses.publish_trust();
    }
    ingresses.has_seen(Some(key));
    if !ingresses.is_leading() {
        memory.probing = None;
        return Ok(linger);
    }

    let keeper = Keeper { client: &cluster.client, interest, owner: &Task::Ingress(key.clone()).owner() };
    let (mut wanted, mut again) = (Vec::new(), linger);
    for (class, Standing { plan, .. }) in &mut standings {
        memory.kinds.extend(plan.objects.iter().map(|one| one.kind.clone()));
        let awaits_service = *class != EBB_CLASS && ingress.as_deref().is_some_and(proxy_service::is_needed);
        let waiting = if awaits_service { proxy_service::wait_for(interest, &key.namespace).await.err() } else { None };
        let refusal = if waiting.is_none() { keeper.apply(&plan.objects).await? } else { None };
        again = again.or(refusal.as_ref().map(|_| BLOCKED_RETRY));
        plan.trouble = plan.trouble.take().or(refusal).or(waiting);
        wanted.append(&mut plan.objects);
    }
    if standings.values().all(|standing| !standing.plan.is_blank) {
        keeper.prune(&memory.kinds, &wanted).await?;
    }
    let Some(ingress) = &ingress else {
        memory.probing = None;
        return Ok(again);
    };
    Ok(status::report(ingresses, ingress, &standings, interest, memory).await?.or(again))
}

async fn stand(
    ingresses: &Ingresses,
    ingress: &Ingress,
    name: &str,
    interest: &Interest,
    memory: &mut Memory,
) -> Standing {
    let (controller, faults) = (&ingresses.controller, Faults::default());
    check_ingress(ingress, &faults.root());
    let invalid =
        faults.into_result().map_err(|faults| Condition::failed("InvalidSpec", faults.to_string().replace('\n', "; ")));
    let class = controller.classes.get(name);
    let setup = match (invalid, &class) {
        (Err(condition), _) => Err(condition),
        (Ok(()), Some(class)) => translation::setup(controller, class).await.map(Some),
        (Ok(()), None) => Ok(None),
    };
    let last = memory.answers.get(name).cloned();
    let setup = match (setup, &last) {
        (Ok(setup), _) => setup,
        (Err(condition), Some(last)) => {
            return Standing {
                plan: Plan { trouble: Some(condition), ..last.plan(interest).await },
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

    let prepared = input::prepare(controller, interest, ingress, setup.as_deref()).await;
    let mut plan = match class.zip(setup) {
        Some((class, setup)) => {
            ingresses.xds.set_up(name, &setup);
            let answer = translation::translate(controller, interest, &class, &setup, &prepared, last).await;
            memory.answers.insert(name.into(), answer.clone());
            answer.plan(interest).await
        }
        None => translation::direct(controller, interest, ingress).await,
    };
    plan.trouble = plan.trouble.or(prepared.trouble);
    Standing { plan, kingress: Some(prepared.kingress), hash: prepared.hash, upstreams: prepared.upstreams }
}
