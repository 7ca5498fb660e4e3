use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// A next hop as it is sent: 4, 16 or 32 bytes (RFC 2545, RFC 8950).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NextHop {
    V4(Ipv4Addr),
    V6(Ipv6Addr),
    /// Global, then link-local. With no global address, peers put :: or the link-local one first.
    V6Pair(Ipv6Addr, Ipv6Addr),
}

impl NextHop {
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Option<NextHop> {
        if let Ok(octets) = <[u8; 4]>::try_from(bytes) {
            return Some(NextHop::V4(octets.into()));
        }
        match bytes.as_chunks::<16>() {
            (&[only], []) => Some(NextHop::V6(only.into())),
            (&[first, second], []) => Some(NextHop::V6Pair(first.into(), second.into())),
            _ => None,
        }
    }

    /// The global address if there is one, and otherwise the link-local one.
    #[inline]
    pub fn address(self) -> IpAddr {
        match self {
            NextHop::V4(address) => address.into(),
            NextHop::V6(address) => address.into(),
            NextHop::V6Pair(first, second) if first.is_unspecified() => second.into(),
            NextHop::V6Pair(first, _) => first.into(),
        }
    }

    #[inline]
    pub fn link_local(self) -> Option<Ipv6Addr> {
        match self {
            NextHop::V4(_) => None,
            NextHop::V6(address) => Some(address).filter(Ipv6Addr::is_unicast_link_local),
            NextHop::V6Pair(first, second) => [second, first]
                .into_iter()
                .find(Ipv6Addr::is_unicast_link_local),
        }
    }

    /// Whether it has no global part.
    #[inline]
    pub fn is_link_local_only(self) -> bool {
        matches!(self.address(), IpAddr::V6(address) if address.is_unicast_link_local())
    }

    #[inline]
    pub(crate) fn is_a_host(self) -> bool {
        let address = self.address();
        !(address.is_unspecified() || address.is_multicast() || address == Ipv4Addr::BROADCAST)
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            NextHop::V4(_) => 4,
            NextHop::V6(_) => 16,
            NextHop::V6Pair(..) => 32,
        }
    }

    /// Writes its length, and then itself.
    #[inline]
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        out.push(self.len() as u8);
        match self {
            NextHop::V4(address) => out.extend_from_slice(&address.octets()),
            NextHop::V6(address) => out.extend_from_slice(&address.octets()),
            NextHop::V6Pair(first, second) => {
                out.extend_from_slice([first.octets(), second.octets()].as_flattened());
            }
        }
    }
}

impl From<IpAddr> for NextHop {
    #[inline]
    fn from(address: IpAddr) -> NextHop {
        match address {
            IpAddr::V4(address) => NextHop::V4(address),
            IpAddr::V6(address) => NextHop::V6(address),
        }
    }
}
