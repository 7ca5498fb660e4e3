//! `decode` and `encode`.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use glbd_rinfo::RouterInfoSettings;
use serde_json::Value;

use crate::input;
use crate::layout::{DATAGRAM, Known, MESSAGE, MRT_RECORD, write};
use crate::record::REMARKS;

const MRT_KINDS: [&str; 4] = ["state-change", "peer-index", "rib", "mrt"];

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    BadInput(String),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

#[derive(Debug, clap::Args)]
pub struct DecodeArgs {
    /// Hex, pcap, pcapng, MRT or bare messages; `-` for standard input
    file: PathBuf,
    /// Print one JSON object a line, which `encode` takes
    #[arg(long)]
    json: bool,
    /// The UDP port that Router-Info is sent to
    #[arg(long, value_name = "PORT", default_value_t = RouterInfoSettings::default().port)]
    router_info_port: u16,
}

#[derive(Debug, clap::Args)]
pub struct EncodeArgs {
    /// JSON objects as `decode --json` prints them; `-` for standard input
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Hex)]
    format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line of hex for each object
    Hex,
    /// The bytes themselves, back to back
    Raw,
    /// An MRT file, from objects that were decoded from one
    Mrt,
}

/// Names the file in an error, and makes nothing of a reader that has seen enough.
fn with_file(
    path: &Path,
    job: impl FnOnce(Box<dyn Read>) -> Result<(), Error>,
) -> Result<(), Error> {
    let opened = match path.to_str() {
        Some("-") => Ok(Box::new(io::stdin()) as Box<dyn Read>),
        _ => File::open(path).map(|file| Box::new(file) as _),
    };
    match opened
        .map_err(|error| Error::BadInput(error.to_string()))
        .and_then(job)
    {
        Err(Error::BadInput(cause)) => Err(Error::BadInput(format!("{}: {cause}", path.display()))),
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Writes each record as it is found, so a damaged file gives all that comes before the damage.
pub fn run_decode(args: &DecodeArgs, out: impl Write) -> Result<(), Error> {
    with_file(&args.file, |file| {
        let (mut out, mut records) = (BufWriter::new(out), 0_u64);
        let outcome = input::read(file, args.router_info_port, &mut |record| {
            records += 1;
            if args.json && record.is_gap() {
                // So that a capture gives one object for each message.
                let _ = write!(io::stderr(), "{record}");
                return Ok(());
            }
            if args.json {
                serde_json::to_writer(&mut out, &record).map_err(io::Error::from)?;
            } else {
                write!(out, "{record}")?;
            }
            Ok(writeln!(out)?)
        });
        out.flush()?;
        outcome?;
        if records == 0 {
            let _ = writeln!(
                io::stderr(),
                "{}: no BGP or Router-Info was found",
                args.file.display()
            );
        }
        Ok(())
    })
}

/// Writes nothing unless every object can be encoded.
pub fn run_encode(args: &EncodeArgs, mut out: impl Write) -> Result<(), Error> {
    with_file(&args.file, |file| {
        let text = io::read_to_string(file).map_err(|error| Error::BadInput(error.to_string()))?;
        let text = text.trim_start_matches('\u{feff}');
        let (mut values, mut result) = (
            serde_json::Deserializer::from_str(text).into_iter::<Value>(),
            Vec::new(),
        );
        loop {
            let start = text.len() - text[values.byte_offset()..].trim_start().len();
            let Some(value) = values.next() else {
                out.write_all(&result)?;
                return Ok(out.flush()?);
            };
            let value =
                value.map_err(|error| Error::BadInput(format!("it is not JSON: {error}")))?;
            for object in value
                .as_array()
                .map_or(std::slice::from_ref(&value), Vec::as_slice)
            {
                let bytes = if args.format == Format::Mrt {
                    encode_mrt(object)
                } else {
                    encode(object)
                };
                let bytes = bytes.map_err(|cause| {
                    Error::BadInput(format!(
                        "line {}: {cause}",
                        text[..start].split('\n').count()
                    ))
                })?;
                match args.format {
                    Format::Hex => writeln!(result, "{}", hex::encode(bytes))?,
                    Format::Raw | Format::Mrt => result.extend(bytes),
                }
            }
        }
    })
}

fn is_mrt_record(object: &Value) -> bool {
    MRT_KINDS.iter().any(|&kind| object["type"] == kind)
}

/// The bytes of one object in the form that a [`Record`](crate::Record) has as JSON.
pub fn encode(object: &Value) -> Result<Vec<u8>, String> {
    let others = [&REMARKS[..], &["type", "two_byte_as", "mrt"]].concat();
    let layout = match object["type"].as_str() {
        Some("unreadable") => {
            return object["hex"]
                .as_str()
                .and_then(|text| hex::decode(text).ok())
                .ok_or("hex: it is not hex".into());
        }
        Some("router-info") => DATAGRAM,
        _ if is_mrt_record(object) => MRT_RECORD,
        _ => MESSAGE,
    };
    let two_byte_as = object
        .get("two_byte_as")
        .map_or(Some(false), Value::as_bool)
        .ok_or("two_byte_as: it is not true or false")?;
    write(layout, object, Known::new(two_byte_as, [false; 2]), &others)
}

fn encode_mrt(object: &Value) -> Result<Vec<u8>, String> {
    let bytes = encode(object)?;
    if is_mrt_record(object) {
        return Ok(bytes);
    }
    let mut envelope = object["mrt"]
        .as_object()
        .ok_or("mrt: it is missing, so this message has no record to go in")?
        .clone();
    envelope.insert("message".to_owned(), hex::encode(bytes).into());
    write(MRT_RECORD, &envelope.into(), Known::default(), &[])
        .map_err(|cause| format!("mrt.{cause}"))
}
