//! Long lists, a page at a time.

mod cursor;
mod numbered;

pub use self::cursor::{More, PageSize, Place};
pub use self::numbered::Pagination;
