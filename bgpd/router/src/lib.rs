//! A BGP and GLB router that does no I/O.
#![forbid(unsafe_code)]
