//! The rows of the joint multi-class problem: one for each sample `i` and each class `k ≠ y_i`,
//!
//! ```text
//! x_i ⊗ (e_{y_i} − e_k)
//! ```
//!
//! The columns are in class-major order. With intercepts, the last column of each class is a
//! constant 1.

#[derive(Clone, Debug)]
pub struct Pairs {
    /// The class of each stored row.
    pub classes: Vec<u32>,
    pub n_classes: usize,
    /// The number of columns per class.
    pub width: usize,
}

/// The sample and the two classes of a pair.
#[derive(Clone, Copy)]
pub struct PairParts {
    /// The stored row.
    pub row: u32,
    /// The label of that row.
    pub true_class: u32,
    /// A class other than the label.
    pub other_class: u32,
}

impl Pairs {
    pub fn shape(&self) -> (usize, usize) {
        (self.classes.len() * (self.n_classes - 1), self.n_classes * self.width)
    }

    #[inline(always)]
    pub fn split_pair(&self, pair: u32) -> PairParts {
        let pairs_per_row = self.n_classes as u32 - 1;
        let row = pair / pairs_per_row;
        let rank = pair % pairs_per_row;
        let true_class = self.classes[row as usize];
        PairParts { row, true_class, other_class: rank + u32::from(rank >= true_class) }
    }

    /// The indices of the pairs of the stored `row`.
    pub fn get_row_pairs(&self, row: u32) -> std::ops::Range<u32> {
        let pairs_per_row = self.n_classes as u32 - 1;
        row * pairs_per_row..(row + 1) * pairs_per_row
    }

    /// The sorted, distinct stored columns that underlie `columns`.
    pub fn list_stored_columns(&self, columns: &[u32]) -> Vec<u32> {
        let mut stored: Vec<u32> = columns.iter().map(|j| j % self.width as u32).collect();
        stored.sort_unstable();
        stored.dedup();
        stored
    }

    /// The columns of every class for the `stored` columns, in class-major order. A block has the
    /// same stored columns for every class.
    pub fn expand_to_all_classes(&self, stored: &[u32]) -> Vec<u32> {
        let list_class_columns =
            |class: u32| stored.iter().map(move |j| class * self.width as u32 + j);
        (0..self.n_classes as u32).flat_map(list_class_columns).collect()
    }
}
