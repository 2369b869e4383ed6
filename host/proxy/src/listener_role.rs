//! The proxy's listeners. The one that a request arrives on decides which hosts it may reach.

#[derive(Clone, Copy, PartialEq)]
pub enum ListenerRole {
    /// For clients outside the cluster.
    Public,
    /// For clients inside the cluster.
    Internal,
    /// For public hosts, behind the gateway of an ingress class, which has decided what its clients may reach.
    Gateway,
    /// For the other proxies.
    Peer,
}
