//! What one class makes of one KIngress.

use std::{collections::BTreeMap, sync::Arc};

use ebb_api::{
    faults::Faults,
    ingress::{EBB_CLASS, Ingress},
    status::Condition,
    validation::check_ingress,
};
use ebb_plugins::classes::{Class, Setup};

use crate::{
    context::Context,
    desired::DesiredState,
    input::{self, Prepared},
    setup,
    shared::Reconciliation,
    translation::{self, Translation},
};

pub struct ClassResult {
    /// `None` for the class `ebb`.
    pub plugin: Option<Arc<Class>>,
    /// `None` if the KIngress or the plugin's configuration is invalid.
    pub input: Option<Prepared>,
    pub desired: DesiredState,
}

/// `None` if another controller serves the class. `translations` holds the last one of each class.
pub async fn evaluate(
    pass: &Reconciliation<'_>,
    ingress: &Ingress,
    class: &str,
    translations: &mut BTreeMap<String, Arc<Translation>>,
) -> Option<ClassResult> {
    let (context, subscription) = (&*pass.shared.context, pass.subscription);
    // Looked up once, since the Plugin may be deleted at any moment.
    let plugin = context.plugins.classes.of_class(class);
    if plugin.is_none() && class != EBB_CLASS {
        return None;
    }
    let last = translations.get(class).cloned();
    let setup = match validate(context, ingress, plugin.as_ref()).await {
        Ok(setup) => setup,
        Err(failure) => {
            let desired = match last {
                Some(last) => last.desired_state(subscription).await,
                None => DesiredState { is_unknown: true, ..DesiredState::default() },
            };
            return Some(ClassResult {
                plugin,
                input: None,
                desired: DesiredState { failure: Some(failure), ..desired },
            });
        }
    };

    let input = input::prepare(context, subscription, ingress, setup.as_deref()).await;
    let mut desired = match plugin.as_ref().zip(setup) {
        Some((plugin, setup)) => {
            pass.shared.xds.set_setup(class, &setup);
            let translation =
                translation::translate(context, subscription, plugin, &setup, &input.kingress, last).await;
            translations.insert(class.into(), translation.clone());
            translation.desired_state(subscription).await
        }
        None => DesiredState::without_gateway(&context.cluster.environment, ingress),
    };
    desired.failure = desired.failure.take().or_else(|| input.failure.clone());
    desired.failure = desired.failure.take().or(desired.local_tls_failure(ingress));
    Some(ClassResult { plugin, input: Some(input), desired })
}

/// Checks the KIngress, and the configuration of its plugin if it has one.
async fn validate(
    context: &Context,
    ingress: &Ingress,
    plugin: Option<&Arc<Class>>,
) -> Result<Option<Arc<Setup>>, Condition> {
    check_spec(ingress)?;
    let Some(plugin) = plugin else { return Ok(None) };
    setup::current(context, plugin).await.map(Some)
}

fn check_spec(ingress: &Ingress) -> Result<(), Condition> {
    let faults = Faults::default();
    check_ingress(ingress, &faults.root());
    faults.into_result().map_err(|faults| Condition::failed("InvalidSpec", faults.to_string().replace('\n', "; ")))
}
