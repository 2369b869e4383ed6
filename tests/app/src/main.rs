//! The app that the cluster tests deploy. It speaks HTTP/1.1, h2c and gRPC on `PORT`; [`routes`] lists its paths.
//!
//! | Variable | Effect |
//! |---|---|
//! | `CHILDREN=true` | Starts the copies of itself that [`processes`] describes. |
//! | `CRASH=MESSAGE` | Prints the message and exits with status 7. |
//! | `CRASH_AFTER_MS=N` | With `CRASH`: first holds its port open for that long, and answers nothing. |
//! | `IGNORE_SIGTERM=true` | Goes on serving until it is killed. |
//! | `LISTEN=ADDRESS` | Listens there, not on every address. |
//! | `LOG_SIGNALS=true` | Prints `started`, and then the name of each SIGCONT, SIGUSR1 and SIGTERM. |
//! | `READY=false` | Is unready until `/ready/on`. |
//! | `READY_AFTER_MS=N` | Is unready for that long. |
//!
//! `ebb-test-app get URL` is a client, for exec probes and for calls from inside the cluster.
//! `ebb-test-app states` and `ebb-test-app signal NUMBER` stand in for `ps` and `kill` under `kubectl exec`.

mod client;
mod processes;
mod routes;
mod state;
mod websocket;

use std::{env, process::ExitCode, sync::Arc, time::Duration};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use rustix::process::Signal;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::state::State;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    if let Ok(message) = env::var("CRASH") {
        if let Ok(delay) = env::var("CRASH_AFTER_MS") {
            let _port = TcpListener::bind(("0.0.0.0", env::var("PORT")?.parse()?)).await?;
            tokio::time::sleep(Duration::from_millis(delay.parse()?)).await;
        }
        eprintln!("{message}");
        return Ok(ExitCode::from(7));
    }
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => {
            let state = Arc::new(State::default());
            let terminated = watch_signals(&state)?;
            if env::var_os("CHILDREN").is_some() {
                processes::start_children()?;
            }
            tokio::select! {
                biased;
                // Quits with requests in flight, as a careless app does: draining is the platform's job.
                () = terminated => {}
                result = serve(state.clone()) => result?,
            }
        }
        [command, url] if command == "get" => println!("{}", client::get(url).await?),
        [command] if command == "states" => println!("{}", processes::states()?),
        [command, number] if command == "signal" => processes::signal_first(number.parse()?)?,
        [command] if command == processes::DAEMONIZE => processes::daemonize()?,
        _ => return Err("usage: ebb-test-app [get URL | states | signal NUMBER]".into()),
    }
    Ok(ExitCode::SUCCESS)
}

/// The future ends at SIGTERM.
fn watch_signals(state: &State) -> Result<impl Future<Output = ()>> {
    let [resume, user, terminate] =
        [Signal::CONT, Signal::USR1, Signal::TERM].map(|one| signal(SignalKind::from_raw(one.as_raw())));
    let (mut resume, mut user, mut terminate) = (resume?, user?, terminate?);
    let log = |line: &str| env::var_os("LOG_SIGNALS").into_iter().for_each(|_| println!("{line}"));
    log("started");
    Ok(async move {
        loop {
            tokio::select! {
                biased;
                _ = resume.recv() => {
                    state.count_resume();
                    log("SIGCONT");
                }
                _ = user.recv() => log("SIGUSR1"),
                _ = terminate.recv() => {
                    log("SIGTERM");
                    if env::var_os("IGNORE_SIGTERM").is_none() {
                        return;
                    }
                }
            }
        }
    })
}

async fn serve(state: Arc<State>) -> Result<()> {
    let variable = |name, default: &str| env::var(name).unwrap_or_else(|_| default.to_owned());
    if let Ok(delay) = env::var("READY_AFTER_MS") {
        let (state, delay) = (state.clone(), Duration::from_millis(delay.parse()?));
        state.set_ready(false).await;
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            state.set_ready(true).await;
        });
    } else {
        state.set_ready(variable("READY", "true").parse()?).await;
    }

    let listener = TcpListener::bind((variable("LISTEN", "0.0.0.0"), variable("PORT", "8080").parse()?)).await?;
    loop {
        let (stream, peer) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let state = state.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| routes::handle(state.clone(), peer, request));
            // A TCP probe closes the connection without a request, so errors are expected.
            let _ = auto::Builder::new(TokioExecutor::new())
                .http1()
                .max_headers(2000)
                .serve_connection_with_upgrades(TokioIo::new(stream), service)
                .await;
        });
    }
}
