//! One module for each command.

pub(crate) mod clab;
pub(crate) mod codec;
pub(crate) mod conform;
pub(crate) mod down;
pub(crate) mod exec;
pub(crate) mod matrix;
mod options;
pub(crate) mod run;
pub(crate) mod up;
