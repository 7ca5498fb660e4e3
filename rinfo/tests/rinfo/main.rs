mod agent;
mod codec;
mod support;
