//! The annotation `ebb.dev/allowed-hosts`.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use crate::names;

pub const TCP_PREFIX: &str = "tcp://";

/// The hosts that a component may reach. An entry for HTTP allows no socket, and an entry for TCP no HTTP request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AllowedHosts {
    #[serde(rename = "allowedHosts")]
    http: Vec<(String, Option<u16>)>,
    /// A field of its own, so that a pod with an older ebb does not take these for HTTP.
    #[serde(rename = "allowedTcpHosts", default, skip_serializing_if = "Vec::is_empty")]
    tcp: Vec<(String, u16)>,
}

impl FromStr for AllowedHosts {
    /// The entry that is malformed.
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut hosts = Self::default();
        for entry in list.split([',', ' ', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            match entry.strip_prefix(TCP_PREFIX) {
                Some(target) => hosts.tcp.push(parse_tcp(target).ok_or(entry)?),
                None => hosts.http.push(parse_http(entry).ok_or(entry)?),
            }
        }
        Ok(hosts)
    }
}

fn parse_http(entry: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match entry.rsplit_once(':') {
        Some((host, port)) if !entry.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (entry, None),
    };
    Some((parse_ipv6(host).map(|address| address.to_string()).or_else(|| parse_pattern(host))?, port))
}

fn parse_tcp(target: &str) -> Option<(String, u16)> {
    let (host, port) = target.rsplit_once(':')?;
    let port = port.parse().ok().filter(|port| *port != 0)?;
    let address = match parse_ipv6(host) {
        Some(address) => address,
        // No top-level domain is a number, so this is meant as an address.
        None if host.rsplit('.').next()?.bytes().all(|byte| byte.is_ascii_digit()) => {
            host.parse::<Ipv4Addr>().ok()?.into()
        }
        None => return Some((parse_pattern(host)?, port)),
    };
    (!address.is_unspecified()).then(|| (address.to_string(), port))
}

/// The address has brackets, as in a URL.
fn parse_ipv6(host: &str) -> Option<IpAddr> {
    Some(host.strip_prefix('[')?.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?.to_canonical())
}

/// The form in which a URL's host is compared, looked up and connected to.
pub fn canonical_host(host: &str) -> String {
    parse_ipv6(host).map_or_else(|| host.to_lowercase(), |address| address.to_string())
}

fn parse_pattern(host: &str) -> Option<String> {
    let host = host.to_lowercase();
    (host == "*" || names::is_host(host.strip_prefix("*.").unwrap_or(&host))).then_some(host)
}

fn matches(pattern: &str, host: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix))
}

impl AllowedHosts {
    /// Whether an HTTP request may go there.
    pub fn allow(&self, host: &str, port: u16) -> bool {
        let host = canonical_host(host);
        self.http.iter().any(|(pattern, allowed)| {
            allowed.map_or(matches!(port, 80 | 443), |allowed| allowed == port) && matches(pattern, &host)
        })
    }

    /// The ports to which a socket may connect at the addresses of `name`. With none, `name` may not be looked up.
    pub fn tcp_ports(&self, name: &str) -> Vec<u16> {
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let entries = self.tcp.iter().filter(|(pattern, _)| names::is_host(&name) && matches(pattern, &name));
        entries.map(|(_, port)| *port).collect()
    }

    /// Whether a socket may connect there without having looked up a name.
    pub fn allow_tcp(&self, address: SocketAddr) -> bool {
        self.tcp.iter().any(|(pattern, port)| {
            *port == address.port() && (pattern == "*" || pattern.parse::<IpAddr>() == Ok(address.ip()))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::wasm::Settings;

    #[test]
    fn hosts_are_allowed_by_name_and_port() {
        let list = "API.example.com, *.example.org,127.0.0.1:9000, [fd00:0::1], [fd00::2]:9000";
        let hosts: AllowedHosts = list.parse().unwrap();
        for (host, port, is_allowed) in [
            ("api.example.com", 443, true),
            ("api.example.com", 8080, false),
            ("myapi.example.com", 80, false),
            ("a.b.example.org", 80, true),
            ("example.org", 80, false),
            ("badexample.org", 80, false),
            ("127.0.0.1", 9000, true),
            ("127.0.0.1", 80, false),
            ("[FD00::0:1]", 443, true),
            ("[fd00::1]", 9000, false),
            ("[fd00::2]", 9000, true),
            ("[fd00::3]", 9000, false),
        ] {
            assert_eq!(hosts.allow(host, port), is_allowed, "{host}:{port}");
        }
        for entry in ["https://b.com", "b.com:", "fd00::1", "[fd00::1", "[b.com]", "[fd00::1]:x"] {
            assert_eq!(format!("a.com, {entry}").parse::<AllowedHosts>().unwrap_err(), entry);
        }
    }

    #[test]
    fn sockets_are_allowed_by_tcp_entries_alone() {
        let list = "*, web.example.com:81, tcp://DB.example.com:5432, tcp://*.example.com:443, tcp://10.0.0.1:6379, \
            tcp://[fd00:0::1]:6379";
        let hosts: AllowedHosts = list.parse().unwrap();
        assert_eq!(hosts.tcp_ports("db.Example.com."), [5432, 443]);
        assert_eq!(hosts.tcp_ports("web.example.com"), [443]);
        for name in ["example.com", "example.org", "example.org\0.example.com", ".example.com", ""] {
            assert_eq!(hosts.tcp_ports(name), [0; 0], "{name}");
        }
        for (address, is_allowed) in [
            ("10.0.0.1:6379", true),
            ("[fd00::1]:6379", true),
            ("10.0.0.1:443", false),
            ("10.0.0.1:80", false),
            ("10.0.0.2:6379", false),
        ] {
            assert_eq!(hosts.allow_tcp(address.parse().unwrap()), is_allowed, "{address}");
        }
        assert!(!hosts.allow("db.example.com", 5432));

        let any: AllowedHosts = "tcp://*:443".parse().unwrap();
        assert!(any.allow_tcp("10.0.0.2:443".parse().unwrap()) && !any.allow_tcp("10.0.0.2:80".parse().unwrap()));
        assert!(!any.allow("example.com", 443));
    }

    #[test]
    fn a_malformed_tcp_entry_is_named() {
        let targets = ["db", "db:", "db:0", "db:65536", "db:*", ":1", "db:1/x", "me@db:1", "a.*.b:1", "*.0.0.1:1"];
        let addresses = ["::1:1", "[::1]", "[::1:1", "[db]:1", "10.0.0.256:1", "10.1:1", "0.0.0.0:1", "[::]:1"];
        for entry in targets.iter().chain(&addresses).map(|target| format!("tcp://{target}")) {
            assert_eq!(format!("a.com, {entry}").parse::<AllowedHosts>(), Err(entry));
        }
    }

    #[test]
    fn tcp_entries_leave_the_released_settings_as_they_were() {
        let released =
            r#"{"image":"a","port":1,"memoryBytes":2,"timeoutSeconds":3,"allowedHosts":[["a",null]],"folders":[]}"#;
        let mut settings: Settings = serde_json::from_str(released).unwrap();
        assert_eq!(serde_json::to_string(&settings).unwrap(), released);

        settings.allowed_hosts = "a, tcp://b:1".parse().unwrap();
        let written = serde_json::to_value(&settings).unwrap();
        assert_eq!(written["allowedHosts"], json!([["a", null]]));
        assert_eq!(serde_json::from_value::<Settings>(written).unwrap(), settings);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_wildcard_stands_for_whole_labels(
            pattern in r"(a|aa)(\.a){0,1}",
            is_wild in any::<bool>(),
            host in r"(a|aa|é)(\.(a|aa)){0,2}",
        ) {
            let hosts: AllowedHosts = format!("{}{pattern}:9000", if is_wild { "*." } else { "" }).parse().unwrap();
            let (wanted, labels) = (Vec::from_iter(pattern.split('.')), Vec::from_iter(host.split('.')));
            let is_allowed = labels.ends_with(&wanted) && is_wild == (labels.len() > wanted.len());
            prop_assert_eq!(hosts.allow(&host, 9000), is_allowed);
            prop_assert!(!hosts.allow(&host, 80));
        }

        #[test]
        fn any_list_allows_only_what_it_names(list in r"(a|B|\*\.a|\.|:|:80|:65536|-|İ|é|,| |\n){0,6}") {
            match list.parse::<AllowedHosts>() {
                Ok(hosts) => prop_assert!(!hosts.allow("example.com", 80)),
                Err(entry) => prop_assert!(!entry.is_empty() && list.contains(entry.as_str())),
            }
        }
    }
}
