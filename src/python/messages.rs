//! The serialization of messages between a cluster's client and its workers, as arrays that Python
//! transfers.
//!
//! A message is a sequence of lists of numbers. Its body is their concatenation. Its header has
//! their lengths, and any value that is reduced by a maximum instead of a sum.
//! Invariant: the sums of two workers combine as the elementwise maximum of their headers and the
//! sum of their bodies.

use crate::data::{
    Counts, DualProjection, Duals, Hessian, HessianRequest, Query, Subproblem, Sums,
};
use crate::linalg::vector::{find_indices, gather};
use crate::metrics::{ClassCounts, MetricStatistics, RankedRow};

#[derive(Default)]
pub struct Message {
    pub header: Vec<f64>,
    pub body: Vec<f64>,
}

impl Message {
    pub fn from_items<T>(items: &[T], write: fn(&T, &mut Self)) -> Self {
        let mut message = Self::default();
        items.iter().for_each(|item| write(item, &mut message));
        message
    }

    fn write_list(&mut self, numbers: impl IntoIterator<Item = f64>) {
        let start = self.body.len();
        self.body.extend(numbers);
        self.header.push((self.body.len() - start) as f64);
    }

    fn write_numbers(&mut self, numbers: &[f64]) {
        self.write_list(numbers.iter().copied());
    }

    fn write_indices(&mut self, indices: &[u32]) {
        self.write_list(indices.iter().map(|&index| f64::from(index)));
    }

    /// Writes the length, and then the indices and values of the non-zeros. If at least half are
    /// non-zero, writes no indices and all the values.
    fn write_maybe_sparse(&mut self, numbers: &[f64]) {
        self.write_numbers(&[numbers.len() as f64]);
        let indices = find_indices([numbers], |[number]| number != 0.0);
        if 2 * indices.len() < numbers.len() {
            self.write_indices(&indices);
            self.write_numbers(&gather(numbers, &indices));
        } else {
            self.write_indices(&[]);
            self.write_numbers(numbers);
        }
    }
}

/// Deserializes a message. Methods return `None` if it has the wrong shape, which a different
/// version of the library can cause.
pub struct MessageReader<'a> {
    pub header: &'a [f64],
    pub body: &'a [f64],
}

impl<'a> MessageReader<'a> {
    pub fn read_all<T>(mut self, read_item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let items = std::iter::from_fn(|| (!self.header.is_empty()).then(|| read_item(&mut self)));
        items.collect::<Option<_>>().filter(|_| self.body.is_empty())
    }

    fn read_header_value(&mut self) -> Option<f64> {
        self.header.split_off_first().copied()
    }

    fn read_numbers(&mut self) -> Option<&'a [f64]> {
        let len = self.read_header_value()? as usize;
        self.body.split_off(..len)
    }

    fn read_array<const N: usize>(&mut self) -> Option<[f64; N]> {
        self.read_numbers()?.try_into().ok()
    }

    fn read_vector(&mut self) -> Option<Vec<f64>> {
        self.read_numbers().map(<[f64]>::to_vec)
    }

    fn read_indices(&mut self) -> Option<Vec<u32>> {
        Some(self.read_numbers()?.iter().map(|&index| index as u32).collect())
    }

    fn read_maybe_sparse(&mut self) -> Option<Vec<f64>> {
        let count = self.read_array::<1>()?[0] as usize;
        let indices = self.read_indices()?;
        let values = self.read_numbers()?;
        if values.len() == count {
            return Some(values.to_vec());
        }
        let mut numbers = vec![0.0; count];
        for (&index, &value) in indices.iter().zip(values) {
            *numbers.get_mut(index as usize)? = value;
        }
        Some(numbers)
    }
}

pub fn write_query(query: &Query, message: &mut Message) {
    let Query {
        subproblem,
        coefs,
        intercepts,
        duals,
        needs_correlations: wants_correlations,
        hessian_request: newton,
        projection_request: balance,
    } = query;
    let identity = DualProjection::from_scale(1.0);
    let (kind, projection) = match duals {
        Duals::Optimal => (0, &identity),
        Duals::Projected(projection) => (1, projection),
        Duals::Scores => (2, &identity),
    };
    let flags = [*wants_correlations, newton.is_some(), balance.is_some()].map(usize::from);
    message.write_list(
        [subproblem.subset, subproblem.class, subproblem.n_scores, kind]
            .into_iter()
            .chain(flags)
            .map(|n| n as f64),
    );
    message.write_maybe_sparse(coefs);
    message.write_numbers(intercepts);
    message.write_indices(&projection.features);
    message.write_numbers(&projection.shifts);
    message.write_numbers(&[projection.scale]);
    for request in newton.iter().chain(balance) {
        message.write_indices(&request.features);
        message.write_numbers(&request.centers);
    }
}

pub fn read_query(reader: &mut MessageReader) -> Option<Query> {
    let [subset, class, n_scores, kind, wants_correlations, has_newton, has_balance] =
        reader.read_array()?.map(|n| n as usize);
    let coefs = reader.read_maybe_sparse()?;
    let intercepts = reader.read_vector()?;
    let projection = DualProjection {
        features: reader.read_indices()?,
        shifts: reader.read_vector()?,
        scale: reader.read_array::<1>()?[0],
    };
    let mut request = |is_present: usize| match is_present {
        0 => Some(None),
        _ => Some(Some(HessianRequest {
            features: reader.read_indices()?,
            centers: reader.read_vector()?,
        })),
    };
    Some(Query {
        subproblem: Subproblem { subset, class, n_scores },
        coefs,
        intercepts,
        duals: [Duals::Optimal, Duals::Projected(projection), Duals::Scores]
            .into_iter()
            .nth(kind)?,
        needs_correlations: wants_correlations > 0,
        hessian_request: request(has_newton)?,
        projection_request: request(has_balance)?,
    })
}

pub fn write_sums(sums: &Sums, message: &mut Message) {
    let Sums {
        loss,
        gap,
        dual_abs_sum: size,
        dual_sums: imbalances,
        curvatures,
        correlations,
        hessian: newton,
        projection_system: balance,
        counts,
    } = sums;
    message.header.push(counts.max_margin);
    message.write_numbers(&[*loss, *gap, *size, counts.zero_count, counts.at_bound_count]);
    let hessians =
        [newton, balance].into_iter().flat_map(|hessian| [&hessian.blocks, &hessian.coupling]);
    [imbalances, curvatures, correlations]
        .into_iter()
        .chain(hessians)
        .for_each(|list| message.write_numbers(list));
}

pub fn read_sums(reader: &mut MessageReader) -> Option<Sums> {
    let largest_margin = reader.read_header_value()?;
    let [loss, gap, size, zeros, at_bound] = reader.read_array()?;
    Some(Sums {
        loss,
        gap,
        dual_abs_sum: size,
        dual_sums: reader.read_vector()?,
        curvatures: reader.read_vector()?,
        correlations: reader.read_vector()?,
        hessian: Hessian { blocks: reader.read_vector()?, coupling: reader.read_vector()? },
        projection_system: Hessian {
            blocks: reader.read_vector()?,
            coupling: reader.read_vector()?,
        },
        counts: Counts { zero_count: zeros, at_bound_count: at_bound, max_margin: largest_margin },
    })
}

pub fn write_statistics(statistics: &MetricStatistics, message: &mut Message) {
    let MetricStatistics {
        n_rows,
        weight,
        loss,
        loss_weight,
        error,
        mean,
        squared_deviations,
        by_class,
        ranked_rows,
    } = statistics;
    message.write_list(
        [n_rows, weight, loss, loss_weight, error, mean, squared_deviations].map(|number| *number),
    );
    message.write_list(by_class.iter().flat_map(|class| {
        [class.true_positives, class.predicted_positives, class.actual_positives]
    }));
    message.write_list(ranked_rows.iter().flat_map(|row| [row.score, row.signed_weight]));
}

pub fn read_statistics(reader: &mut MessageReader) -> Option<MetricStatistics> {
    let [n_rows, weight, loss, loss_weight, error, mean, squared_deviations] =
        reader.read_array()?;
    let counts = |&[true_positives, predicted_positives, actual_positives]: &[f64; 3]| {
        ClassCounts { true_positives, predicted_positives, actual_positives }
    };
    let by_class = reader.read_numbers()?.as_chunks().0.iter().map(counts).collect();
    let row = |&[score, signed_weight]: &[f64; 2]| RankedRow { score, signed_weight };
    let ranked_rows = reader.read_numbers()?.as_chunks().0.iter().map(row).collect();
    Some(MetricStatistics {
        n_rows,
        weight,
        loss,
        loss_weight,
        error,
        mean,
        squared_deviations,
        by_class,
        ranked_rows,
    })
}
