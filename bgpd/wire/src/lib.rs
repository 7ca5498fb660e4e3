//! BGP messages to and from bytes, NHC and NNHN among them.
#![forbid(unsafe_code)]
