//! `ebb up`: its flags, its output and its signals. `ebb-standalone` has the platform that it runs.

use std::{
    io::{self, ErrorKind, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::anyhow;
use ebb_client::manifests;
use ebb_standalone::{ApiServer, KUBECONFIG};
use ebb_telemetry::{Role, Telemetry};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{admin, process};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// A parent process may forward a signal that its whole group was sent. The copy must not count as a second signal.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb up -f examples/hello.yaml\n  curl http://hello.default.localhost:8080")]
pub struct Options {
    /// Manifests to apply once it runs: a file, or a directory of them.
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    /// Holds everything that is stored, and the kubeconfig [default: ebb in your user's data directory]
    #[arg(long, value_name = "DIR", env = "EBB_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// The port at which Services answer; 0 takes a free one.
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// The port at which Services that have a certificate answer HTTPS [default: none]
    #[arg(long, value_name = "N")]
    tls_port: Option<u16>,
    /// The address at which Services answer; 0.0.0.0 opens them to the network.
    #[arg(long, value_name = "IP", default_value_t = LOOPBACK)]
    address: IpAddr,
    /// The port of the API, which is always on loopback; 0 takes a free one.
    #[arg(long, value_name = "N", default_value_t = 0)]
    api_port: u16,
    /// The port of /metrics, which is always on loopback; 0 takes a free one [default: none]
    #[arg(long, value_name = "N")]
    metrics_port: Option<u16>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let interrupted = process::stop_signal()?;
    let manifests = manifests::read(&options.files)?;
    let data_dir = std::path::absolute(options.data_dir.map_or_else(ebb_client::default_data_dir, Ok)?)?;
    let server = ApiServer::open(&data_dir)?;
    let http = listen((options.address, options.port).into(), "--port")?;
    let https = options.tls_port.map(|port| listen((options.address, port).into(), "--tls-port")).transpose()?;
    let api = listen((LOOPBACK, options.api_port).into(), "--api-port")?;
    let metrics = options.metrics_port.map(|port| listen((LOOPBACK, port).into(), "--metrics-port")).transpose()?;
    let (address, metrics_address) = (http.local_addr()?, metrics.as_ref().map(TcpListener::local_addr).transpose()?);

    let (ready, stop) = (CancellationToken::new(), CancellationToken::new());
    let telemetry = Telemetry::start(server.client(), process::identity(Role::Standalone, None));
    if let Some(listener) = metrics {
        admin::serve(listener, ready.clone(), ebb_telemetry::scrape::route(telemetry.clone()));
    }
    let platform = ebb_standalone::Options { http, https, api, ready: ready.clone(), telemetry: telemetry.clone() };
    let platform = ebb_standalone::run(&server, platform, stop.clone());

    let apply_and_report = async {
        ready.cancelled().await;
        let kubeconfig = data_dir.join(KUBECONFIG).display().to_string().replace('\'', r"'\''");
        print_line(format_args!("ebb is up at {address}. For kubectl: export KUBECONFIG='{kubeconfig}'"));
        metrics_address.inspect(|address| print_line(format_args!("Metrics are at http://{address}/metrics")));
        ebb_client::apply_all(&server.user_client(), &manifests).await?;
        ebb_client::print_activity(server.client()).await;
        anyhow::Ok(())
    };
    // A manifest that is refused stops the platform as gracefully as a signal does, and its error comes afterwards.
    let foreground = async {
        let result = interrupted.run_until_cancelled(apply_and_report).await.unwrap_or(Ok(()));
        stop.cancel();
        Ok(result)
    };
    let ((), result) = tokio::select! {
        ended = futures::future::try_join(platform, foreground) => ended?,
        ended = second_signal(&interrupted) => return ended,
    };
    telemetry.finish().await;
    result
}

async fn second_signal(first: &CancellationToken) -> anyhow::Result<()> {
    first.cancelled().await;
    print_line("Stopping once the requests are done and the containers have ended. Ctrl-C again stops at once.");
    tokio::time::sleep(DUPLICATE_SIGNAL_WINDOW).await;
    process::stop_signal()?.cancelled().await;
    Err(anyhow!("stopped without draining; the next start removes leftover containers"))
}

/// Unlike `println!`, this does not panic when the reader of the output has gone.
fn print_line(line: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    ebb_net::listen(address).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("{address} is taken; stop what listens there, or choose another {flag}"),
        ErrorKind::PermissionDenied => anyhow!("this user may not listen on {address}; choose a {flag} above 1023"),
        _ => anyhow!("cannot listen on {address}: {error}"),
    })
}
