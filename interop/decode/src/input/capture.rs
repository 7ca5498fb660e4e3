//! pcap and pcapng, down to TCP segments and UDP datagrams.

use std::fmt::Display;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use etherparse::{EtherType, LaxNetSlice, LaxSlicedPacket, TransportSlice};
use pcap_file::pcap::PcapReader;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionOption;
use pcap_file::pcapng::{Block, PcapNgReader};
use pcap_file::{DataLink, PcapError, TsResolution};

use super::Sink;
use super::tcp::Streams;
use crate::record::Place;
use crate::{Error, Record};

struct Packets<'a, 'b> {
    router_info_port: u16,
    sink: &'a mut Sink<'b>,
    streams: Streams,
    frames: u64,
}

fn in_words(error: PcapError) -> String {
    match error {
        PcapError::IncompleteBuffer => "the file is cut short".to_owned(),
        PcapError::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            "the file is cut short".to_owned()
        }
        PcapError::IoError(error) => error.to_string(),
        other => format!("the file is damaged ({other})"),
    }
}

pub(super) fn read_pcap(
    file: impl Read,
    router_info_port: u16,
    sink: &mut Sink<'_>,
) -> Result<(), Error> {
    let mut packets = Packets {
        router_info_port,
        sink,
        streams: Streams::default(),
        frames: 0,
    };
    let mut reader = PcapReader::new(file).map_err(|error| packets.stop(in_words(error)))?;
    let header = reader.header();
    let tick = if header.ts_resolution == TsResolution::NanoSecond {
        1
    } else {
        1000
    };
    // The raw form, because real captures hold packets longer than their own limit.
    while let Some(packet) = reader.next_raw_packet() {
        let packet = packet.map_err(|error| packets.stop(in_words(error)))?;
        let time = Duration::from_secs(packet.ts_sec.into())
            + Duration::from_nanos(u64::from(packet.ts_frac) * tick);
        packets.take(header.datalink, Some(time), &packet.data)?;
    }
    packets.streams.finish(packets.sink)
}

/// An interface's ticks in a second.
fn resolution(options: &[InterfaceDescriptionOption<'_>]) -> u128 {
    let stated = options.iter().find_map(|option| match *option {
        InterfaceDescriptionOption::IfTsResol(power @ 0x80..) => Some(1 << (power & 0x7f)),
        InterfaceDescriptionOption::IfTsResol(power) => 10_u128.checked_pow(power.into()),
        _ => None,
    });
    stated.unwrap_or(1_000_000)
}

pub(super) fn read_pcapng(
    file: impl Read,
    router_info_port: u16,
    sink: &mut Sink<'_>,
) -> Result<(), Error> {
    let mut packets = Packets {
        router_info_port,
        sink,
        streams: Streams::default(),
        frames: 0,
    };
    let mut reader = PcapNgReader::new(file).map_err(|error| packets.stop(in_words(error)))?;
    let mut interfaces = Vec::new();
    while let Some(block) = reader.next_block() {
        let (interface, ticks, data) = match block.map_err(|error| packets.stop(in_words(error)))? {
            // The crate takes every tick for a nanosecond.
            Block::EnhancedPacket(packet) => (
                packet.interface_id,
                Some(packet.timestamp.as_nanos()),
                packet.data,
            ),
            Block::Packet(packet) => (
                packet.interface_id.into(),
                Some(packet.timestamp.into()),
                packet.data,
            ),
            Block::SimplePacket(packet) => (0, None, packet.data),
            Block::InterfaceDescription(interface) => {
                interfaces.push((interface.linktype, resolution(&interface.options)));
                continue;
            }
            Block::SectionHeader(_) => {
                interfaces.clear();
                continue;
            }
            _ => continue,
        };
        let &(link, per_second) = interfaces
            .get(interface as usize)
            .ok_or_else(|| packets.stop("a packet is on an unknown interface"))?;
        packets.take(
            link,
            ticks.map(|ticks| Duration::from_nanos((ticks * 1_000_000_000 / per_second) as u64)),
            &data,
        )?;
    }
    packets.streams.finish(packets.sink)
}

/// The outer `None` is for a kind of link that we do not know.
fn slice(link: DataLink, frame: &[u8]) -> Option<Option<LaxSlicedPacket<'_>>> {
    let cooked = |type_at: usize, len: usize| {
        let ether_type = EtherType(u16::from_be_bytes(*frame.get(type_at..)?.first_chunk()?));
        Some(LaxSlicedPacket::from_ether_type(
            ether_type,
            frame.get(len..)?,
        ))
    };
    Some(match link {
        DataLink::ETHERNET => LaxSlicedPacket::from_ethernet(frame).ok(),
        DataLink::LINUX_SLL => cooked(14, 16),
        DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 => LaxSlicedPacket::from_ip(frame).ok(),
        DataLink::NULL | DataLink::LOOP => frame
            .get(4..)
            .and_then(|packet| LaxSlicedPacket::from_ip(packet).ok()),
        // The second version of Linux's cooked header, which `tcpdump -i any` writes.
        _ if u32::from(link) == 276 => cooked(0, 20),
        _ => return None,
    })
}

impl Packets<'_, '_> {
    /// Gives out what the streams still hold, and says where the file stopped making sense.
    fn stop(&mut self, cause: impl Display) -> Error {
        let place = if self.frames == 0 {
            "before the first frame".to_owned()
        } else {
            format!("after frame {}", self.frames)
        };
        self.streams
            .finish(self.sink)
            .err()
            .unwrap_or(Error::BadInput(format!("reading stops {place}: {cause}")))
    }

    fn take(&mut self, link: DataLink, time: Option<Duration>, frame: &[u8]) -> Result<(), Error> {
        let packet = slice(link, frame)
            .ok_or_else(|| self.stop(format!("the link type {link:?} is not supported")))?;
        self.frames += 1;
        let Some(LaxSlicedPacket {
            net: Some(net),
            transport: Some(transport),
            ..
        }) = packet
        else {
            return Ok(());
        };
        let (source, destination, ttl): (IpAddr, IpAddr, _) = match &net {
            LaxNetSlice::Ipv4(ip) => (
                ip.header().source_addr().into(),
                ip.header().destination_addr().into(),
                ip.header().ttl(),
            ),
            LaxNetSlice::Ipv6(ip) => (
                ip.header().source_addr().into(),
                ip.header().destination_addr().into(),
                ip.header().hop_limit(),
            ),
            _ => return Ok(()),
        };
        let ends = |from, to| {
            [
                SocketAddr::new(source, from),
                SocketAddr::new(destination, to),
            ]
        };
        let place = Place {
            position: Some(("frame", self.frames)),
            time,
            ends: None,
        };
        match transport {
            TransportSlice::Tcp(tcp) => self.streams.take(
                ends(tcp.source_port(), tcp.destination_port()),
                &tcp,
                place,
                self.sink,
            ),
            TransportSlice::Udp(udp) if udp.destination_port() == self.router_info_port => {
                let ends = Some(
                    ends(udp.source_port(), udp.destination_port()).map(|end| end.to_string()),
                );
                (self.sink)(
                    Record::router_info(udp.payload(), Some(ttl)).at(Place { ends, ..place }),
                )
            }
            _ => Ok(()),
        }
    }
}
