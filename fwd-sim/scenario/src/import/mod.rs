//! Other tools' files.

mod distribution;
mod lines;

pub(crate) use distribution::Distribution;
