//! Does what the path `/VERB/ARGUMENT` asks, and answers with the result: 200, or 409 and the error.
//!
//! With the prefix `/begin`, it sends the start of a response before it does so.
#![cfg(target_family = "wasm")]

use std::{
    env, fs,
    hint::black_box,
    io::{Read, Write},
    net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket},
    thread,
    time::Duration,
};

use wasip2::{
    exports::http::incoming_handler::Guest,
    http::{
        outgoing_handler,
        types::{
            Fields, IncomingRequest, Method, OutgoingBody, OutgoingRequest, OutgoingResponse, ResponseOutparam, Scheme,
        },
    },
    sockets::{network::IpAddressFamily, tcp_create_socket::create_tcp_socket},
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
        "leak" => loop {
            black_box(vec![1_u8; 1 << 20]).leak();
        },
        "leak-headers" => loop {
            std::mem::forget(Fields::from_list(&[("large".into(), vec![b'a'; 512 << 10])])?);
        },
        "leak-trailers" => loop {
            let response = OutgoingResponse::new(Fields::new());
            let trailers = Fields::from_list(&[("large".into(), vec![b'a'; 512 << 10])])?;
            OutgoingBody::finish(response.body().expect("a body"), Some(trailers))?;
            std::mem::forget(response);
            println!("leaked trailers");
        },
        "leak-sockets" => {
            for _ in 0..argument.parse()? {
                std::mem::forget(create_tcp_socket(IpAddressFamily::Ipv4)?);
            }
            println!("holds {argument} sockets");
            read(request.consume())?;
        }
        "close-sockets" => {
            (0..argument.parse()?).try_for_each(|_| create_tcp_socket(IpAddressFamily::Ipv4).map(drop))?
        }
        "crash-if" => assert!(env::var(argument).is_err()),
        "print" => println!("{argument}"),
        "lookup" => return Ok(format!("{:?}", Vec::from_iter((argument, 0).to_socket_addrs()?.map(|to| to.ip())))),
        "listen" => drop(TcpListener::bind(argument)?),
        "udp" => drop(UdpSocket::bind(argument)?),
        "send" => return send(argument, &read(request.consume())?),
        "send-lines" => {
            let (address, lines) = argument.split_once('/').ok_or("expected ADDRESS/WORD+WORD/WORD")?;
            return send(address, &(lines.replace('+', " ").replace('/', "\r\n") + "\r\n"));
        }
        "fetch" => return fetch(&Method::Get, &Scheme::Http, argument),
        "fetch-tls" => return fetch(&Method::Get, &Scheme::Https, argument),
        "post" => return fetch(&Method::Post, &Scheme::Http, argument),
        "echo" => return read(request.consume()),
        "crash" => panic!("asked to crash"),
        "spin" => loop {
            black_box(());
        },
        _ => {}
    }
    Ok("done".into())
}

/// Returns all that the server sends until it closes the connection.
fn send(address: &str, text: &str) -> TextResult {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.write_all(text.as_bytes())?;
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

fn fetch(method: &Method, scheme: &Scheme, target: &str) -> TextResult {
    let (host, path) = target.split_once('/').unwrap_or((target, ""));
    let request = OutgoingRequest::new(Fields::new());
    request.set_method(method).expect("a method");
    request.set_scheme(Some(scheme)).expect("a scheme");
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
