//! Decides by its sender's address whether a request is let in. Each request is checked, so a change of the rules holds
//! on connections that are already open.

use std::{net::IpAddr, sync::Arc, time::Duration};

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    access::{AccessRules, Caller, GatewayRole, Workload},
    keys,
};
use http::HeaderMap;

use crate::{
    backend::Backend,
    error::RequestError,
    listener_role::ListenerRole,
    origin::last_forwarded_for,
    pod_index::{PodIndex, PodRecord},
    trust::Trust,
};

/// A pod can send before the kubelet has published its address, which takes a second or, on a busy node, a few.
pub const UNKNOWN_ADDRESS_WAIT: Duration = Duration::from_secs(5);

/// A client may hear of a new gateway a moment before this proxy's watches do.
const NEW_GATEWAY_WAIT: Duration = Duration::from_secs(2);

/// What a Route asks of the requests for one of its names, by whichever host they come.
pub struct Restrictions {
    /// An error lists the mistakes in the annotations, and lets nobody in.
    pub rules: Result<AccessRules, String>,
    /// Whether the name has no public host of its own.
    pub is_private: bool,
}

impl Restrictions {
    pub fn new(annotations: &Entries, is_private: bool) -> Self {
        let rules = AccessRules::parse(annotations).map_err(|faults| faults.to_string().replace('\n', "; "));
        Self { rules, is_private }
    }
}

pub struct Refusal {
    pub error: RequestError,
    /// For how long after its arrival the request should be checked again, since the proxy may learn more of its sender.
    pub wait: Duration,
    pub backend: Option<Arc<Backend>>,
    /// For the Service's owner: who was refused. Replicas of one pod have the same name here.
    pub caller: Option<String>,
}

/// One request, and what the proxy knows of senders.
pub struct Sender<'a> {
    pub listener: ListenerRole,
    /// The other end of the connection.
    pub hop: IpAddr,
    /// The client according to trusted hops. It decides only whether a request for a public host comes from a pod.
    pub client: IpAddr,
    pub headers: &'a HeaderMap,
    pub pods: &'a PodIndex,
    pub trust: &'a Trust,
}

impl Sender<'_> {
    pub fn check_listener(&self) -> Result<(), Box<Refusal>> {
        if self.listener != ListenerRole::Gateway || self.trust.may_use_gateway_port(self.hop) {
            return Ok(());
        }
        let is_known = !self.trust.is_incomplete && self.pods.latest_at(self.hop).is_some_and(|pod| !pod.is_deleting);
        let wait = if is_known { NEW_GATEWAY_WAIT } else { UNKNOWN_ADDRESS_WAIT };
        Err(Refusal { error: RequestError::NotGateway(self.hop), wait, backend: None, caller: None }.into())
    }

    /// Applies `ebb.dev/allow-callers`, and the NetworkPolicies unless the host is a public one of a public Service.
    pub fn check_caller(
        &self,
        restrictions: &Restrictions,
        backend: &Arc<Backend>,
        is_public_host: bool,
    ) -> Result<(), Box<Refusal>> {
        let refuse = |error, wait, caller| Box::new(Refusal { error, wait, backend: Some(backend.clone()), caller });
        let rules = restrictions.rules.as_ref();
        let rules =
            rules.map_err(|faults| refuse(RequestError::BadAccessRules(faults.clone()), Duration::ZERO, None))?;
        let isolation =
            (!is_public_host || restrictions.is_private).then(|| backend.isolation.read().clone()).flatten();
        if isolation.is_none() && rules.callers.is_none() {
            return Ok(());
        }
        let address = match self.listener {
            ListenerRole::Internal => self.inside_caller().map_err(|(error, wait)| refuse(error, wait, None))?,
            _ if self.is_from_pod() => self.client,
            _ => return Ok(()),
        };

        let pod = self.pods.latest_at(address);
        let workload = pod.filter(|pod| !pod.uses_host_network).map(|pod| &*pod.workload);
        if workload.is_some_and(is_proxy) {
            let error = RequestError::UnknownCaller("the request has passed ebb's proxy before, by a plain Service");
            return Err(refuse(error, Duration::ZERO, None));
        }
        let namespace = workload.and_then(|workload| self.pods.namespaces.get(&*workload.namespace));
        let caller = Caller { address, pod: workload.zip(namespace) };
        let rule = match (&isolation, &rules.callers) {
            (Some(isolation), _) if !isolation.admits(caller) => isolation.description.clone(),
            (_, Some(allowed)) if !workload.is_some_and(|it| allowed.admits(it)) => keys::ALLOW_CALLERS.into(),
            _ => return Ok(()),
        };
        // The address of a pod that is being deleted may already be another's.
        let is_known = pod.is_some_and(|pod| pod.uses_host_network || (!pod.is_deleting && namespace.is_some()));
        let wait = if is_known { Duration::ZERO } else { UNKNOWN_ADDRESS_WAIT };
        let group = workload.map_or(address.to_string(), |it| format!("{}/{}", it.namespace, it.service_account));
        Err(refuse(RequestError::CallerRefused { caller: describe(address, pod), rule }, wait, Some(group)))
    }

    /// Only a local gateway can name another caller, and only by the address that it has added itself. `trusted-proxies`
    /// does not count, since a range there may include pods.
    fn inside_caller(&self) -> Result<IpAddr, (RequestError, Duration)> {
        let unknown = |why| (RequestError::UnknownCaller(why), Duration::ZERO);
        if !self.pods.knows_callers {
            Err(unknown("under `ebb up` all callers have one address"))
        } else if self.trust.is_incomplete {
            Err((RequestError::GatewaysUnknown, UNKNOWN_ADDRESS_WAIT))
        } else if self.trust.has_role(self.hop, GatewayRole::Local) {
            last_forwarded_for(self.headers).ok_or_else(|| unknown("the local gateway has sent no X-Forwarded-For"))
        } else if self.trust.has_role(self.hop, GatewayRole::OutsideLocal) {
            Err(unknown("the request has passed a local gateway that ebb does not configure"))
        } else {
            Ok(self.hop)
        }
    }

    fn is_from_pod(&self) -> bool {
        self.pods.latest_at(self.client).is_some_and(|pod| !pod.uses_host_network)
            && !self.trust.may_use_gateway_port(self.client)
    }
}

/// Nearly every policy admits the proxies, so a request must not gain their identity by being sent back to one.
fn is_proxy(workload: &Workload) -> bool {
    &*workload.namespace == SYSTEM_NAMESPACE && workload.labels.get(keys::COMPONENT) == Some("proxy")
}

fn describe(address: IpAddr, pod: Option<&PodRecord>) -> String {
    match pod {
        None => format!("the address {address} (no pod has it)"),
        Some(pod) if pod.uses_host_network => format!("the address {address} (a node's)"),
        Some(PodRecord { name, workload, .. }) => {
            format!("the pod {}/{name} ({address}, service account {})", workload.namespace, workload.service_account)
        }
    }
}
