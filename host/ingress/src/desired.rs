//! What must exist for one class to serve one KIngress.

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{CERTIFICATE, Ingress},
    status::Condition,
};
use ebb_kube::{Environment, Key, dynamic::Subscription, managed::Desired};
use ebb_sandbox::ingress::{Gateway, XdsResource};

use crate::certificates;

#[derive(Default)]
pub struct DesiredState {
    pub objects: Vec<Desired>,
    pub xds: Vec<XdsResource>,
    pub gateways: Vec<Gateway>,
    /// Why this is not all that the KIngress asks for.
    pub failure: Option<Condition>,
    /// Why the gateway does not accept the objects, as the plugin has read from their statuses.
    pub rejection: Option<Condition>,
    /// Whether the plugin has yet to give a usable output, so that the objects from before a restart must stay.
    pub is_unknown: bool,
}

impl DesiredState {
    /// The class `ebb` needs only copies of the certificates, where the proxies can read them.
    pub async fn without_gateway(environment: &Environment, subscription: &Subscription, ingress: &Ingress) -> Self {
        let mut desired = Self::default();
        if environment.https_port.is_none() && !ingress.spec.tls.is_empty() {
            let message = "Nothing listens for HTTPS; start `ebb up` with --tls-port.";
            desired.failure = Some(Condition::failed("NoTLSPort", message));
        }
        for tls in &ingress.spec.tls {
            if let Ok(pair) = certificates::read(subscription, &Key::new(&tls.secret_namespace, &tls.secret_name)).await
            {
                let mut copy = pair.copy_to(&Key::new(SYSTEM_NAMESPACE, ingress.certificate_copy(tls)));
                copy.object["metadata"]["labels"][CERTIFICATE] = "true".into();
                desired.objects.push(copy);
            }
        }
        desired
    }
}
