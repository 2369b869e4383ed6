//! Greets `$TARGET`. It builds for the target wasm32-wasip2.
#![cfg(target_family = "wasm")]

use std::{env, io::Write};

use wasip2::{
    exports::http::incoming_handler::Guest,
    http::types::{Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam},
};

struct Hello;

wasip2::http::proxy::export!(Hello);

impl Guest for Hello {
    fn handle(request: IncomingRequest, reply: ResponseOutparam) {
        println!("asked for {}", request.path_with_query().unwrap_or_default());
        let greeting = format!("Hello {}!\n", env::var("TARGET").unwrap_or("World".into()));

        let headers = Fields::from_list(&[
            ("content-type".into(), "text/plain; charset=utf-8".into()),
            ("content-length".into(), greeting.len().to_string().into()),
        ]);
        let response = OutgoingResponse::new(headers.expect("the headers are valid"));
        let body = response.body().expect("the body is taken once");
        ResponseOutparam::set(reply, Ok(response));

        // These fail only if the client has gone.
        let _ = body.write().expect("the stream is taken once").write_all(greeting.as_bytes());
        let _ = OutgoingBody::finish(body, None);
    }
}
