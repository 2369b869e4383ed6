//! Passes connections on to the app: from the pod's address to loopback, or from the proxies' TLS.

use std::{net::SocketAddr, sync::Arc};

use ebb_link::Principal;
use tokio::{
    io::{self, AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::state::Pod;

/// With `has_tls`, only a proxy is let in.
pub async fn serve(listener: TcpListener, app: SocketAddr, has_tls: bool, pod: Arc<Pod>) {
    loop {
        let (client, _) = ebb_net::accept(&listener).await;
        let pod = pod.clone();
        tokio::spawn(async move {
            pod.relayed.send_modify(|count| *count += 1);
            // The two ends see an error as a closed connection.
            let _ = relay(client, app, has_tls, &pod).await;
            pod.relayed.send_modify(|count| *count -= 1);
        });
    }
}

async fn relay(client: TcpStream, app: SocketAddr, has_tls: bool, pod: &Pod) -> io::Result<()> {
    // First, so that the handshake fails if the app is gone. The proxy then knows that the request may go elsewhere.
    let app = TcpStream::connect(app).await?;
    app.set_nodelay(true)?;
    match has_tls {
        true => copy_both_ways(pod.tls.accept(client, Principal::Proxy).await?, app).await,
        false => copy_both_ways(client, app).await,
    }
}

async fn copy_both_ways(client: impl AsyncRead + AsyncWrite, mut app: TcpStream) -> io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_app, mut to_app)) = (io::split(client), app.split());
    let upload = async {
        if io::copy(&mut from_client, &mut to_app).await.is_ok() {
            return to_app.shutdown().await;
        }
        // If the app has refused an upload and hung up, its answer must still get through.
        io::copy(&mut from_client, &mut io::sink()).await?;
        Err(io::ErrorKind::BrokenPipe.into())
    };
    let download = async {
        io::copy(&mut from_app, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(upload, download).map(drop)
}
