//! Numbered pages, for lists that people leaf through.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pagination {
    page: i64,
    pub page_size: i64,
    pages: i64,
    total: i64,
    /// The first and last row on this page, from 1. Both are 0 when there are no rows.
    from: i64,
    to: i64,
}

impl Pagination {
    /// A page outside the list becomes the nearest one inside it.
    pub fn new(page: Option<i64>, page_size: i64, total: i64) -> Self {
        let pages = ((total + page_size - 1) / page_size).max(1);
        let page = page.unwrap_or(1).clamp(1, pages);
        let from = ((page - 1) * page_size + 1).min(total);
        Self {
            page,
            page_size,
            pages,
            total,
            from,
            to: (page * page_size).min(total),
        }
    }

    pub fn offset(&self) -> i64 {
        (self.page - 1) * self.page_size
    }
}
