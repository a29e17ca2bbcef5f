//! Each of these adds tools, and perhaps a `runs::Extension`. No crate below knows of them.

pub mod capsules;
pub mod counterfactual;
pub mod graphs;
pub mod mcp;
pub mod policies;
pub mod proof;
pub mod routing;
pub mod tokens;
