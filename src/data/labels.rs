//! The targets, weights and offsets of the rows in a shard.

pub trait Labels: Sync {
    /// Writes the targets of `class` for the rows from `first_row` on.
    fn write_targets(&self, class: usize, first_row: usize, targets: &mut [f64]);

    /// Writes the weights of `subset` for the rows from `first_row` on.
    fn write_weights(&self, subset: usize, first_row: usize, weights: &mut [f64]);

    /// The offset that is added to each row's score, if there are offsets.
    fn get_offsets(&self) -> Option<&[f64]>;
}
