//! A domain that is another name for some Routes, each under its paths.

use ebb_api::routing::PathRule;
use http::{HeaderName, Uri, request::Parts};
use percent_encoding::percent_decode_str;

use crate::error::RequestError;

/// Tells the app what was removed from the path.
const FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");

pub struct Aliases {
    /// The cluster-local host for all other paths.
    main: String,
    /// The longest prefix first, each with its cluster-local host.
    paths: Vec<(PathRule, String)>,
}

impl Aliases {
    /// The paths can only lead to Routes in `namespace`.
    pub fn new(main: &str, paths: &[PathRule], namespace: &str) -> Option<Self> {
        let is_own = |host: &str| host.split('.').nth(1) == Some(namespace);
        let paths = Vec::from_iter(paths.iter().map(|rule| (rule.clone(), format!("{}.{namespace}", rule.service))));
        (is_own(main) && paths.iter().all(|(_, host)| is_own(host))).then(|| Self { main: main.into(), paths })
    }

    /// The cluster-local host for a request as it came.
    pub fn host(&self, request: &Parts) -> Result<&str, RequestError> {
        match self.find(request) {
            Some(_) if has_dot_segment(request.uri.path()) => Err(RequestError::DotSegment),
            found => Ok(found.map_or(&self.main, |(_, host)| host)),
        }
    }

    /// The same, for a request that has been through [`Self::rewrite`].
    pub fn host_after_rewrite(&self, request: &Parts) -> &str {
        let stripped = request
            .headers
            .get(FORWARDED_PREFIX)
            .and_then(|prefix| self.paths.iter().find(|(rule, _)| *prefix == rule.prefix));
        stripped.or_else(|| self.find(request)).map_or(&self.main, |(_, host)| host)
    }

    /// Removes the prefix, if its rule says so.
    pub fn rewrite(&self, request: &mut Parts) -> Result<(), RequestError> {
        if self.paths.is_empty() {
            return Ok(());
        }
        request.headers.remove(FORWARDED_PREFIX);
        let Some((PathRule { prefix, strip_prefix: true, .. }, _)) = self.find(request) else { return Ok(()) };
        let rest = request.uri.path_and_query().and_then(|target| target.as_str().strip_prefix(prefix));
        let rest = rest.unwrap_or_default();
        let mut uri = request.uri.clone().into_parts();
        uri.path_and_query = format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse().ok();
        request.uri = Uri::from_parts(uri).map_err(|_| RequestError::Malformed)?;
        request.headers.insert(FORWARDED_PREFIX, prefix.try_into().map_err(|_| RequestError::Malformed)?);
        Ok(())
    }

    fn find(&self, request: &Parts) -> Option<&(PathRule, String)> {
        let matches = |prefix| {
            request.uri.path().strip_prefix(prefix).is_some_and(|rest: &str| rest.is_empty() || rest.starts_with('/'))
        };
        self.paths.iter().find(|(rule, _)| matches(&rule.prefix))
    }
}

/// In any spelling that some server takes for one. A prefix may be all that is public of a private Service.
fn has_dot_segment(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\']).any(|segment| segment.split(';').next() == Some(".."))
}
