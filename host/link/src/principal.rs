//! Whom a certificate is issued to, and what a client says of itself on a link.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};

use crate::Error;

/// Each has one DNS name, which is all that its certificate says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Principal<'a> {
    Controller,
    Proxy,
    /// An Envoy that takes its configuration from the xDS server.
    Gateway,
    /// The servers of `/metrics`.
    Metrics,
    /// The helpers of the Revision with this uid.
    Revision(&'a str),
    /// The shared runners of this namespace.
    Runner(&'a str),
}

impl Principal<'_> {
    pub fn name(self) -> String {
        match self {
            Self::Controller => "controller.ebb.internal".into(),
            Self::Proxy => "proxy.ebb.internal".into(),
            Self::Gateway => "gateway.ebb.internal".into(),
            // Prometheus is told to expect the name of the Service that it scrapes.
            Self::Metrics => "ebb-metrics.knative-serving.svc".into(),
            Self::Revision(uid) => format!("{uid}.revision.ebb.internal"),
            Self::Runner(namespace) => format!("{namespace}.runner.ebb.internal"),
        }
    }

    pub(crate) fn server_name(self) -> Result<ServerName<'static>, Error> {
        self.name().try_into().map_err(|_| Error::WrongPrincipal(self.name()))
    }
}

/// The first message of a link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Identity {
    Proxy {
        pod: String,
        /// Whether it sends a shared revision's requests to the runners. A proxy of an earlier release does not.
        #[serde(default)]
        knows_runners: bool,
    },
    Helper {
        namespace: String,
        pod: String,
        address: IpAddr,
        revision_uid: String,
    },
}

impl Identity {
    /// Whose certificate the client must have.
    pub fn principal(&self) -> Principal<'_> {
        match self {
            Self::Proxy { .. } => Principal::Proxy,
            Self::Helper { revision_uid, .. } => Principal::Revision(revision_uid),
        }
    }
}
