//! Router-Info, in this project's default profile.

use super::Part::{Bits, Block, Choice, Field, List, Opaque};
use super::Scalar::{Address, Named};
use super::{Extra, Known, Layout, Length, length};

pub(crate) const DATAGRAM: Layout = &[Block(
    length("", 0),
    &[List(
        "tlvs",
        &[
            Field("type", Named(1, &[(1, "neighbor-paths")])),
            Choice(tlv),
        ],
    )],
)];

const PATHS: Layout = &[Block(
    Length {
        extra: Extra::OneOf(&[(1, "value"), (4, "whole"), (0, "records")], 5),
        head: &[Bits(1, &[("s", 0x80), ("refresh_rate", 0x7f)])],
        ..length("", 2)
    },
    &[List(
        "records",
        &[
            Field("neighbor", Address(4)),
            Bits(1, &[("reserved", 0xe0), ("up", 0x10), ("quality", 0x0f)]),
        ],
    )],
)];
const UNKNOWN: Layout = &[Block(length("", 2), &[Opaque])];

fn tlv(known: &Known) -> Layout {
    if known.get("type") == 1 {
        PATHS
    } else {
        UNKNOWN
    }
}
