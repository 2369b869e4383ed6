//! The process's log: its form, and its levels.

mod json;

use std::{env, io, sync::OnceLock};

use anyhow::Context;
use ebb_api::config::{Level, Logging};
pub(crate) use json::Line;
use tracing_subscriber::{
    EnvFilter, Registry, filter::LevelFilter, fmt, layer::SubscriberExt, reload, util::SubscriberInitExt,
};

use crate::{Identity, Role};

const VARIABLE: &str = "EBB_LOG";

/// With the level that holds until `config-logging` names another. Unset while the variable decides.
static FILTER: OnceLock<(reload::Handle<EnvFilter, Registry>, LevelFilter)> = OnceLock::new();

pub enum Form {
    Text,
    Json(Identity),
}

/// Logs to standard error. `EBB_LOG` overrides both `usual` and `config-logging`.
pub fn start(usual: LevelFilter, form: Form) -> anyhow::Result<()> {
    let asked = env::var(VARIABLE).unwrap_or_default();
    let filter = EnvFilter::builder().with_default_directive(usual.into()).parse(&asked).context(VARIABLE)?;
    let (filter, handle) = reload::Layer::new(filter);
    if asked.is_empty() {
        FILTER.get_or_init(|| (handle, usual));
    }
    let (registry, lines) = (tracing_subscriber::registry().with(filter), fmt::layer().with_writer(io::stderr));
    match form {
        Form::Text => registry.with(lines).init(),
        Form::Json(identity) => registry.with(lines.event_format(json::Json(identity))).init(),
    }
    Ok(())
}

pub(crate) fn set_levels(role: Role, logging: &Logging) {
    if let Some((handle, usual)) = FILTER.get() {
        // This fails only when nothing logs any more.
        let _ = handle.reload(EnvFilter::new(directives(role, logging, *usual)));
    }
}

fn directives(role: Role, logging: &Logging, usual: LevelFilter) -> String {
    let filter = |own: Option<Level>| match own.or(logging.common) {
        None => usual,
        Some(Level::Debug) => LevelFilter::DEBUG,
        Some(Level::Info) => LevelFilter::INFO,
        Some(Level::Warn) => LevelFilter::WARN,
        Some(Level::Error) => LevelFilter::ERROR,
    };
    let (autoscaler, webhook, proxy) = (filter(logging.autoscaler), filter(logging.webhook), filter(logging.activator));
    let rest = match role {
        Role::Proxy => proxy,
        Role::Operator => filter(None),
        Role::Controller | Role::Standalone => filter(logging.controller),
    };
    // At debug, the libraries tell of every frame.
    let libraries = rest.min(usual);
    format!(
        "{libraries},ebb={rest},ebb_proxy={proxy},ebb_admission={webhook},\
         ebb_autoscaler={autoscaler},ebb_policy={autoscaler}"
    )
}
