//! Calls a handler of WASI 0.3, which returns its response and then goes on writing the body.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, header::HOST, uri::Scheme};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;
use wasmtime::Store;
use wasmtime_wasi_http::{
    Error, WasiBody, WasiHttpView,
    p3::{self, bindings::Service},
};

use crate::guest::Guest;

/// Ends when the body is sent and the component's tasks have ended.
pub async fn call(
    store: &mut Store<Guest>,
    service: Service,
    request: Request<Incoming>,
    is_secure: bool,
    reply: oneshot::Sender<Result<Response<WasiBody>, Error>>,
) -> wasmtime::Result<()> {
    let host = request.headers().get(HOST).and_then(|host| host.as_bytes().try_into().ok());
    let (mut request, _) = p3::Request::from_http(store.data_mut().http().hooks, request);
    request.scheme = Some(if is_secure { Scheme::HTTPS } else { Scheme::HTTP });
    request.authority = request.authority.or(host);

    let run = store.run_concurrent(async |store| {
        match service.handle(store, request).await? {
            Ok(response) => {
                let ((sending, sent), (mut running, ended)) = (oneshot::channel::<()>(), oneshot::channel());
                let transmission = async {
                    let _ = sent.await;
                    Ok(())
                };
                let response = store.with(|store| response.into_http(store, transmission))?;
                let _ =
                    reply.send(Ok(response.map(|body| InstanceBody { body, ended, _sending: sending }.boxed_unsync())));
                running.closed().await;
            }
            Err(code) => drop(reply.send(Err(code.into()))),
        }
        poll_fn(|context| store.poll_no_interesting_tasks(context)).await;
        Ok(())
    });
    run.await?
}

/// A body that is aborted when its instance ends. A component can pass on a body that it received, which would
/// otherwise flow past the timeout.
struct InstanceBody {
    body: WasiBody,
    ended: oneshot::Receiver<()>,
    _sending: oneshot::Sender<()>,
}

impl Body for InstanceBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match Pin::new(&mut self.body).poll_frame(context) {
            Poll::Pending if self.ended.is_terminated() || Pin::new(&mut self.ended).poll(context).is_ready() => {
                Poll::Ready(Some(Err(Error::HttpProtocolError)))
            }
            frame => frame,
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
