//! BGP sessions, RIB, policy and multipath, without I/O.
#![forbid(unsafe_code)]
