//! Path attribute 39 (draft-ietf-idr-nhc), and its NNHN TLV
//! (draft-ietf-idr-next-next-hop-nodes). Whether to believe one is the speaker's business.

use std::net::IpAddr;

use glbd_types::RouterId;
use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::{be_u8, be_u16};

use crate::message::write_sized;
use crate::{Family, NextHop, Parsed};

/// An NHC whose header is whole and whose TLVs end with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nhc<'a> {
    value: &'a [u8],
    /// The attribute's Partial flag: it has crossed a router that does not know it.
    pub partial: bool,
}

/// One characteristic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NhcTlv<'a> {
    pub code: u16,
    pub value: &'a [u8],
}

#[inline]
fn header(input: &[u8]) -> Parsed<'_, (u16, u8, &[u8])> {
    (be_u16, be_u8, length_data(be_u8)).parse(input)
}

#[inline]
fn tlv(input: &[u8]) -> Parsed<'_, NhcTlv<'_>> {
    (be_u16, length_data(be_u16))
        .map(|(code, value)| NhcTlv { code, value })
        .parse(input)
}

impl<'a> Nhc<'a> {
    /// Checks the attribute's value. The error is the cause.
    #[inline]
    pub fn decode(value: &'a [u8], partial: bool) -> Result<Nhc<'a>, &'static str> {
        let (mut rest, _) = header(value).or(Err("the header is cut short"))?;
        while !rest.is_empty() {
            (rest, _) = tlv(rest).or(Err("a TLV runs past the end"))?;
        }
        Ok(Nhc { value, partial })
    }

    pub fn value(self) -> &'a [u8] {
        self.value
    }

    pub fn family(self) -> Option<Family> {
        let (_, (afi, safi, _)) = header(self.value).ok()?;
        Family::from_codes(afi, safi)
    }

    /// `None` if its length is not that of a next hop.
    pub fn next_hop(self) -> Option<NextHop> {
        let (_, (_, _, next_hop)) = header(self.value).ok()?;
        NextHop::from_bytes(next_hop)
    }

    pub fn tlvs(self) -> impl Iterator<Item = NhcTlv<'a>> {
        let mut rest = header(self.value).map_or(&[][..], |(rest, _)| rest);
        std::iter::from_fn(move || {
            let (after, tlv) = tlv(rest).ok()?;
            rest = after;
            Some(tlv)
        })
    }

    /// The value of the first TLV with this code.
    pub fn first(self, code: u16) -> Option<&'a [u8]> {
        self.tlvs()
            .find(|tlv| tlv.code == code)
            .map(|tlv| tlv.value)
    }
}

/// The next-next hop nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nnhn {
    /// The router that is the next hop.
    pub next_hop: RouterId,
    /// As sent: in any order, and perhaps with repeats.
    pub next_next_hops: Vec<RouterId>,
}

impl Nnhn {
    pub const CODE: u16 = 2;

    /// `None` if the length is under 8 or not a multiple of 4.
    pub fn decode(value: &[u8]) -> Option<Nnhn> {
        let id = |bytes: &[u8; 4]| RouterId(u32::from_be_bytes(*bytes));
        match value.as_chunks() {
            ([first, others @ ..], []) if !others.is_empty() => Some(Nnhn {
                next_hop: id(first),
                next_next_hops: others.iter().map(id).collect(),
            }),
            _ => None,
        }
    }
}

/// Names the router behind a next hop that is only link-local.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BgpId {
    pub router_id: RouterId,
    /// The draft always has it. FRR 10.7 never does.
    pub asn: Option<u32>,
}

impl BgpId {
    pub const CODE: u16 = 3;

    /// `None` if the length is neither 8 nor 4.
    pub fn decode(value: &[u8]) -> Option<BgpId> {
        let (id, asn) = match value.as_chunks() {
            (&[id], []) => (id, None),
            (&[id, asn], []) => (id, Some(u32::from_be_bytes(asn))),
            _ => return None,
        };
        Some(BgpId {
            router_id: RouterId(u32::from_be_bytes(id)),
            asn,
        })
    }
}

/// Builds an NHC in a buffer that can be used again. Add TLVs in ascending order of code.
#[derive(Debug)]
pub struct NhcWriter<'a> {
    value: &'a mut Vec<u8>,
    header_len: usize,
}

impl<'a> NhcWriter<'a> {
    #[inline]
    pub fn new(buffer: &'a mut Vec<u8>, family: Family, next_hop: IpAddr) -> NhcWriter<'a> {
        buffer.clear();
        buffer.extend_from_slice(&family.codes());
        NextHop::from(next_hop).write(buffer);
        NhcWriter {
            header_len: buffer.len(),
            value: buffer,
        }
    }

    #[inline]
    fn write(&mut self, code: u16, value: impl FnOnce(&mut Vec<u8>)) {
        self.value.extend_from_slice(&code.to_be_bytes());
        write_sized(self.value, value);
    }

    pub fn tlv(&mut self, tlv: NhcTlv<'_>) {
        self.write(tlv.code, |out| out.extend_from_slice(tlv.value));
    }

    #[inline]
    pub fn nnhn(&mut self, next_hop: RouterId, next_next_hops: &[RouterId]) {
        self.write(Nnhn::CODE, |out| {
            out.extend_from_slice(&next_hop.0.to_be_bytes());
            out.extend(next_next_hops.iter().flat_map(|id| id.0.to_be_bytes()));
        });
    }

    pub fn bgpid(&mut self, id: BgpId) {
        self.write(BgpId::CODE, |out| {
            out.extend(id.router_id.0.to_be_bytes());
            out.extend(id.asn.into_iter().flat_map(u32::to_be_bytes));
        });
    }

    /// `None` if it has no TLV, since such an NHC is not sent.
    #[inline]
    pub fn finish(self) -> Option<Nhc<'a>> {
        (self.value.len() > self.header_len).then_some(Nhc {
            value: self.value,
            partial: false,
        })
    }
}
