//! Hex, as people paste it.
//!
//! A BGP message may span lines or share one, but a line that starts with a marker always starts
//! a message. A line that neither continues a message nor looks like one is a Router-Info datagram.

use std::io::{BufRead, Read};

use super::framer::{Framer, MARKER, decode_piece, stated_len};
use super::{Sink, unreadable};
use crate::record::Place;
use crate::{Error, Record, Session};

const MAX_LINE: u64 = 64 << 20;

fn parse(line: &[u8]) -> Result<Vec<u8>, String> {
    let text = str::from_utf8(line).or(Err(
        "it is not text, and the file is not pcap, pcapng or MRT",
    ))?;
    let text = text
        .trim_start_matches('\u{feff}')
        .split('#')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let words = text.split(|c: char| c.is_whitespace() || ":,-".contains(c));
    let digits: String = words
        .map(|word| word.strip_prefix("0x").unwrap_or(word))
        .collect();
    match digits.chars().find(|c| !c.is_ascii_hexdigit()) {
        Some(wrong) => Err(format!(
            "{wrong:?} is not a hex digit; a comment starts with #, and a dump must have no offsets (xxd -p)"
        )),
        None => hex::decode(digits).or(Err("it has an odd number of hex digits".into())),
    }
}

pub(super) fn read(mut file: impl BufRead, sink: &mut Sink<'_>) -> Result<(), Error> {
    let (mut framer, mut line, mut place) = (Framer::default(), Vec::new(), Place::default());
    for number in 1.. {
        line.clear();
        let len = file
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)
            .map_err(unreadable)? as u64;
        let parsed = if len < MAX_LINE {
            parse(&line)
        } else {
            Err("it is longer than 64 MiB".into())
        };
        let bytes = parsed.map_err(|cause| Error::BadInput(format!("line {number}: {cause}")))?;
        let is_one_message = stated_len(&bytes) == Some(bytes.len());
        if len == 0 || bytes.starts_with(&MARKER) {
            drain(&mut framer, true, &place, sink)?;
        }
        if len == 0 {
            break;
        }
        if bytes.is_empty() {
            continue;
        }
        place.position = Some(("line", number));
        if framer.is_empty() && bytes[0] != 0xff && !is_one_message {
            sink(Record::router_info(&bytes, None).at(place.clone()))?;
        } else {
            let alone = framer.is_empty() && is_one_message;
            framer.push(&bytes);
            drain(&mut framer, alone, &place, sink)?;
        }
    }
    Ok(())
}

fn drain(framer: &mut Framer, end: bool, place: &Place, sink: &mut Sink<'_>) -> Result<(), Error> {
    while let Some(piece) = framer.next(end) {
        sink(decode_piece(piece, &Session::default()).at(place.clone()))?;
    }
    Ok(())
}
