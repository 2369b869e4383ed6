//! Asks the API server whose a token is, and whether that user may read the metrics.
//!
//! Answers are cached for as long as controller-runtime caches them. A failure to get an answer is not cached.

use std::{net::IpAddr, time::Duration};

use axum::{
    http::{StatusCode, header::WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};
use serde_json::json;
use tokio::time::timeout;

use super::limits::{Budget, ExpiringCache};

pub const PATH: &str = "/metrics";

const TOKEN_LIFETIME: Duration = Duration::from_secs(60);
const ALLOW_LIFETIME: Duration = Duration::from_secs(300);
const DENY_LIFETIME: Duration = Duration::from_secs(30);
const READER_LIFETIME: Duration = Duration::from_secs(600);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NoToken,
    InvalidToken,
    /// With the user's name.
    Forbidden(String),
    TooManyTokens,
    NoAnswer,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = [(WWW_AUTHENTICATE, "Bearer")];
        let unauthorized = |message| (StatusCode::UNAUTHORIZED, challenge, message).into_response();
        match self {
            Self::NoToken => unauthorized("send a bearer token with the ClusterRole ebb-metrics-reader\n"),
            Self::InvalidToken => unauthorized("the API server does not accept the token\n"),
            Self::Forbidden(user) => {
                let message = format!("{user} may not get {PATH}; bind the ClusterRole ebb-metrics-reader to it\n");
                (StatusCode::FORBIDDEN, message).into_response()
            }
            Self::TooManyTokens => {
                (StatusCode::TOO_MANY_REQUESTS, "too many new tokens; try again in 10 seconds\n").into_response()
            }
            Self::NoAnswer => {
                let message = "the API server did not review the token; this pod's log has the cause\n";
                (StatusCode::SERVICE_UNAVAILABLE, message).into_response()
            }
        }
    }
}

pub struct Access {
    client: Client,
    /// By token. `None` for one that is not valid.
    users: ExpiringCache<Option<UserInfo>>,
    /// By user.
    decisions: ExpiringCache<bool>,
    /// The tokens that were last let in. Their reviews are outside the budget, so junk cannot lock Prometheus out.
    readers: ExpiringCache<bool>,
    budget: Budget,
}

impl Access {
    pub fn new(client: Client) -> Self {
        let (users, decisions, readers, budget) = Default::default();
        Self { client, users, decisions, readers, budget }
    }

    pub async fn check(&self, caller: IpAddr, token: &str) -> Result<(), Refusal> {
        if token.is_empty() {
            return Err(Refusal::NoToken);
        }
        let is_reader = self.readers.get(token) == Some(true);
        let result = self.decide(token, || is_reader || self.budget.try_spend(caller)).await;
        match result {
            Ok(()) => self.readers.insert(token, true, READER_LIFETIME),
            Err(Refusal::InvalidToken | Refusal::Forbidden(_)) if is_reader => {
                self.readers.insert(token, false, Duration::ZERO);
            }
            Err(_) => {}
        }
        result
    }

    /// `may_ask` is called at most once, before the first review.
    async fn decide(&self, token: &str, may_ask: impl Fn() -> bool) -> Result<(), Refusal> {
        let (user, has_asked) = match self.users.get(token) {
            Some(user) => (user, false),
            None if may_ask() => (answer(self.review_token(token)).await?, true),
            None => return Err(Refusal::TooManyTokens),
        };
        let user = user.ok_or(Refusal::InvalidToken)?;
        let is_allowed = match self.decisions.get(&json!(user).to_string()) {
            Some(is_allowed) => is_allowed,
            None if has_asked || may_ask() => answer(self.review_access(&user)).await?,
            None => return Err(Refusal::TooManyTokens),
        };
        if is_allowed { Ok(()) } else { Err(Refusal::Forbidden(user.username.unwrap_or_default())) }
    }

    async fn review_token(&self, token: &str) -> kube::Result<Option<UserInfo>> {
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: None };
        let review = TokenReview { spec, ..TokenReview::default() };
        let status = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?.status;
        let user = status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
        self.users.insert(token, user.clone(), TOKEN_LIFETIME);
        Ok(user)
    }

    async fn review_access(&self, user: &UserInfo) -> kube::Result<bool> {
        let UserInfo { username, uid, groups, extra } = user.clone();
        let non_resource_attributes = Some(NonResourceAttributes { path: Some(PATH.into()), verb: Some("get".into()) });
        let spec = SubjectAccessReviewSpec {
            user: username,
            uid,
            groups,
            extra,
            non_resource_attributes,
            ..Default::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let status = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?.status;
        let is_allowed = status.is_some_and(|status| status.allowed);
        let lifetime = if is_allowed { ALLOW_LIFETIME } else { DENY_LIFETIME };
        self.decisions.insert(&json!(user).to_string(), is_allowed, lifetime);
        Ok(is_allowed)
    }
}

async fn answer<T>(review: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
    let cause = match timeout(REVIEW_TIMEOUT, review).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {REVIEW_TIMEOUT:?}"),
    };
    tracing::warn!("cannot review the token of a scrape: {cause}");
    Err(Refusal::NoAnswer)
}
