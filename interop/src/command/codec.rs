//! `glb-lab decode` and `glb-lab encode`.

use std::io;

use anyhow::Result;
use glbd_decode::{DecodeArgs, EncodeArgs, Error, run_decode, run_encode};

use crate::cli::bad_input;

pub(crate) fn decode(args: &DecodeArgs) -> Result<()> {
    run_decode(args, io::stdout().lock()).map_err(blame)
}

pub(crate) fn encode(args: &EncodeArgs) -> Result<()> {
    run_encode(args, io::stdout().lock()).map_err(blame)
}

fn blame(error: Error) -> anyhow::Error {
    match error {
        Error::BadInput(cause) => bad_input(cause),
        other => anyhow::anyhow!("{other}"),
    }
}
