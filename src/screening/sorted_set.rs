//! Set operations on sorted indices.

/// The `items` that are not in `others`. Both must be strictly increasing.
pub fn set_difference(items: &[u32], others: &[u32]) -> Vec<u32> {
    let mut difference = vec![0; items.len()];
    let mut count = 0;
    let mut item_index = 0;
    let mut other_index = 0;
    while item_index < items.len() && other_index < others.len() {
        // The two sets usually have long runs in common.
        if items[item_index..]
            .first_chunk::<8>()
            .is_some_and(|run| others[other_index..].first_chunk() == Some(run))
        {
            item_index += 8;
            other_index += 8;
            continue;
        }
        let item = items[item_index];
        let other_item = others[other_index];
        difference[count] = item;
        count += usize::from(item < other_item);
        item_index += usize::from(item <= other_item);
        other_index += usize::from(other_item <= item);
    }
    difference.truncate(count);
    difference.extend(&items[item_index..]);
    difference
}
