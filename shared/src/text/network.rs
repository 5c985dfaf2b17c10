//! Parses the IP networks of a query, and finds IP addresses in text. An IPv4-mapped IPv6 address is treated as its
//! IPv4 address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

use crate::Entry;

/// The prefix length of `::ffff:0:0/96`, the network of IPv4-mapped addresses.
const IPV4_MAPPED_PREFIX_BITS: u8 = 96;
/// The smallest value of an IPv6 group that has four hex digits, and so cannot be written with leading zeros.
const MIN_FOUR_DIGIT_GROUP: u16 = 0x1000;

/// Parses a network in CIDR notation. Host bits are ignored.
pub fn parse_cidr(network_text: &str) -> Option<IpNet> {
    let network = network_text.parse::<IpNet>().ok()?.trunc();
    match network.addr().to_canonical() {
        address if address == network.addr() => Some(network),
        ipv4_address => IpNet::new(ipv4_address, network.prefix_len() - IPV4_MAPPED_PREFIX_BITS).ok(),
    }
}

/// Parses a network in CIDR notation, or an address as the network that contains only that address.
pub fn parse_address_or_cidr(network_text: &str) -> Option<IpNet> {
    let address = network_text.parse::<IpAddr>().ok();
    address.map(|address| address.to_canonical().into()).or_else(|| parse_cidr(network_text))
}

/// Parses an IPv4 network whose last octets are `*`, such as `203.0.113.*`, `10.*` or `10.1.*.*`.
pub fn parse_octet_wildcard(network_text: &str) -> Option<IpNet> {
    let fixed_text = network_text.strip_suffix(".*")?.trim_end_matches(".*");
    if network_text.split('.').count() > 4 {
        return None;
    }
    let fixed_octet_count = fixed_text.split('.').count();
    let address = format!("{fixed_text}{}", ".0".repeat(4 - fixed_octet_count)).parse().ok()?;
    Ipv4Net::new(address, 8 * fixed_octet_count as u8).ok().map(IpNet::V4)
}

/// Parses an IPv6 network that is written as its leading groups and `*`, such as `2001:db8:*` or `2001:db8::*`.
pub fn parse_group_wildcard(network_text: &str) -> Option<IpNet> {
    let fixed_text = network_text.strip_suffix("::*").or_else(|| network_text.strip_suffix(":*"))?;
    // The parser rejects a second `::`, after which the positions of the groups would be unknown.
    let address: Ipv6Addr = format!("{fixed_text}::").parse().ok().filter(|_| !fixed_text.is_empty())?;
    parse_cidr(&format!("{address}/{}", 16 * fixed_text.split(':').count()))
}

/// Returns whether `ip_text` resembles an address or a network but is neither, as `203.0.113` and `10.0.0.0/33` do.
pub fn is_malformed_address(ip_text: &str) -> bool {
    let is_numeric = ip_text.bytes().all(|byte| byte.is_ascii_digit() || b"./-".contains(&byte))
        && ip_text.starts_with(|character: char| character.is_ascii_digit());
    (is_numeric || ip_text.contains('/')) && parse_address_or_cidr(ip_text).is_none()
}

/// Returns the leading octets or groups that every address in `network` has, in every notation. It may be empty.
pub fn format_common_prefix(network: &IpNet) -> String {
    let prefix_bits = usize::from(network.prefix_len());
    let common_parts: Vec<_> = match network.addr() {
        IpAddr::V4(address) => address.octets()[..prefix_bits / 8].iter().map(u8::to_string).collect(),
        IpAddr::V6(address) => address.segments()[..prefix_bits / 16]
            .iter()
            // The last two groups may be written as an IPv4 address.
            .take(6)
            .take_while(|group| **group >= MIN_FOUR_DIGIT_GROUP)
            .map(|group| format!("{group:x}"))
            .collect(),
    };
    common_parts.join(" ")
}

impl Entry {
    /// Iterates over the addresses in `context.ip`, which a network condition on the field `ip` tests.
    pub fn iter_ip_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.context.iter().filter_map(|context| context.ip.as_deref()).flat_map(iter_addresses)
    }
}

/// Returns whether `searched_text` contains an address of `network`.
pub fn has_address_in(searched_text: &str, network: &IpNet) -> bool {
    iter_addresses(searched_text).any(|address| network.contains(&address))
}

/// Iterates over the addresses in `searched_text`. They may have a port, or be part of a list, a URL or a sentence.
pub fn iter_addresses(searched_text: &str) -> impl Iterator<Item = IpAddr> {
    let ipv4_addresses = iter_dotted_tokens(searched_text).filter_map(|token| token.parse::<Ipv4Addr>().ok());
    let ipv6_addresses = searched_text
        .split(|character: char| !character.is_ascii_alphanumeric() && !matches!(character, '.' | ':'))
        .filter(|token| token.contains(':'))
        .filter_map(|token| parse_ipv6_token(token.trim_matches('.')));
    ipv4_addresses.map(IpAddr::V4).chain(ipv6_addresses.map(|address| address.to_canonical()))
}

/// Iterates over the longest runs of ASCII letters and digits that are joined by single dots.
pub fn iter_dotted_tokens(searched_text: &str) -> impl Iterator<Item = &str> {
    searched_text
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '.')
        .filter(|token| token.contains('.'))
        .flat_map(|token| token.split(".."))
        .map(|token| token.trim_matches('.'))
}

/// Parses an IPv6 address that may precede `:` or `:port`, or follow `label:`.
fn parse_ipv6_token(token: &str) -> Option<Ipv6Addr> {
    let parse_without_port = || token.rsplit_once(':')?.0.parse().ok();
    let parse_without_label = || token.split_once(':')?.1.parse().ok();
    token.parse().ok().or_else(parse_without_port).or_else(parse_without_label)
}
