//! Lists the objects that a plugin asks to see, as far as its grants allow.

use ebb_api::status::Condition;
use ebb_kube::{
    Key,
    dynamic::{Selector, Subscription, Unavailable, WatchScope},
};
use ebb_plugins::classes::Class;
use ebb_sandbox::ingress::Read;

/// Each object as JSON. `own_namespace` is that of the KIngress.
pub async fn list(
    subscription: &Subscription,
    class: &Class,
    read: &Read,
    own_namespace: &str,
) -> Result<Vec<String>, Condition> {
    class.grants.check_read(read, own_namespace).map_err(|what| class.failed("NotGranted", what))?;
    // One watch serves the KIngresses of every namespace.
    let scope =
        WatchScope { namespace: read.namespace.clone(), ..WatchScope::of(&read.kind.api_version, &read.kind.kind) };
    let is_namespaced = subscription.kind(scope.clone()).await.map_or(true, |resource| resource.is_namespaced);
    let namespace = read.namespace.as_deref().unwrap_or(own_namespace);
    let selector = match &read.name {
        _ if read.kind.kind == "Namespace" && !is_namespaced => Selector::Object(Key::new("", namespace)),
        Some(name) if is_namespaced => Selector::Object(Key::new(namespace, name)),
        None if is_namespaced => Selector::Namespace(namespace.into()),
        name => {
            // Only a grant for `*` covers a namespace that it cannot have named.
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
