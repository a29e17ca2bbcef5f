//! The ways in which one service differs from the others of its wire format.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quirk {
    /// It bounds an answer by `max_completion_tokens`.
    CompletionTokens,
    /// It serves deployments that the customer has named, under the customer's own address.
    Deployments,
    /// It moves the cache's mark to the end of each request by itself.
    MarksCache,
    /// It refuses `stream_options`, and sends usage unasked.
    NoStreamOptions,
    /// A call's id must be nine letters and digits.
    PlainCallIds,
    /// It states each call's cost.
    ReportsCost,
    /// It reports while it reads a prompt if asked to, which keeps a slow one from looking dead.
    ReportsProgress,
    /// It refuses a call without a signature.
    SignsCalls,
    /// It refuses an assistant's message without `reasoning_content`.
    WantsReasoning,
}
