//! Asks each pod of a KIngress's gateways for each of its hosts, until all serve the current version.

mod request;

use std::{
    collections::BTreeSet,
    net::IpAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_api::{ingress::Ingress, status::Condition};
use ebb_kube::{Key, dynamic::Subscription};
use ebb_sandbox::ingress::{Gateway, Kingress};
use futures::future::join_all;
use k8s_openapi::api::core::v1::ServicePort;
use parking_lot::Mutex;
use request::Probe;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Ingresses, Task, backends, input,
    reconcile::{Memory, Standing},
    status::WAITING,
};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A gateway takes a moment to follow a change, which is not worth a word in the status.
const QUIET_TRIES: u32 = 5;

/// How many probes are under way at once.
static TURNS: Semaphore = Semaphore::const_new(64);

pub struct Probing {
    probes: Vec<Probe>,
    /// `Ok` once all have passed, and until then why one fails, if that has lasted.
    state: Arc<Mutex<Result<(), Option<String>>>>,
    _task: AbortOnDropHandle<()>,
}

async fn ports(subscription: &Subscription, gateway: &Gateway) -> Result<Option<Vec<ServicePort>>, Condition> {
    let service = backends::service(subscription, &input::key(&gateway.service)).await?;
    Ok(service.map(|service| service.spec.and_then(|spec| spec.ports).unwrap_or_default()))
}

fn plain_port(ports: &[ServicePort]) -> Option<&ServicePort> {
    let is_named = |port: &&ServicePort| matches!(port.name.as_deref(), Some("http" | "http2"));
    ports.iter().find(|port| port.port == 80).or_else(|| ports.iter().find(is_named))
}

fn secure_port(ports: &[ServicePort]) -> Option<&ServicePort> {
    ports
        .iter()
        .find(|port| port.port == 443)
        .or_else(|| ports.iter().find(|port| port.name.as_deref() == Some("https")))
}

/// Of all of a gateway's pods, ready or not.
pub async fn addresses(subscription: &Subscription, gateway: &Gateway) -> BTreeSet<IpAddr> {
    let ports = ports(subscription, gateway).await.ok().flatten().unwrap_or_default();
    let Some(port) = plain_port(&ports).or(secure_port(&ports)) else { return BTreeSet::new() };
    let members = backends::members(subscription, &input::key(&gateway.service), port).await;
    members.iter().flatten().map(|member| member.address.ip()).collect()
}

pub async fn condition(
    ingresses: &Ingresses,
    ingress: &Ingress,
    standing: &Standing,
    is_proved: bool,
    subscription: &Subscription,
    memory: &mut Memory,
) -> Condition {
    let (earlier, mut probes) = (memory.probing.take(), Vec::new());
    let (Some(kingress), Some(class)) = (&standing.kingress, ingresses.context.plugins.classes.get(ingress.class()))
    else {
        return Condition::ok();
    };
    for gateway in &standing.plan.gateways {
        match plan(subscription, gateway, kingress, &standing.hash, &class.settings()).await {
            Ok(more) => probes.extend(more),
            Err(condition) if condition.is_false() || !is_proved => return condition,
            Err(_) => {}
        }
    }
    if is_proved || probes.is_empty() {
        return Condition::ok();
    }

    let (queue, task) = (ingresses.queue.clone(), Task::Ingress(Key::of(ingress)));
    let wake = move || queue.add(task.clone());
    let probing = earlier.filter(|earlier| earlier.probes == probes).unwrap_or_else(|| Probing::start(probes, wake));
    let state = memory.probing.insert(probing).state.lock().clone();
    match (state, ingresses.xds.rejection(ingress.class())) {
        (Ok(()), _) => Condition::ok(),
        (Err(None), _) => Condition::waiting(WAITING, "Waiting for the gateway to serve every host."),
        (Err(_), Some(cause)) => {
            Condition::failed("Rejected", format!("The gateway rejects its configuration: {cause}"))
        }
        (Err(Some(cause)), None) => {
            Condition::waiting("ProbeFailed", format!("The gateway does not serve this yet: {cause}."))
        }
    }
}

async fn plan(
    subscription: &Subscription,
    gateway: &Gateway,
    kingress: &Kingress,
    hash: &str,
    settings: &str,
) -> Result<Vec<Probe>, Condition> {
    let rules = || kingress.rules.iter().filter(|rule| rule.visibility == gateway.visibility);
    let (key, mut probes) = (input::key(&gateway.service), Vec::new());
    if rules().next().is_none() {
        return Ok(probes);
    }
    let missing = |what: &str| {
        Condition::failed(
            "GatewayMissing",
            format!("The gateway's Service {key} {what}. Install the gateway, or see {settings}."),
        )
    };
    let ports = ports(subscription, gateway).await?.ok_or_else(|| missing("does not exist"))?;
    for (rule, host) in Vec::from_iter(rules().flat_map(|rule| rule.hosts.iter().map(move |host| (rule, host)))) {
        // The last of the probes' own paths is the most general.
        let Some(path) = rule.paths.get((rule.paths.len() / 2).saturating_sub(1)) else { continue };
        let has_tls = kingress.tls.iter().any(|tls| tls.hosts.contains(host));
        let secure = has_tls.then(|| secure_port(&ports).ok_or_else(|| missing("has no port 443"))).transpose()?;
        let plain = plain_port(&ports).or(secure).ok_or_else(|| missing("has no port 80"))?;
        for port in [Some(plain), secure.filter(|secure| *secure != plain)].into_iter().flatten() {
            let mut members = backends::members(subscription, &key, port).await?;
            members.retain(|member| member.is_ready);
            if members.is_empty() {
                return Err(Condition::waiting(
                    "GatewayDown",
                    format!("The gateway's Service {key} has no ready pod."),
                ));
            }
            probes.extend(members.iter().map(|member| Probe {
                address: member.address,
                host: host.clone(),
                path: if path.prefix == "/" { "/healthz".into() } else { path.prefix.clone() },
                headers: path.match_headers.clone(),
                hash: hash.into(),
                is_secure: Some(port) == secure,
                proxy_protocol: gateway.proxy_protocol,
                reaches_proxy: path.splits.iter().all(|split| split.service.name == ebb_api::ingress::BACKEND),
            }));
        }
    }
    Ok(probes)
}

impl Probing {
    fn start(probes: Vec<Probe>, wake: impl Fn() + Send + 'static) -> Arc<Self> {
        let state = Arc::new(Mutex::new(Err(None)));
        let task = tokio::spawn(persist(probes.clone(), Arc::downgrade(&state), wake));
        Arc::new(Self { probes, state, _task: AbortOnDropHandle::new(task) })
    }
}

async fn persist(mut left: Vec<Probe>, state: Weak<Mutex<Result<(), Option<String>>>>, wake: impl Fn()) {
    for tries in 0.. {
        let outcomes = join_all(left.iter().map(async |probe| {
            let _turn = TURNS.acquire().await;
            probe.send().await
        }));
        let failed = outcomes
            .await
            .into_iter()
            .zip(std::mem::take(&mut left))
            .filter_map(|(outcome, probe)| Some((outcome.err()?, probe)));
        let causes: Vec<_>;
        (causes, left) = failed.unzip();
        let now = causes.into_iter().next().map_or(Ok(()), |cause| Err((tries >= QUIET_TRIES).then_some(cause)));
        if state.upgrade().is_some_and(|state| std::mem::replace(&mut *state.lock(), now.clone()) != now) {
            wake();
        }
        if left.is_empty() {
            return;
        }
        tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE.mul_f32(1.5_f32.powi(tries.min(20) as i32)))).await;
    }
}
