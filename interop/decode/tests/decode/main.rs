//! The two commands, on files that the tests write and on real captures.

mod captures;
mod messages;
mod others;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use glbd_decode::{DecodeArgs, EncodeArgs, run_decode, run_encode};
use serde_json::Value;

#[derive(Parser)]
enum Cli {
    Decode(DecodeArgs),
    Encode(EncodeArgs),
}

/// What a command printed, and its error.
fn run(command: &str, input: &[u8]) -> (Vec<u8>, Option<String>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let (name, mut out) = (file.path().to_str().unwrap(), Vec::new());
    let outcome = match Cli::parse_from(
        ["glb-lab"]
            .into_iter()
            .chain(command.split(' '))
            .chain([name]),
    ) {
        Cli::Decode(args) => run_decode(&args, &mut out),
        Cli::Encode(args) => run_encode(&args, &mut out),
    };
    (
        out,
        outcome
            .err()
            .map(|error| error.to_string().replace(name, "FILE")),
    )
}

fn succeed(command: &str, input: &[u8]) -> Vec<u8> {
    let (out, error) = run(command, input);
    assert_eq!(error, None);
    out
}

fn objects(json: &[u8]) -> Vec<Value> {
    str::from_utf8(json)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn decode(input: &[u8]) -> Vec<Value> {
    objects(&succeed("decode --json", input))
}

fn kinds(records: &[Value]) -> String {
    Vec::from_iter(
        records
            .iter()
            .map(|record| record["type"].as_str().unwrap()),
    )
    .join(" ")
}

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

fn message(kind: u8, body: &str) -> Vec<u8> {
    bytes(&format!(
        "{}{:04x}{kind:02x}{body}",
        "ff".repeat(16),
        19 + bytes(body).len()
    ))
}

fn update(attributes: &str) -> Vec<u8> {
    let attributes = format!("40010100 40020602010000fde9 400304c0000201 {attributes}");
    message(
        2,
        &format!("0000{:04x}{attributes}100a01", bytes(&attributes).len()),
    )
}

const NHC: &str = "c0 27 18  0001 01 04 c0000201  0002 000c 0a000001 0a000101 0a000102";

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    files
}

/// FRR 10.7.1 sending NNHN, and BIRD and GoBGP passing it on.
fn frr_captures() -> Vec<PathBuf> {
    files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/decode/frr"))
}
