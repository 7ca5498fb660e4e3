//! UPDATEs, in the JSON of `glb-lab decode`.

use std::net::Ipv4Addr;

use glbd_decode::Violation;
use serde_json::{Value, json};

use crate::{Peer, Role};

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `Null` if no item has this code.
pub(crate) fn with_code<'a>(list: &'a Value, code: &str) -> &'a Value {
    items(list)
        .iter()
        .find(|item| item["code"] == code)
        .unwrap_or(&Value::Null)
}

pub(crate) fn nnhn(from: Role, routers: &[Ipv4Addr]) -> Value {
    json!({"code": "nnhn", "next_hop_id": from.router_id(), "next_next_hops": routers})
}

pub(crate) fn bgpid(of: Role) -> Value {
    json!({"code": "bgpid", "router_id": of.router_id(), "asn": of.asn()})
}

/// From the codes for private use.
pub(crate) const UNKNOWN_CODE: u16 = 65_400;

pub(crate) fn unknown_tlv() -> Value {
    json!({"code": UNKNOWN_CODE, "hex": "c0ffee"})
}

/// From the numbers for private use. The suite's IPv4 prefixes differ in their last 17 bits.
fn origin_as(prefix: &str) -> u32 {
    let address = prefix
        .split('/')
        .next()
        .and_then(|address| address.parse().ok());
    4_200_000_000 + address.map_or(0, |address: Ipv4Addr| address.to_bits() & 0x1_ffff)
}

/// A route to announce, in parts that a case may change.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) from: Role,
    pub(crate) prefix: String,
    pub(crate) next_hop: Vec<String>,
    /// Ends the AS path. It is the prefix's own, so that a router which packs prefixes under one
    /// NNHN fails only the case for that.
    pub(crate) origin_as: u32,
    /// Attributes besides ORIGIN, AS_PATH and the next hop.
    pub(crate) more: Vec<Value>,
}

impl Route {
    pub(crate) fn new(from: &Peer, prefix: &str) -> Route {
        Route {
            from: from.role,
            prefix: prefix.to_owned(),
            next_hop: vec![from.address.to_string()],
            origin_as: origin_as(prefix),
            more: Vec::new(),
        }
    }

    fn afi(&self) -> &'static str {
        if self.prefix.contains(':') {
            "ipv6"
        } else {
            "ipv4"
        }
    }

    /// Adds an NHC whose header is right, for `edit` to spoil.
    pub(crate) fn with_nhc(mut self, tlvs: &[Value], edit: impl FnOnce(&mut Value)) -> Route {
        let mut nhc = json!({"flags": 0xc0, "code": "nhc", "afi": self.afi(), "safi": 1, "next_hop": self.next_hop[0], "tlvs": tlvs});
        edit(&mut nhc);
        self.more.push(nhc);
        self
    }

    pub(crate) fn update(&self) -> Value {
        let mut attributes = vec![
            json!({"flags": 0x40, "code": "origin", "origin": "igp"}),
            json!({"flags": 0x40, "code": "as-path", "segments": {"type": "sequence", "asns": [self.from.asn(), self.origin_as]}}),
        ];
        let mut nlri = Vec::new();
        if self.next_hop[0].contains(':') {
            let reach = json!({"flags": 0x80, "code": "mp-reach", "afi": self.afi(), "safi": 1, "next_hop": self.next_hop, "nlri": self.prefix});
            attributes.insert(0, reach);
        } else {
            attributes
                .push(json!({"flags": 0x40, "code": "next-hop", "next_hop": self.next_hop[0]}));
            nlri.push(&self.prefix);
        }
        attributes.extend_from_slice(&self.more);
        json!({"type": "update", "attributes": attributes, "nlri": nlri})
    }
}

/// An UPDATE from the router.
#[derive(Clone)]
pub(crate) struct Heard {
    pub(crate) fields: Value,
    pub(crate) violations: Vec<Violation>,
}

/// The prefixes of an UPDATE's `nlri` or `withdrawn`, with those of the attribute for them.
pub(crate) fn prefixes<'a>(update: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    let attribute = with_code(
        &update["attributes"],
        if key == "nlri" {
            "mp-reach"
        } else {
            "mp-unreach"
        },
    );
    items(&update[key])
        .iter()
        .chain(items(&attribute[key]))
        .filter_map(Value::as_str)
}

impl Heard {
    pub(crate) fn attribute(&self, code: &str) -> &Value {
        with_code(&self.fields["attributes"], code)
    }

    pub(crate) fn tlvs(&self) -> &[Value] {
        items(&self.attribute("nhc")["tlvs"])
    }

    /// Those of the first NNHN, as sent.
    pub(crate) fn next_next_hops(&self) -> Vec<&str> {
        items(&with_code(&self.attribute("nhc")["tlvs"], "nnhn")["next_next_hops"])
            .iter()
            .filter_map(Value::as_str)
            .collect()
    }

    pub(crate) fn as_path(&self) -> &[Value] {
        items(&self.attribute("as-path")["segments"][0]["asns"])
    }

    /// The next hop as sent, in either attribute.
    pub(crate) fn next_hop(&self) -> &[Value] {
        match &self.attribute("next-hop")["next_hop"] {
            Value::Null => items(&self.attribute("mp-reach")["next_hop"]),
            only => std::slice::from_ref(only),
        }
    }
}
