//! A block is a compact copy of a submatrix, in the layout that the inner solvers read fastest.
//!
//! Columns with a high density come first and are stored densely; the rest stay sparse. A dense
//! column is read as `x − center`, which improves the conditioning and leaves the stored values
//! unchanged.

mod columns;
mod gram;
mod pairs;
mod products;
mod storage;

pub use columns::BlockColumns;
pub use gram::{ColumnGram, RowGram};
pub(super) use pairs::PairRows;
pub(crate) use storage::with_rows;
pub use storage::{AnyStorage, Block};
