//! Has a plugin translate a KIngress. The plugin is called only when its input has changed.

use std::{collections::BTreeSet, sync::Arc};

use ebb_api::{names, status::Condition};
use ebb_kube::{
    dynamic::{KindName, Selector, Subscription},
    managed::{self, Desired},
};
use ebb_plugins::classes::{Class, Setup};
use ebb_sandbox::ingress::{Failure, Input, Kingress, Output};

use crate::{certificates, context::Context, desired::DesiredState, input, log, reads, work_item::WorkItem, xds};

/// The result of the last call of a plugin for one KIngress.
pub struct Translation {
    class: Arc<Class>,
    input_hash: String,
    /// Stays in force after a failure.
    last_good: Option<Arc<CheckedOutput>>,
    failure: Option<Condition>,
}

/// An output that the plugin's grants allow.
struct CheckedOutput {
    /// Without its objects.
    output: Output,
    /// Each with its [`Desired::is_part`]. As text, an object takes a fraction of the memory.
    objects: Vec<(String, bool)>,
    /// Of the whole objects, whose statuses the plugin is shown.
    kinds: BTreeSet<KindName>,
}

pub async fn translate(
    context: &Context,
    subscription: &Subscription,
    class: &Arc<Class>,
    setup: &Setup,
    kingress: &Kingress,
    last: Option<Arc<Translation>>,
) -> Arc<Translation> {
    let (key, last_good) = (input::key(&kingress.name), last.as_ref().and_then(|last| last.last_good.clone()));
    let translation = |input_hash, result: Result<CheckedOutput, Condition>| {
        let (last_good, failure) = match result {
            Ok(output) => (Some(Arc::new(output)), None),
            Err(failure) => (last_good.clone(), Some(failure)),
        };
        Arc::new(Translation { class: class.clone(), input_hash, last_good, failure })
    };
    let mut observed = Vec::new();
    for read in &setup.needs.reads {
        match reads::list(subscription, class, read, &key.namespace).await {
            Ok(objects) => observed.extend(objects),
            Err(failure) => return translation(String::new(), Err(failure)),
        }
    }
    let mut written = Vec::new();
    for kind in Vec::from_iter(last_good.iter().flat_map(|output| &output.kinds)) {
        let owner = Selector::Owner(WorkItem::Ingress(key.clone()).owner());
        let objects = subscription.list(managed::scope(kind), owner).await.unwrap_or_default();
        written.extend(objects.iter().filter(|object| object.has_status).map(|object| object.json.clone()));
    }

    let input = Input {
        kingress: kingress.clone(),
        configuration: setup.configuration.clone(),
        cluster_domain: context.cluster.environment.cluster_domain.clone(),
        observed,
        written,
    };
    let input_hash = names::hash(format!("{input:?}"));
    if let Some(last) = last.filter(|last| last.input_hash == input_hash && Arc::ptr_eq(&last.class, class)) {
        return last;
    }
    tracing::debug!(target: log::TRANSLATION, "calling the ingress plugin {} for {key}", class.name);
    let plugin = class.clone();
    let result = context.plugins.calls.run(&class.callee(), &key.namespace, move || call(&plugin, &input)).await;
    translation(
        input_hash,
        result.unwrap_or_else(|error| Err(class.failed("PluginFailed", format_args!("failed: {error}")))),
    )
}

/// Blocks.
fn call(class: &Class, input: &Input) -> Result<CheckedOutput, Condition> {
    let result = class.translator()?.translate(input);
    let result = result.map_err(|error| class.failed("PluginFailed", format_args!("failed: {error}")))?;
    let mut output = result.map_err(condition)?;
    let objects = class.grants.check(&output, &input.kingress);
    let objects =
        objects.map_err(|what| class.failed("NotGranted", format_args!("{what}, so none of its output is used")))?;
    output.objects = Vec::new();
    Ok(CheckedOutput {
        output,
        kinds: objects.iter().filter(|one| !one.is_part).map(|one| one.kind.clone()).collect(),
        objects: objects.iter().map(|one| (one.object.to_string(), one.is_part)).collect(),
    })
}

fn condition(Failure { reason, message }: Failure) -> Condition {
    let is_word = (1..=64).contains(&reason.len()) && reason.bytes().all(|byte| byte.is_ascii_alphanumeric());
    Condition::failed(if is_word { reason } else { "PluginRefused".into() }, message)
}

impl Translation {
    /// Adds the contents of the Secrets, which a plugin may name but never sees.
    pub async fn desired_state(&self, subscription: &Subscription) -> DesiredState {
        let mut desired = DesiredState { failure: self.failure.clone(), ..DesiredState::default() };
        let Some(CheckedOutput { output, objects, .. }) = self.last_good.as_deref() else {
            return DesiredState { is_unknown: true, ..desired };
        };
        for copy in &output.secrets {
            match certificates::read(subscription, &input::key(&copy.source)).await {
                Ok(pair) => desired.objects.push(pair.copy_to(&input::key(&copy.destination))),
                Err(failure) => desired.failure = desired.failure.or(Some(failure)),
            }
        }
        desired.objects.extend(objects.iter().map(|(json, is_part)| Desired {
            is_part: *is_part,
            ..Desired::whole(serde_json::from_str(json).unwrap_or_default())
        }));
        desired.xds.clone_from(&output.xds);
        for secret in &output.xds_secrets {
            match certificates::read(subscription, &input::key(&secret.source)).await {
                Ok(pair) => desired.xds.push(xds::secret(&secret.name, pair)),
                Err(failure) => desired.failure = desired.failure.or(Some(failure)),
            }
        }
        DesiredState { gateways: output.gateways.clone(), rejection: output.rejected.clone().map(condition), ..desired }
    }
}
