//! Decides which addresses and URLs a destination may use. It performs no I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use ipnet::IpNet;
use url::{Host, Url};

/// The networks that are not global unicast, from IANA's special-purpose registries. IPv6 networks outside `2000::/3`
/// are not listed, because `is_global_ipv6` excludes them.
static SPECIAL_NETWORKS: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let network_texts = [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        // Azure's platform address is in a public range, but is served by the local host.
        "168.63.129.16/32",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        "2001::/23",
        "2001:db8::/32",
        "3fff::/20",
    ];
    network_texts
        .iter()
        .map(|network_text| network_text.parse().expect("the network is in CIDR notation"))
        .collect()
});

/// An item of a list of networks that is neither an address nor in CIDR notation.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a network; expected CIDR notation, such as 10.1.0.0/16, or an address")]
pub struct InvalidNetwork(String);

/// Allows HTTPS to global unicast addresses, and both HTTP and HTTPS to the operator's networks.
///
/// It is parsed from a comma-separated list of those networks. The default has none.
#[derive(Clone, Debug, Default)]
pub struct AddressPolicy {
    allowed_networks: Arc<[IpNet]>,
}

impl FromStr for AddressPolicy {
    type Err = InvalidNetwork;

    fn from_str(list_text: &str) -> Result<Self, InvalidNetwork> {
        let parse_network = |network_text: &str| {
            let network = network_text.parse().or_else(|_| network_text.parse::<IpAddr>().map(IpNet::from));
            network.map_err(|_| InvalidNetwork(network_text.to_owned()))
        };
        let network_texts = list_text.split(',').map(str::trim).filter(|item| !item.is_empty());
        Ok(Self { allowed_networks: network_texts.map(parse_network).collect::<Result<_, _>>()? })
    }
}

impl AddressPolicy {
    /// Returns whether a connection to `address` is allowed.
    pub fn allows_address(&self, address: IpAddr, uses_tls: bool) -> bool {
        let address = address.to_canonical();
        let is_in_allowed_network = self.allowed_networks.iter().any(|network| network.contains(&address));
        is_in_allowed_network || (uses_tls && is_global(address))
    }

    /// Checks everything about `url` that needs no DNS lookup. The error is the violated rule.
    pub(crate) fn check_url(&self, url: &Url) -> Result<(), &'static str> {
        const HTTPS_RULE: &str =
            "must start with https://; plain HTTP is only for networks that the operator allows";
        let uses_tls = match url.scheme() {
            "https" => true,
            "http" if !self.allowed_networks.is_empty() => false,
            _ => return Err(HTTPS_RULE),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must not contain a user name or a password; use a header");
        }
        let addresses: &[IpAddr] = match url.host() {
            Some(Host::Ipv4(address)) => &[address.into()],
            Some(Host::Ipv6(address)) => &[address.into()],
            Some(Host::Domain(domain)) if is_localhost(domain) => {
                &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Some(Host::Domain(_)) => return Ok(()),
            None => return Err("must have a host"),
        };
        if addresses.iter().any(|address| self.allows_address(*address, uses_tls)) {
            Ok(())
        } else if addresses.iter().copied().any(is_global) {
            Err(HTTPS_RULE)
        } else {
            Err("must have a public address, or one in a network that the operator allows")
        }
    }
}

fn is_localhost(domain: &str) -> bool {
    domain.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

fn is_global(address: IpAddr) -> bool {
    if SPECIAL_NETWORKS.iter().any(|network| network.contains(&address)) {
        return false;
    }
    match address {
        IpAddr::V4(_) => true,
        IpAddr::V6(address) => is_global_ipv6(address),
    }
}

/// Checks the prefix of `address`, and any IPv4 address that a translator or a tunnel would extract from it.
fn is_global_ipv6(address: Ipv6Addr) -> bool {
    let is_global_ipv4 = |high_bits: u16, low_bits: u16| {
        is_global(Ipv4Addr::from_bits(u32::from(high_bits) << 16 | u32::from(low_bits)).into())
    };
    match address.segments() {
        // NAT64.
        [0x64, 0xff9b, 0, 0, 0, 0, high_bits, low_bits] => is_global_ipv4(high_bits, low_bits),
        // 6to4.
        [0x2002, high_bits, low_bits, ..] if !is_global_ipv4(high_bits, low_bits) => false,
        // ISATAP.
        [0x2000..=0x3fff, _, _, _, 0 | 0x200, 0x5efe, high_bits, low_bits] => {
            is_global_ipv4(high_bits, low_bits)
        }
        [0x2000..=0x3fff, ..] => true,
        _ => false,
    }
}
