//! Puts the functions of `wasi:sockets@0.2` that reach the network under the rules of [`crate::sockets`].

use std::{
    net::IpAddr,
    task::{Context, Waker},
    vec,
};

use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::{Linker, Resource, ResourceType};
use wasmtime_wasi::{
    p2::{
        Network, Pollable, SocketResult, TcpSocket, UdpSocket,
        bindings::sockets::{
            network::{ErrorCode, IpAddress, IpAddressFamily, IpSocketAddress},
            tcp::HostTcpSocket,
            tcp_create_socket::Host,
        },
        subscribe,
    },
    sockets::{WasiSocketsCtxView, WasiSocketsView},
};

use crate::{
    guest::Guest,
    sockets::{ConnectError, Found, Lifetime},
};

/// The version that wasmtime defines. With any other, no component that uses sockets would link.
const VERSION: &str = "0.2.12";

pub fn replace(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let name = |interface| format!("wasi:sockets/{interface}@{VERSION}");
    linker
        .instance(&name("tcp-create-socket"))?
        .func_wrap("create-tcp-socket", |mut store, (family,)| lower(create(store.data_mut(), family)))?;
    linker
        .instance(&name("tcp"))?
        .func_wrap("[method]tcp-socket.start-connect", |mut store, (socket, network, address)| {
            lower(connect(store.data_mut(), socket, network, address))
        })?;
    linker.instance(&name("udp-create-socket"))?.func_wrap("create-udp-socket", |store, _: (IpAddressFamily,)| {
        store.data().sockets.deny_udp();
        lower::<Resource<UdpSocket>>(Err(ErrorCode::AccessDenied.into()))
    })?;

    let mut lookups = linker.instance(&name("ip-name-lookup"))?;
    lookups.resource("resolve-address-stream", ResourceType::host::<Lookup>(), |mut store, index| {
        store.data_mut().table.delete(Resource::<Lookup>::new_own(index))?;
        Ok(())
    })?;
    lookups.func_wrap("resolve-addresses", |mut store, (_, name): (Resource<Network>, String)| {
        lower(look_up(store.data_mut(), name))
    })?;
    lookups.func_wrap("[method]resolve-address-stream.resolve-next-address", |mut store, (lookup,)| {
        lower(next_address(store.data_mut(), &lookup))
    })?;
    lookups.func_wrap("[method]resolve-address-stream.subscribe", |mut store, (lookup,): (Resource<Lookup>,)| {
        Ok((subscribe(&mut store.data_mut().table, lookup)?,))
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
    let mut rules = guest.sockets.reserve(Lifetime::Handle).ok_or(ErrorCode::NewSocketLimit)?;
    WasiSocketsCtxView { ctx: &mut rules, table: &mut guest.table }.create_tcp_socket(family)
}

fn connect(
    guest: &mut Guest,
    socket: Resource<TcpSocket>,
    network: Resource<Network>,
    address: IpSocketAddress,
) -> SocketResult<()> {
    let target = guest.sockets.target(address.into()).map_err(|error| match error {
        ConnectError::Denied => ErrorCode::AccessDenied,
        ConnectError::Refused => ErrorCode::ConnectionRefused,
    })?;
    guest.sockets().start_connect(socket, network, target.into())
}

enum Lookup {
    Running(AbortOnDropHandle<Option<Found>>),
    Ended(Option<Found>),
    Granted(vec::IntoIter<IpAddr>),
}

#[wasmtime_wasi::async_trait]
impl Pollable for Lookup {
    async fn ready(&mut self) {
        if let Self::Running(task) = self {
            *self = Self::Ended(task.await.ok().flatten());
        }
    }
}

fn look_up(guest: &mut Guest, name: String) -> SocketResult<Resource<Lookup>> {
    let lookup = guest.sockets.look_up(name).ok_or(ErrorCode::PermanentResolverFailure)?;
    Ok(guest.table.push(Lookup::Running(AbortOnDropHandle::new(tokio::spawn(lookup))))?)
}

fn next_address(guest: &mut Guest, lookup: &Resource<Lookup>) -> SocketResult<Option<IpAddress>> {
    let lookup = guest.table.get_mut(lookup)?;
    if lookup.ready().as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        return Err(ErrorCode::WouldBlock.into());
    }
    if let Lookup::Ended(found) = lookup
        && let Some(found) = found.take()
    {
        *lookup = Lookup::Granted(guest.sockets.grant(found).into_iter());
    }
    match lookup {
        Lookup::Granted(addresses) => Ok(addresses.next().map(Into::into)),
        _ => Err(ErrorCode::NameUnresolvable.into()),
    }
}
