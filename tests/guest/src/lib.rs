//! Does what the path `/VERB/ARGUMENT` asks, and answers with the result: 200, or 409 and the error.
//!
//! With the prefix `/begin`, it sends the start of a response before it does so.
#![cfg(target_family = "wasm")]

use std::{
    env, fs,
    hint::black_box,
    io::{Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use wasip2::{
    exports::http::incoming_handler::Guest,
    http::{
        outgoing_handler,
        types::{Fields, IncomingRequest, OutgoingBody, OutgoingRequest, OutgoingResponse, ResponseOutparam, Scheme},
    },
};

type TextResult = Result<String, Box<dyn std::error::Error>>;

struct TestApp;

wasip2::http::proxy::export!(TestApp);

impl Guest for TestApp {
    fn handle(request: IncomingRequest, reply: ResponseOutparam) {
        let path = request.path_with_query().unwrap_or_default();
        println!("began {path}");
        let run = |path: &str| {
            let (verb, argument) = path[1..].split_once('/').unwrap_or((&path[1..], ""));
            run_verb(verb, argument, &request).map_or_else(|error| (409, error.to_string()), |text| (200, text))
        };
        let deferred = path.strip_prefix("/begin");
        let (status, text) = deferred.map_or_else(|| run(&path), |_| (200, "begun".into()));

        let response = OutgoingResponse::new(Fields::new());
        response.set_status_code(status).expect("a valid status");
        let body = response.body().expect("a body");
        ResponseOutparam::set(reply, Ok(response));
        let mut stream = body.write().expect("a stream");
        stream.write_all(text.as_bytes()).expect("a client");
        if let Some(deferred) = deferred {
            stream.write_all(run(deferred).1.as_bytes()).expect("a client");
        }
        drop(stream);
        OutgoingBody::finish(body, None).expect("a client");
    }
}

fn run_verb(verb: &str, argument: &str, request: &IncomingRequest) -> TextResult {
    match verb {
        "env" => return Ok(env::var(argument)?),
        "header" => {
            let name = argument.split('?').next().unwrap_or_default();
            return Ok(String::from_utf8(request.headers().get(name).concat())?);
        }
        "read" => return Ok(fs::read_to_string(format!("/{argument}"))?),
        "write" => fs::write(format!("/{argument}"), "changed")?,
        "sleep" => thread::sleep(Duration::from_millis(argument.parse()?)),
        "allocate" => drop(black_box(vec![1_u8; argument.parse::<usize>()? << 20])),
        "connect" => drop(TcpStream::connect(argument)?),
        "fetch" => return fetch(argument),
        "echo" => return read(request.consume()),
        "crash" => panic!("asked to crash"),
        "spin" => loop {
            black_box(());
        },
        _ => {}
    }
    Ok("done".into())
}

fn fetch(target: &str) -> TextResult {
    let (host, path) = target.split_once('/').unwrap_or((target, ""));
    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).expect("a scheme");
    request.set_authority(Some(host)).expect("a host");
    request.set_path_with_query(Some(&format!("/{path}"))).expect("a path");
    let pending = outgoing_handler::handle(request, None)?;
    pending.subscribe().block();
    let response = pending.get().expect("it is ready").expect("it is taken once")?;
    read(response.consume())
}

fn read(body: Result<wasip2::http::types::IncomingBody, ()>) -> TextResult {
    let (body, mut text) = (body.expect("a body"), String::new());
    body.stream().expect("a stream").read_to_string(&mut text)?;
    Ok(text)
}
