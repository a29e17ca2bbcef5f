//! The latest live results. They hold content, so they are kept in memory alone.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use serde::Serialize;
use serde_json::value::RawValue;

const MAX_RESULTS: usize = 4096;
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Results(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    oldest_first: VecDeque<(String, Arc<RawValue>)>,
    bytes: usize,
}

impl Results {
    pub fn keep(&self, id: &str, result: &impl Serialize) {
        let json: Arc<RawValue> = serde_json::value::to_raw_value(result)
            .expect("a result has string keys")
            .into();
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.bytes += json.get().len();
        kept.oldest_first.push_back((id.into(), json));
        while (kept.oldest_first.len() > MAX_RESULTS || kept.bytes > MAX_BYTES)
            && let Some((_, dropped)) = kept.oldest_first.pop_front()
        {
            kept.bytes -= dropped.get().len();
        }
    }

    pub fn get(&self, id: &str) -> Option<Arc<RawValue>> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.oldest_first
            .iter()
            .rev()
            .find(|(kept, _)| kept == id)
            .map(|(_, result)| result.clone())
    }
}
