//! An HTTP client that connects only where a [`Guard`] allows.
//!
//! A name is judged inside the client's resolver, so the address that was judged is the one connected to. The client
//! does not resolve a literal address, so redirects are followed here, where each URL is seen before it is sent.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{
    Client, ClientBuilder, Method, Request, Response, StatusCode, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{AUTHORIZATION, LOCATION},
    redirect::Policy,
};
use tokio::{net::lookup_host, sync::OnceCell, time::timeout};

use super::guard::{Guard, Refused};

const MAX_REDIRECTS: usize = 10;

/// Behind a proxy, a query for an outside name may never be answered.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error("over {MAX_REDIRECTS} redirects")]
    TooManyRedirects,
    #[error(transparent)]
    Http(reqwest::Error),
}

impl From<reqwest::Error> for SendError {
    fn from(error: reqwest::Error) -> Self {
        match anyhow::Chain::new(&error).find_map(|cause| cause.downcast_ref::<Refused>()) {
            Some(refused) => Self::Refused(refused.clone()),
            // A redirect may have chosen the URL.
            None => Self::Http(error.without_url()),
        }
    }
}

pub struct GuardedClient {
    guard: Arc<Guard>,
    builder: Box<dyn Fn() -> reqwest::Result<ClientBuilder> + Send + Sync>,
    pub(super) proxies: Matcher,
    /// A resolver is not told the scheme, or whether the name is a proxy's. So each has its own client.
    https: OnceCell<Client>,
    http: OnceCell<Client>,
    proxied: OnceCell<Client>,
}

impl GuardedClient {
    /// `builder` is first called by a request.
    pub fn new(guard: Guard, builder: impl Fn() -> reqwest::Result<ClientBuilder> + Send + Sync + 'static) -> Self {
        let (https, http, proxied) = Default::default();
        Self { guard: Arc::new(guard), builder: Box::new(builder), proxies: Matcher::from_env(), https, http, proxied }
    }

    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// Follows the redirects that keep the method.
    pub async fn send(&self, mut request: Request) -> Result<Response, SendError> {
        for _ in 0..=MAX_REDIRECTS {
            let next = request.try_clone();
            let response = self.client_for(request.url()).await?.execute(request).await?;
            let Some(next) = next else { return Ok(response) };
            let Some(target) = redirect_target(next.method(), &response) else { return Ok(response) };
            request = next;
            if target.origin() != request.url().origin() {
                request.headers_mut().remove(AUTHORIZATION);
            }
            *request.url_mut() = target;
        }
        Err(SendError::TooManyRedirects)
    }

    async fn client_for(&self, url: &Url) -> Result<&Client, SendError> {
        let (host, is_https) = (url.host_str().unwrap_or_default(), url.scheme() == "https");
        let builder = || (self.builder)().map(|builder| builder.redirect(Policy::none()));
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            self.guard.check(address, is_https)?;
        }
        // Only a direct connection shows that plain HTTP goes to an allowed address.
        let may_use_proxy = is_https || !self.guard.requires_https;
        if may_use_proxy && url.as_str().parse().is_ok_and(|uri| self.proxies.intercept(&uri).is_some()) {
            // The proxy resolves the name again and may pick any address. It may also know names that fail here.
            if *self.guard != Guard::unrestricted()
                && let Ok(Ok(mut addresses)) = timeout(PROXIED_LOOKUP_TIMEOUT, lookup_host((host, 0))).await
            {
                addresses.try_for_each(|address| self.guard.check(address.ip(), is_https))?;
            }
            return Ok(self.proxied.get_or_try_init(async || builder()?.build()).await?);
        }
        let resolver = GuardedResolver { guard: self.guard.clone(), is_https };
        let client = if is_https { &self.https } else { &self.http };
        Ok(client.get_or_try_init(async || builder()?.no_proxy().dns_resolver(resolver).build()).await?)
    }
}

fn redirect_target(method: &Method, response: &Response) -> Option<Url> {
    let is_redirect = match response.status() {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => method.is_safe(),
        _ => false,
    };
    let location = response.headers().get(LOCATION).filter(|_| is_redirect)?;
    let target = response.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()?;
    matches!(target.scheme(), "http" | "https").then_some(target)
}

/// Leaves out the refused addresses of a name, and fails if it has no other.
struct GuardedResolver {
    guard: Arc<Guard>,
    is_https: bool,
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (guard, is_https) = (self.guard.clone(), self.is_https);
        Box::pin(async move {
            let (mut allowed, mut refusal) = (Vec::<SocketAddr>::new(), None);
            for address in lookup_host((name.as_str(), 0)).await? {
                match guard.check(address.ip(), is_https) {
                    Ok(()) => allowed.push(address),
                    Err(refused) => refusal = refusal.or(Some(refused)),
                }
            }
            match refusal {
                Some(refused) if allowed.is_empty() => Err(refused.into()),
                _ => Ok(Box::new(allowed.into_iter()) as Addrs),
            }
        })
    }
}
