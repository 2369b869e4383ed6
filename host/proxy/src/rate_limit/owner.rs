//! How one proxy asks another to count a request. The question and the answer are JSON in one header.

use std::time::Duration;

use http::{HeaderName, Request, Version};
use tokio::time::timeout;

use super::buckets::{Answer, Charge};
use crate::{descriptors::Descriptors, endpoint::Endpoint, upload::OutgoingRequest};

pub const CHARGES: HeaderName = HeaderName::from_static("ebb-charges");

const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// `None` if the owner cannot be reached, is slow, or is of a release without rate limits.
pub async fn ask(owner: &Endpoint, route: u64, charges: &[Charge], descriptors: &Descriptors) -> Option<Answer> {
    let question = serde_json::to_string(&(route, charges)).ok()?;
    // HTTP/2 needs no connection for each question.
    let request = Request::post("http://proxy/charges").version(Version::HTTP_2).header(CHARGES, question);
    let request = OutgoingRequest::without_body(request.body(()).ok()?.into_parts().0);
    let (response, _) = timeout(ANSWER_TIMEOUT, owner.send(&request, descriptors)).await.ok()?.ok()?;
    serde_json::from_slice(response.headers().get(CHARGES)?.as_bytes()).ok()
}
