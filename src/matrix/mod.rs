//! The design matrix, compact copies of its submatrices, and their products.
//!
//! A [`Matrix`] may borrow memory that another thread can write to, so every read of it is
//! bounds-checked. A [`Block`] owns its indices, so its kernels can skip the checks.
//!
//! Each layer imports only from the layers that are listed after it:
//!
//! | layer | modules |
//! |---|---|
//! | compact copies for the solvers | `coordinates`, `block`, `lane_rows` |
//! | `X·W`, `Xᵀ·U` and Gram matrices | `predict`, `products`, `panel`, `passes`, `class_products`, `feature_table`, `gram` |
//! | construction and column subsets | `construct`, `validate`, `subset` |
//! | access to rows and columns | `pair_access`, `access`, `cost` |
//! | storage | `storage`, `pairs`, `lines`, `kernels`, `values` |

mod access;
mod block;
mod class_products;
mod construct;
mod coordinates;
mod cost;
mod feature_table;
pub(crate) mod gram;
mod kernels;
mod lane_rows;
mod lines;
mod outer_products;
mod pair_access;
mod pairs;
mod panel;
mod passes;
#[cfg_attr(not(feature = "python"), allow(dead_code))]
pub(crate) mod predict;
mod products;
mod storage;
mod subset;
#[cfg(test)]
mod tests;
mod validate;
mod values;

pub(crate) use block::{AnyStorage, Block, BlockColumns, ColumnGram, RowGram, with_rows};
pub(crate) use class_products::ClassQuad;
pub(crate) use coordinates::{CoordinateRows, RowSource, RowVisitor};
pub(crate) use feature_table::{Arithmetic, FeatureTable};
pub(crate) use kernels::Shrinkage;
pub(crate) use lane_rows::LaneRows;
pub(crate) use pairs::{PairParts, Pairs};
pub(crate) use panel::Panel;
pub use storage::Matrix;
pub(crate) use storage::Order;
pub(crate) use subset::{ABSENT, build_column_map};
pub(crate) use validate::MAX_DIMENSION;
pub use values::Values;
