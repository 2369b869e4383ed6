//! The process's log: its format and its levels.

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

/// The handle that changes the filter, and the level that holds until `config-logging` names another. Unset if
/// `EBB_LOG` is set.
static FILTER: OnceLock<(reload::Handle<EnvFilter, Registry>, LevelFilter)> = OnceLock::new();

pub enum LogFormat {
    Text,
    Json(Identity),
}

/// Logs to standard error. `EBB_LOG` overrides both `default_level` and `config-logging`.
pub fn start(default_level: LevelFilter, form: LogFormat) -> anyhow::Result<()> {
    let from_variable = env::var(VARIABLE).unwrap_or_default();
    let filter =
        EnvFilter::builder().with_default_directive(default_level.into()).parse(&from_variable).context(VARIABLE)?;
    let (filter, handle) = reload::Layer::new(filter);
    if from_variable.is_empty() {
        FILTER.get_or_init(|| (handle, default_level));
    }
    let (registry, lines) = (tracing_subscriber::registry().with(filter), fmt::layer().with_writer(io::stderr));
    match form {
        LogFormat::Text => registry.with(lines).init(),
        LogFormat::Json(identity) => registry.with(lines.event_format(json::Json(identity))).init(),
    }
    Ok(())
}

pub(crate) fn set_levels(role: Role, logging: &Logging) {
    if let Some((handle, default_level)) = FILTER.get() {
        // This fails only when nothing logs any more.
        let _ = handle.reload(EnvFilter::new(directives(role, logging, *default_level)));
    }
}

fn directives(role: Role, logging: &Logging, default_level: LevelFilter) -> String {
    let filter = |level: Option<Level>| match level.or(logging.common) {
        None => default_level,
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
    // At debug, the libraries log every HTTP/2 frame.
    let libraries = rest.min(default_level);
    format!(
        "{libraries},ebb={rest},ebb_proxy={proxy},ebb_admission={webhook},\
         ebb_autoscaler={autoscaler},ebb_policy={autoscaler}"
    )
}
