//! A request that stays in flight for as long as the test likes, with both bodies open.

use std::convert::Infallible;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::channel::mpsc::{self, UnboundedSender};
use http::Method;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};

use super::{HttpClient, block_on};

pub struct Echo {
    /// The pod that is answering.
    pub pod: String,
    request: UnboundedSender<Result<Frame<Bytes>, Infallible>>,
    response: Incoming,
}

impl HttpClient {
    /// Returns once the request has reached the app.
    #[track_caller]
    pub fn open_echo(&self) -> Echo {
        self.try_open_echo().expect("an open echo")
    }

    pub fn try_open_echo(&self) -> Result<Echo> {
        let (request, body) = mpsc::unbounded();
        block_on(async {
            let head = self.request("/echo").method(Method::POST);
            let (head, response) = self.send(head.body(StreamBody::new(body))?).await?.into_parts();
            ensure!(head.status.is_success(), "{} answered {}", self.host, head.status);
            let pod = head.headers.get("x-pod").context("no x-pod header")?.to_str()?.into();
            Ok(Echo { pod, request, response })
        })
    }
}

impl Echo {
    /// Sends `message`, and requires it back while the request is still open.
    #[track_caller]
    pub fn exchange(&mut self, message: &[u8]) {
        block_on(async {
            self.request.unbounded_send(Ok(Frame::data(Bytes::copy_from_slice(message))))?;
            let mut echoed = Vec::new();
            while echoed.len() < message.len() {
                let frame = self.response.frame().await.context("the response ended early")??;
                echoed.extend_from_slice(frame.data_ref().context("the response ended in trailers")?);
            }
            ensure!(echoed == message, "got other bytes: {:.200}", String::from_utf8_lossy(&echoed));
            Ok(())
        })
        .expect("the message back");
    }

    /// Waits until the response ends or breaks, while the request stays open.
    #[track_caller]
    pub fn until_cut_off(mut self) {
        block_on(async {
            while let Some(Ok(_)) = self.response.frame().await {}
            Ok(())
        })
        .expect("the response to end");
    }

    /// Ends the request, and requires the response to end cleanly.
    #[track_caller]
    pub fn finish(self) {
        drop(self.request);
        let rest = block_on(async { Ok(self.response.collect().await?.to_bytes()) }).expect("a clean end");
        assert_eq!(rest, "", "the response went on");
    }
}
