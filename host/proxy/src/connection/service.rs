//! What hyper calls for each request of a client.

use std::{
    convert::Infallible,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode, Version,
    header::{CONNECTION, UPGRADE},
};
use hyper::{
    body::{Body as _, Frame, Incoming, SizeHint},
    service::{Service, service_fn},
};

use crate::{
    body::Body, client::Client, connection_state::OpenBody, forward, response_guard::ResponseGuard,
    upload::OutgoingRequest,
};

pub fn new(
    client: Arc<Client>,
) -> impl Service<Request<Incoming>, Response = Response<ResponseBody>, Error = Infallible, Future: Send> {
    service_fn(move |request| respond(&client, request))
}

fn respond(
    client: &Arc<Client>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<ResponseBody>, Infallible>> + use<> {
    let is_http1 = request.version() <= Version::HTTP_11;
    // Outside the future, so that the connection's state is current before hyper's next read.
    let mut guard = ResponseGuard::begin(client.connection.clone(), &request);
    let body = (is_http1 && !request.body().is_end_stream()).then(|| OpenBody::new(&client.connection));
    let upgrade = (is_http1 && request.headers().contains_key(UPGRADE)).then(|| OpenBody::new(&client.connection));
    let (mut request, unsent) = (OutgoingRequest::new(request, body), Unsent::new(client));
    async move {
        guard.attach_stream();
        let mut response = forward::handle(&unsent.0, &mut request, guard).await;
        if let Some(declined) = upgrade.filter(|_| response.status() != StatusCode::SWITCHING_PROTOCOLS) {
            declined.end();
        }
        if is_http1 && unsent.0.should_close() {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        Ok(response.map(|body| ResponseBody { body, _unsent: unsent }))
    }
}

/// Counts a response as unsent from its request's head until hyper has taken all of its body.
struct Unsent(Arc<Client>);

impl Unsent {
    fn new(client: &Arc<Client>) -> Self {
        client.connection.add_unsent_response();
        Self(client.clone())
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.0.connection.remove_unsent_response();
    }
}

pub struct ResponseBody {
    body: Body,
    _unsent: Unsent,
}

impl hyper::body::Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
