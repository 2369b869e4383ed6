//! One class's configuration for one KIngress. The plugin is called only when its input has changed.

use std::{collections::BTreeSet, sync::Arc};

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{CERTIFICATE, Ingress},
    names,
    status::Condition,
};
use ebb_kube::{
    Key,
    dynamic::{KindName, Selector, Subscription, Unavailable, WatchScope},
    managed::{
        Desired, {self},
    },
};
use ebb_plugins::classes::{Class, Setup};
use ebb_sandbox::ingress::{Failure, Gateway, Input, Output, Read, XdsResource};

use super::{
    Task, certificates,
    input::{
        Prepared, {self},
    },
    xds,
};
use crate::context::Context;

/// What a plugin last answered.
pub struct Answer {
    class: Arc<Class>,
    input_hash: String,
    /// The last that was allowed. After a failure it stays in force.
    good: Option<Arc<Allowed>>,
    failure: Option<Condition>,
}

struct Allowed {
    /// Without its objects.
    output: Output,
    /// As JSON, which takes a fraction of the memory, each with whether it is a part.
    objects: Vec<(String, bool)>,
    kinds: BTreeSet<KindName>,
}

#[derive(Default)]
pub struct Plan {
    pub objects: Vec<Desired>,
    pub xds: Vec<XdsResource>,
    pub gateways: Vec<Gateway>,
    /// Why the plan is not what the KIngress asks for.
    pub trouble: Option<Condition>,
    pub rejected: Option<Condition>,
    /// Whether nothing is known of what the class wants, so that what it wrote earlier must stay.
    pub is_blank: bool,
}

/// The class `ebb` needs only the certificates, where the proxies can read them.
pub async fn direct(context: &Context, subscription: &Subscription, ingress: &Ingress) -> Plan {
    let mut plan = Plan::default();
    if context.cluster.environment.https_port.is_none() && !ingress.spec.tls.is_empty() {
        plan.trouble =
            Some(Condition::failed("NoTLSPort", "Nothing listens for HTTPS; start `ebb up` with --tls-port."));
    }
    for tls in &ingress.spec.tls {
        if let Ok(pair) = certificates::read(subscription, &Key::new(&tls.secret_namespace, &tls.secret_name)).await {
            let mut copy = pair.copy_to(&Key::new(SYSTEM_NAMESPACE, ingress.certificate_copy(tls)));
            copy.object["metadata"]["labels"][CERTIFICATE] = "true".into();
            plan.objects.push(copy);
        }
    }
    plan
}

pub async fn setup(context: &Context, class: &Arc<Class>) -> Result<Arc<Setup>, Condition> {
    let (config, class) = (context.cluster.config(), class.clone());
    match class.known_setup(&config) {
        Some(setup) => Ok(setup),
        None => {
            let setup = context.plugins.calls.run(&class.callee(), "", move || class.setup(&config)).await;
            setup.map_err(|error| Condition::failed("PluginFailed", error.to_string()))?
        }
    }
}

pub async fn translate(
    context: &Context,
    subscription: &Subscription,
    class: &Arc<Class>,
    setup: &Setup,
    prepared: &Prepared,
    last: Option<Arc<Answer>>,
) -> Arc<Answer> {
    let good = last.as_ref().and_then(|last| last.good.clone());
    let failed = |input_hash, condition| {
        Arc::new(Answer { class: class.clone(), input_hash, good: good.clone(), failure: Some(condition) })
    };
    let own = input::key(&prepared.kingress.name);
    let mut observed = Vec::new();
    for read in &setup.needs.reads {
        match observe(subscription, class, read, &own).await {
            Ok(objects) => observed.extend(objects),
            Err(condition) => return failed(String::new(), condition),
        }
    }
    let mut written = Vec::new();
    for kind in Vec::from_iter(good.iter().flat_map(|good| &good.kinds)) {
        let found = subscription
            .list(managed::scope(kind), Selector::Owner(Task::Ingress(own.clone()).owner()))
            .await
            .unwrap_or_default();
        written.extend(found.iter().filter(|found| found.has_status).map(|found| found.json.clone()));
    }

    let (kingress, configuration) = (prepared.kingress.clone(), setup.configuration.clone());
    let input = Input {
        kingress,
        configuration,
        cluster_domain: context.cluster.environment.cluster_domain.clone(),
        observed,
        written,
    };
    let input_hash = names::hash(format!("{input:?}"));
    if let Some(last) = last.filter(|last| last.input_hash == input_hash && Arc::ptr_eq(&last.class, class)) {
        return last;
    }
    tracing::debug!("calling the ingress plugin {} for {own}", class.name);
    let callee = class.clone();
    match context.plugins.calls.run(&class.callee(), &own.namespace, move || call(&callee, &input)).await {
        Ok(Ok(allowed)) => {
            Arc::new(Answer { class: class.clone(), input_hash, good: Some(allowed.into()), failure: None })
        }
        Ok(Err(condition)) => failed(input_hash, condition),
        Err(error) => failed(input_hash, class.failed("PluginFailed", format_args!("failed: {error}"))),
    }
}

async fn observe(subscription: &Subscription, class: &Class, read: &Read, own: &Key) -> Result<Vec<String>, Condition> {
    class.grants.check_read(read, &own.namespace).map_err(|what| class.failed("NotGranted", what))?;
    // One watch serves the KIngresses of every namespace.
    let scope =
        WatchScope { namespace: read.namespace.clone(), ..WatchScope::of(&read.kind.api_version, &read.kind.kind) };
    let is_namespaced = subscription.kind(scope.clone()).await.map_or(true, |resource| resource.is_namespaced);
    let namespace = read.namespace.as_ref().unwrap_or(&own.namespace);
    let selector = match &read.name {
        _ if read.kind.kind == "Namespace" && !is_namespaced => Selector::Object(Key::new("", namespace)),
        Some(name) if is_namespaced => Selector::Object(Key::new(namespace, name)),
        None if is_namespaced => Selector::Namespace(namespace.clone()),
        name => {
            let everywhere = Read { namespace: Some("any".into()), ..read.clone() };
            class
                .grants
                .check_read(&everywhere, "")
                .map_err(|_| class.failed("NotGranted", "reads a kind of cluster scope with no grant for *"))?;
            name.as_ref().map_or(Selector::Namespace(String::new()), |name| Selector::Object(Key::new("", name)))
        }
    };
    match subscription.list(scope, selector).await {
        Err(Unavailable::NotInstalled(_)) => Ok(Vec::new()),
        found => Ok(found?.iter().map(|found| found.json.clone()).collect()),
    }
}

fn call(class: &Class, input: &Input) -> Result<Allowed, Condition> {
    let answer = class
        .translator()?
        .translate(input)
        .map_err(|error| class.failed("PluginFailed", format_args!("failed: {error}")))?;
    let mut output = answer.map_err(condition)?;
    let wanted = class.grants.check(&output, &input.kingress);
    let wanted =
        wanted.map_err(|what| class.failed("NotGranted", format_args!("{what}, so none of its output is used")))?;
    output.objects = Vec::new();
    let kinds = wanted.iter().filter(|one| !one.is_part).map(|one| one.kind.clone()).collect();
    Ok(Allowed { output, kinds, objects: wanted.iter().map(|one| (one.object.to_string(), one.is_part)).collect() })
}

fn condition(Failure { reason, message }: Failure) -> Condition {
    let is_word = (1..=64).contains(&reason.len()) && reason.bytes().all(|byte| byte.is_ascii_alphanumeric());
    Condition::failed(if is_word { reason } else { "PluginRefused".into() }, message)
}

impl Answer {
    /// Adds the keys that the plugin could only name.
    pub async fn plan(&self, subscription: &Subscription) -> Plan {
        let mut plan = Plan { trouble: self.failure.clone(), is_blank: self.good.is_none(), ..Plan::default() };
        let Some(Allowed { output, objects, .. }) = self.good.as_deref() else { return plan };
        let parsed = objects.iter().map(|(json, is_part)| Desired {
            is_part: *is_part,
            ..Desired::whole(serde_json::from_str(json).unwrap_or_default())
        });
        for copy in &output.secrets {
            match certificates::read(subscription, &input::key(&copy.source)).await {
                Ok(pair) => plan.objects.push(pair.copy_to(&input::key(&copy.destination))),
                Err(condition) => plan.trouble = plan.trouble.or(Some(condition)),
            }
        }
        plan.objects.extend(parsed);
        plan.xds.clone_from(&output.xds);
        for secret in &output.xds_secrets {
            match certificates::read(subscription, &input::key(&secret.source)).await {
                Ok(pair) => plan.xds.push(xds::secret(&secret.name, pair)),
                Err(condition) => plan.trouble = plan.trouble.or(Some(condition)),
            }
        }
        Plan { gateways: output.gateways.clone(), rejected: output.rejected.clone().map(condition), ..plan }
    }
}
