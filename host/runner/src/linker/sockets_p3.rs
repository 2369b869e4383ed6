//! Puts the functions of `wasi:sockets@0.3` that reach the network under the rules of [`crate::sockets`].

use wasmtime::component::{Accessor, Linker, Resource};
use wasmtime_wasi::{
    p3::{
        bindings::sockets::{
            ip_name_lookup,
            types::{ErrorCode, HostTcpSocket, HostTcpSocketWithStore, IpAddress, IpAddressFamily, IpSocketAddress},
        },
        sockets::SocketResult,
    },
    sockets::{TcpSocket, UdpSocket, WasiSockets, WasiSocketsCtxView, WasiSocketsView},
};

use crate::{
    guest::Guest,
    sockets::{ConnectError, Lifetime},
};

/// The version that wasmtime defines. With any other, a component could make no socket.
const VERSION: &str = "0.3.0";

pub fn replace(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut types = linker.instance(&format!("wasi:sockets/types@{VERSION}"))?;
    types.func_wrap("[static]tcp-socket.create", |mut store, (family,)| lower(create(store.data_mut(), family)))?;
    types.func_wrap_concurrent("[method]tcp-socket.connect", |store, (socket, address)| {
        Box::pin(async move { lower(connect(store, socket, address).await) })
    })?;
    types.func_wrap("[static]udp-socket.create", |store, _: (IpAddressFamily,)| {
        store.data().sockets.deny_udp();
        lower::<Resource<UdpSocket>>(Err(ErrorCode::AccessDenied.into()))
    })?;
    linker
        .instance(&format!("wasi:sockets/ip-name-lookup@{VERSION}"))?
        .func_wrap_concurrent("resolve-addresses", |store, (name,)| {
            Box::pin(async move { Ok((look_up(store, name).await,)) })
        })
}

/// Tells an error for the component from a trap.
fn lower<T>(result: SocketResult<T>) -> wasmtime::Result<(Result<T, ErrorCode>,)> {
    match result {
        Ok(value) => Ok((Ok(value),)),
        Err(error) => Ok((Err(error.downcast()?),)),
    }
}

fn create(guest: &mut Guest, family: IpAddressFamily) -> SocketResult<Resource<TcpSocket>> {
    let mut rules = guest.sockets.reserve(Lifetime::Instance).ok_or(ErrorCode::OutOfMemory)?;
    WasiSocketsCtxView { ctx: &mut rules, table: &mut guest.table }.create(family)
}

async fn connect(store: &Accessor<Guest>, socket: Resource<TcpSocket>, address: IpSocketAddress) -> SocketResult<()> {
    let target =
        store.with(|mut store| store.data_mut().sockets.target(address.into())).map_err(|error| match error {
            ConnectError::Denied => ErrorCode::AccessDenied,
            ConnectError::Refused => ErrorCode::ConnectionRefused,
        })?;
    WasiSockets::connect(&store.with_getter::<WasiSockets>(Guest::sockets), socket, target.into()).await
}

async fn look_up(store: &Accessor<Guest>, name: String) -> Result<Vec<IpAddress>, ip_name_lookup::ErrorCode> {
    let lookup = store.with(|mut store| store.data_mut().sockets.look_up(name));
    let found = lookup.ok_or(ip_name_lookup::ErrorCode::AccessDenied)?.await;
    let found = found.ok_or(ip_name_lookup::ErrorCode::NameUnresolvable)?;
    Ok(store.with(|mut store| store.data_mut().sockets.grant(found)).into_iter().map(Into::into).collect())
}
