//! Divides a request's time between the queue and the app, for its revision's scaling policy.
//!
//! A request that finds a free slot reads no clock here.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy, Default)]
pub enum Timing {
    /// The request has not passed its access check, so it tells nothing of a revision.
    #[default]
    NotAdmitted,
    /// It has had no reason to wait so far.
    Admitted {
        since: Instant,
    },
    Waiting {
        since: Instant,
    },
    InApp {
        since: Instant,
        sent: Instant,
    },
    /// The proxy that owns the queue counts it, since only that one knows when it left the queue.
    AtOwner {
        since: Instant,
    },
}

impl Timing {
    /// The request joins the queue, or its attempt has failed. All of its time until the next attempt is a wait.
    pub fn wait(&mut self) {
        if let Self::Admitted { since } | Self::InApp { since, .. } | Self::AtOwner { since } = *self {
            *self = Self::Waiting { since };
        }
    }

    pub fn send_to_app(&mut self) {
        *self = match *self {
            Self::Admitted { since } => Self::InApp { since, sent: since },
            Self::Waiting { since } => Self::InApp { since, sent: Instant::now() },
            other => other,
        };
    }

    /// Returns how long the request has waited at this proxy, if it has.
    pub fn send_to_owner(&mut self) -> Option<Duration> {
        let (since, waited) = match *self {
            Self::Admitted { since } => (since, None),
            Self::Waiting { since } => (since, Some(since.elapsed())),
            _ => return None,
        };
        *self = Self::AtOwner { since };
        waited
    }

    /// The times in the queue and in the app of a request that ends now, if this proxy counts it.
    pub fn end(self) -> Option<(Duration, Option<Duration>)> {
        match self {
            Self::NotAdmitted | Self::AtOwner { .. } => None,
            Self::Admitted { .. } => Some((Duration::ZERO, None)),
            Self::Waiting { since } => Some((since.elapsed(), None)),
            Self::InApp { since, sent } => Some((sent - since, Some(sent.elapsed()))),
        }
    }
}
