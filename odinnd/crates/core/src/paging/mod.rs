//! Long lists, a page at a time.

mod cursor;
mod numbered;

pub use self::{
    cursor::{More, PageSize, Place},
    numbered::Pagination,
};
