//! Answers `ok`. Unlike the example it prints nothing, so that a benchmark does not measure the pod's log.
#![cfg(target_family = "wasm")]

use wasip2::{
    exports::http::incoming_handler::Guest,
    http::types::{Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam},
};

struct Silent;

wasip2::http::proxy::export!(Silent);

impl Guest for Silent {
    fn handle(_: IncomingRequest, reply: ResponseOutparam) {
        let headers = Fields::from_list(&[("content-length".into(), "2".into())]);
        let response = OutgoingResponse::new(headers.expect("the header is valid"));
        let body = response.body().expect("the body is taken once");
        ResponseOutparam::set(reply, Ok(response));

        // These fail only if the client has gone.
        let _ = body.write().expect("the stream is taken once").blocking_write_and_flush(b"ok");
        let _ = OutgoingBody::finish(body, None);
    }
}
