//! The verbs of `tests/guest`, done with WASI 0.3. It also reads `wasi:config`.
#![cfg(target_family = "wasm")]

use std::{
    fs,
    hint::black_box,
    net::{IpAddr, Ipv4Addr},
};

use wasip3::{
    cli, clocks,
    exports::http::handler::Guest,
    http::{
        client,
        types::{ErrorCode, Fields, Method, Request, Response, Scheme},
    },
    sockets::{
        ip_name_lookup::resolve_addresses,
        types::{IpAddress, IpAddressFamily::Ipv4, IpSocketAddress, Ipv4SocketAddress, TcpSocket, UdpSocket},
    },
    spawn_local, wit_future, wit_stream,
};

wit_bindgen::generate!({
    inline: "
        package wasi:config@0.2.0-rc.1;
        interface store {
            variant error { upstream(string), io(string) }
            get: func(key: string) -> result<option<string>, error>;
            get-all: func() -> result<list<tuple<string, string>>, error>;
        }
        world settings { import store; }
    ",
});

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

struct TestApp;

wasip3::http::service::export!(TestApp);

impl Guest for TestApp {
    async fn handle(request: Request) -> Result<Response, ErrorCode> {
        let path = request.get_path_with_query().unwrap_or_default();
        print(&format!("began {path}")).await;
        if let Some(target) = path.strip_prefix("/relay/") {
            return get(target, &Method::Get).await;
        }
        let (status, text, deferred) = match path.strip_prefix("/begin") {
            Some(path) => (200, "begun".into(), Some((path.to_owned(), request))),
            None => match run(&path, request).await {
                Ok(text) => (200, text, None),
                Err(error) => (409, error.to_string(), None),
            },
        };

        let ((mut writer, body), (trailer_writer, trailers)) = (wit_stream::new(), wit_future::new(|| Ok(None)));
        let (response, _) = Response::new(Fields::new(), Some(body), trailers);
        response.set_status_code(status).expect("a valid status");
        spawn_local(async move {
            writer.write_all(text.into_bytes()).await;
            if let Some((path, request)) = deferred {
                let text = run(&path, request).await.unwrap_or_else(|error| error.to_string());
                writer.write_all(text.into_bytes()).await;
            }
            drop((writer, trailer_writer));
        });
        Ok(response)
    }
}

async fn run(path: &str, request: Request) -> Fallible<String> {
    let (verb, argument) = path[1..].split_once('/').unwrap_or((&path[1..], ""));
    match verb {
        "env" => {
            let variable = cli::environment::get_environment().into_iter().find(|(name, _)| name == argument);
            return Ok(variable.ok_or("no such variable")?.1);
        }
        "config" if argument.is_empty() => return Ok(format!("{:?}", wasi::config::store::get_all()?)),
        "config" => return Ok(wasi::config::store::get(argument)?.ok_or("no such key")?),
        "origin" => return Ok(format!("{:?} {:?}", request.get_scheme(), request.get_authority())),
        "read" => return Ok(fs::read_to_string(format!("/{argument}"))?),
        "sleep" => clocks::monotonic_clock::wait_for(argument.parse::<u64>()? * 1_000_000).await,
        "echo" => return read(request).await,
        "crash" => panic!("asked to crash"),
        "spin" => loop {
            black_box(());
        },
        "leak" => loop {
            black_box(vec![1_u8; 1 << 20]).leak();
        },
        "leak-headers" => loop {
            std::mem::forget(Fields::from_list(&[("large".into(), vec![b'a'; 512 << 10])])?);
        },
        "leak-streams" => loop {
            std::mem::forget(wit_stream::new::<u8>());
        },
        "leak-sockets" => {
            for _ in 0..argument.parse()? {
                std::mem::forget(TcpSocket::create(Ipv4)?);
            }
            print(&format!("holds {argument} sockets")).await;
            read(request).await?;
        }
        "lookup" => return Ok(format!("{:?}", [IpAddr::from(look_up(argument).await?)])),
        "listen" => {
            let socket = TcpSocket::create(Ipv4)?;
            socket.bind(address(argument).await?)?;
            socket.listen()?;
        }
        "udp" => drop(UdpSocket::create(Ipv4)?),
        "connect" => TcpSocket::create(Ipv4)?.connect(address(argument).await?).await?,
        "send" => {
            let (socket, (mut writer, sent)) = (TcpSocket::create(Ipv4)?, wit_stream::new());
            socket.connect(address(argument).await?).await?;
            let (_result, (received, _)) = (socket.send(sent), socket.receive());
            writer.write_all(read(request).await?.into_bytes()).await;
            return Ok(String::from_utf8(received.collect().await)?);
        }
        "fetch" | "post" => {
            let response = get(argument, if verb == "post" { &Method::Post } else { &Method::Get }).await?;
            let (body, _) = Response::consume_body(response, wit_future::new(|| Ok(())).1);
            return Ok(String::from_utf8(body.collect().await)?);
        }
        _ => {}
    }
    Ok("done".into())
}

async fn print(line: &str) {
    let (mut writer, reader) = wit_stream::new();
    let _result = cli::stdout::write_via_stream(reader);
    writer.write_all(format!("{line}\n").into_bytes()).await;
}

async fn read(request: Request) -> Fallible<String> {
    let (body, _) = Request::consume_body(request, wit_future::new(|| Ok(())).1);
    Ok(String::from_utf8(body.collect().await)?)
}

async fn get(target: &str, method: &Method) -> Result<Response, ErrorCode> {
    let (host, path) = target.split_once('/').unwrap_or((target, ""));
    let (request, _) = Request::new(Fields::new(), None, wit_future::new(|| Ok(None)).1, None);
    request.set_method(method).expect("a method");
    request.set_scheme(Some(&Scheme::Http)).expect("a scheme");
    request.set_authority(Some(host)).expect("a host");
    request.set_path_with_query(Some(&format!("/{path}"))).expect("a path");
    client::send(request).await
}

async fn look_up(name: &str) -> Fallible<Ipv4Addr> {
    let found = resolve_addresses(name.into()).await?.into_iter().find_map(|address| match address {
        IpAddress::Ipv4(octets) => Some(<[u8; 4]>::from(octets).into()),
        IpAddress::Ipv6(_) => None,
    });
    Ok(found.ok_or("no address of IPv4")?)
}

async fn address(target: &str) -> Fallible<IpSocketAddress> {
    let (name, port) = target.split_once(':').ok_or("no port")?;
    Ok(IpSocketAddress::Ipv4(Ipv4SocketAddress { address: look_up(name).await?.octets().into(), port: port.parse()? }))
}
