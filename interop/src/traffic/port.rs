//! Where test packets enter a node, and where they end.
//!
//! Packets arrive on a veth, as from a cable. A socket on the node itself would not do: Linux
//! would pick its path once, and hold it back whenever a queue filled.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use etherparse::{Ethernet2Header, IpNumber, Ipv4Header, UdpHeader};
use nix::ifaddrs::getifaddrs;
use nix::sys::socket::bind;
use socket2::{Domain, SockRef, Socket, Type};

use crate::fabric::BULK_TOS;
use crate::host::Namespace;

const TEST_PORT_MAC: [u8; 6] = [2, 0xff, 0, 0, 0, 0];
const TESTER_MAC: [u8; 6] = [2, 0xff, 0, 0, 0, 1];
const UDP_START: usize = Ethernet2Header::LEN + Ipv4Header::MIN_LEN;

/// When a packet was sent. Its destination port says so, and the lab's hash leaves that port out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Warmup,
    Measured,
}

impl Phase {
    fn port(self) -> u16 {
        4791 + self as u16
    }
}

/// An Ethernet frame of one stream.
pub(super) struct Frame(Vec<u8>);

impl Frame {
    /// `size` counts every header, as the shaper does.
    pub(super) fn new(from: Ipv4Addr, to: Ipv4Addr, size: usize) -> Result<Frame> {
        let length = u16::try_from(size - UDP_START)?;
        let ethernet = Ethernet2Header {
            source: TESTER_MAC,
            destination: TEST_PORT_MAC,
            ether_type: etherparse::EtherType::IPV4,
        };
        let mut ip = Ipv4Header::new(length, 64, IpNumber::UDP, from.octets(), to.octets())?;
        ip.dscp = (BULK_TOS >> 2).try_into()?;
        let udp = UdpHeader {
            length,
            ..UdpHeader::default()
        };
        let mut bytes = Vec::with_capacity(size);
        ethernet.write(&mut bytes)?;
        ip.write(&mut bytes)?;
        udp.write(&mut bytes)?;
        bytes.resize(size, 0);
        Ok(Frame(bytes))
    }

    pub(super) fn of_flow(&mut self, source_port: u16, phase: Phase) -> &[u8] {
        let ports = [source_port, phase.port()].map(u16::to_be_bytes);
        self.0[UDP_START..][..4].copy_from_slice(ports.as_flattened());
        &self.0
    }
}

/// The tester's end of a node's `test0`.
pub(super) struct TestPort(Socket);

impl TestPort {
    pub(super) fn open(node: &Namespace, mtu: usize) -> Result<TestPort> {
        let mac = TEST_PORT_MAC.map(|byte| format!("{byte:02x}")).join(":");
        let commands = [
            format!("link add test0 address {mac} mtu {mtu} type veth peer tester0 mtu {mtu}"),
            "link set test0 up".into(),
            "link set tester0 up".into(),
        ];
        node.batch("ip", &commands)?;
        node.within(|| {
            // The packets bear this node's own address.
            fs::write("/proc/sys/net/ipv4/conf/test0/accept_local", "1")?;
            let socket = Socket::new(Domain::PACKET, Type::RAW, None)?;
            let address = getifaddrs()?
                .filter(|entry| entry.interface_name == "tester0")
                .find_map(|entry| entry.address?.as_link_addr().copied())
                .context("the test port has vanished")?;
            bind(socket.as_raw_fd(), &address)?;
            Ok(TestPort(socket))
        })
    }

    pub(super) fn send(&self, frame: &[u8]) -> io::Result<()> {
        self.0.send(frame).map(drop)
    }
}

/// Counts the packets that reach a node. Its sockets overflow at once, and the kernel counts that
/// exactly, which costs far less than reading each packet.
pub(super) struct Sink {
    /// For each phase, a socket and the packets that have been read from it.
    sockets: [(UdpSocket, u64); 2],
    socket_table: File,
}

impl Sink {
    pub(super) fn open(node: &Namespace) -> Result<Sink> {
        let listen = |phase: Phase| -> io::Result<_> {
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, phase.port()))?;
            socket.set_nonblocking(true)?;
            SockRef::from(&socket).set_recv_buffer_size(0)?;
            Ok((socket, 0))
        };
        node.within(|| {
            Ok(Sink {
                sockets: [listen(Phase::Warmup)?, listen(Phase::Measured)?],
                socket_table: File::open("/proc/thread-self/net/udp")?,
            })
        })
    }

    pub(super) fn arrived(&mut self, phase: Phase) -> io::Result<u64> {
        let (socket, read) = &mut self.sockets[phase as usize];
        while socket.recv(&mut [0]).is_ok() {
            *read += 1;
        }
        let mut table = String::new();
        self.socket_table.rewind()?;
        self.socket_table.read_to_string(&mut table)?;
        let address = format!(" 00000000:{:04X} ", phase.port());
        let overflowed = table
            .lines()
            .find(|row| row.contains(&address))
            .and_then(|row| row.split_whitespace().last()?.parse::<u64>().ok())
            .ok_or_else(|| io::Error::other("/proc/net/udp does not list the sink"))?;
        Ok(*read + overflowed)
    }
}

#[cfg(test)]
mod tests {
    use etherparse::{SlicedPacket, TransportSlice};

    use super::*;

    #[test]
    fn a_frame_has_the_wire_size_and_the_flows_ports() {
        let mut frame = Frame::new([10, 0, 0, 1].into(), [10, 0, 0, 2].into(), 4178).unwrap();
        let bytes = frame.of_flow(2000, Phase::Measured);
        let packet = SlicedPacket::from_ethernet(bytes).unwrap();
        let Some(TransportSlice::Udp(udp)) = packet.transport else {
            panic!("not UDP");
        };
        assert_eq!((udp.source_port(), udp.destination_port()), (2000, 4792));
        assert_eq!((bytes.len(), udp.payload().len()), (4178, 4178 - 42));
    }
}
