//! Determines the address that a request came from.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;
use ipnet::IpNet;

/// Returns the nearest address that is not in `trusted_proxies`: `peer_address`, or one from `X-Forwarded-For`. Each
/// proxy appends its own peer to that header, so a client controls only the elements before the result.
pub(super) fn find_client_address(
    peer_address: IpAddr,
    headers: &HeaderMap,
    trusted_proxies: &[IpNet],
) -> IpAddr {
    let header_values = headers.get_all("x-forwarded-for").into_iter().rev();
    let mut elements = header_values.flat_map(|value| value.as_bytes().rsplit(|byte| *byte == b','));
    let mut client_address = peer_address.to_canonical();
    while trusted_proxies.iter().any(|network| network.contains(&client_address))
        && let Some(forwarded_address) = elements.next().and_then(parse_address)
    {
        client_address = forwarded_address.to_canonical();
    }
    client_address
}

/// Parses an element of `X-Forwarded-For`, to which some proxies add the port.
fn parse_address(element_bytes: &[u8]) -> Option<IpAddr> {
    let address_text = str::from_utf8(element_bytes).ok()?.trim();
    address_text.parse().or_else(|_| address_text.parse::<SocketAddr>().map(|address| address.ip())).ok()
}
