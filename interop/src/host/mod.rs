//! What a lab takes from Linux: namespaces, and a way to find them again.

mod namespace;
mod registry;
mod sandbox;

pub(crate) use namespace::{Namespace, bind, find_program, mount_new, run_program, with_own_nodes};
pub(crate) use registry::Running;
pub(crate) use sandbox::Sandbox;
