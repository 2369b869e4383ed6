//! Gets what a plugin needs with its current configuration, without blocking.

use std::sync::Arc;

use ebb_api::status::Condition;
use ebb_plugins::classes::{Class, Setup};

use crate::context::Context;

pub async fn current(context: &Context, class: &Arc<Class>) -> Result<Arc<Setup>, Condition> {
    let (config, class) = (context.cluster.config(), class.clone());
    if let Some(setup) = class.cached_setup(&config) {
        return Ok(setup);
    }
    let setup = context.plugins.calls.run(&class.callee(), "", move || class.setup(&config)).await;
    setup.map_err(|error| Condition::failed("PluginFailed", error.to_string()))?
}
