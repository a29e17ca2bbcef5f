//! The ways in. Each door authenticates, decodes, calls one service and encodes.

pub mod channels;
pub mod http;
pub mod mcp_server;
pub mod notices;
pub mod rpc;
