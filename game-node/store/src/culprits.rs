//! Finds the rows at which the database raises an error, so that one row's failure fails no other.

use std::time::Duration;

use outrigger_store_core::Obstacle;

use crate::connection::{QueryError, Reason};
use crate::pool::{Pool, Use};
use crate::script::Script;

pub fn may_be_one_row(error: &QueryError) -> bool {
    matches!(error, QueryError::Refused(Reason::BadRow | Reason::LockTimeout, _))
}

/// Rehearses halves of the items in turn. It fails if the database does so with no items at all.
pub async fn find<T: Clone>(
    pool: &Pool,
    items: Vec<T>,
    rehearsal: impl Fn(&[T]) -> Script,
    allowance: Duration,
) -> Result<Vec<(T, Obstacle)>, QueryError> {
    pool.run(Use::General, &rehearsal(&[]), allowance).await?;
    let (mut suspects, mut culprits) = (vec![&items[..]], Vec::new());
    while let Some(group @ [_, ..]) = suspects.pop() {
        let result = pool.run(Use::General, &rehearsal(group), allowance).await;
        match (group, result) {
            ([item], Err(QueryError::Refused(Reason::BadRow, why))) => {
                metrics::counter!("outrigger_store_failures_total").increment(1);
                tracing::warn!("the store's database refuses a row: {why}");
                culprits.push((item.clone(), Obstacle::Rejected));
            }
            ([item], Err(QueryError::Refused(Reason::LockTimeout, _))) => {
                culprits.push((item.clone(), Obstacle::Busy));
            }
            ([_, _, ..], Err(error)) if may_be_one_row(&error) => {
                suspects.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
            }
            (_, result) => drop(result?),
        }
    }
    Ok(culprits)
}
