//! Has a rollout strategy check its parameters.

use ebb_api::{Entries, faults::Path, keys, names, rollout};
use ebb_kube::{Cluster, Key};
use ebb_plugins::Plugins;
use kube::core::ObjectMeta;

use crate::deferred::Deferred;

/// `versions` are the metadata of the new and of the old Service or Route.
pub fn check(
    cluster: &Cluster,
    plugins: &Plugins,
    deferred: &Deferred,
    namespace: &str,
    versions: [Option<&ObjectMeta>; 2],
    path: &Path,
) {
    let [new, old] = versions.map(|metadata| {
        let all = metadata.and_then(|metadata| metadata.annotations.clone()).unwrap_or_default();
        Entries::from_iter(all.into_iter().filter(|(key, _)| rollout::is_setting(key)))
    });
    let Some(name) = rollout::strategy(&new).filter(|name| new != old && names::is_host(name)) else { return };
    let answer = match plugins.strategies.get(name) {
        Some(plugin) => {
            let (callee, settings) = (plugin.callee.clone(), plugin.settings(&new));
            let answer = deferred.ask(callee, namespace, settings.clone(), move || plugin.configure(&settings));
            answer.unwrap_or_else(|pending| Err(pending.to_string()))
        }
        None if is_of_unknown_kind(cluster, name) => Err("it has not loaded yet".into()),
        None => {
            let names = Vec::from_iter(plugins.strategies.all().iter().map(|plugin| plugin.callee.name.clone()));
            let expected = format!("a rollout strategy of `kubectl get plugins` ({})", names.join(", "));
            return path.at(keys::ROLLOUT).expected(expected, name);
        }
    };
    match answer {
        Ok(faults) => faults.into_iter().for_each(|fault| path.at(fault.key).refuse(fault.message)),
        Err(cause) => path.warn(format_args!("the strategy {name} has not checked its parameters: {cause}")),
    }
}

/// A Plugin may be applied together with the Services that use it.
fn is_of_unknown_kind(cluster: &Cluster, name: &str) -> bool {
    let plugin = cluster.plugins.get(&Key::new("", name));
    plugin
        .is_some_and(|plugin| plugin.spec.source.is_some() && plugin.status.as_ref().is_none_or(|it| it.kind.is_none()))
}
