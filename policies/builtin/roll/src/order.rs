//! Which nodes go next.

use kastellan_sdk::BrokerId;

use crate::survey::Survey;

/// The first of the nodes that are `left`, and up to `most - 1` brokers that can go with it.
///
/// Unhealthy nodes go first and alone, then the controllers with the active one last, and then the other brokers.
pub fn next_batch(survey: &Survey, left: &[BrokerId], most: usize) -> Vec<BrokerId> {
    let rank = |&id: &BrokerId| match survey.node(id) {
        Some(node) if node.is_up() && !survey.is_healthy(id) => 1,
        Some(node) if node.is_up() && node.voter => 2 + u8::from(node.active),
        Some(node) if node.is_up() => 4,
        _ => 0,
    };
    let mut sorted = left.to_vec();
    sorted.sort_by_key(|id| (rank(id), *id));
    let Some((&first, rest)) = sorted.split_first() else { return Vec::new() };
    let mut batch = vec![first];
    if most > 1 && survey.is_healthy(first) && survey.node(first).is_some_and(|node| node.broker) {
        let mut partners = survey.partners(first);
        for &id in rest.iter().filter(|id| rank(id) == 4) {
            if batch.len() < most && !partners.contains(&id) {
                batch.push(id);
                partners.extend(survey.partners(id));
            }
        }
    }
    batch
}

#[cfg(test)]
mod tests {
    use kastellan_sdk::PartitionSpec;
    use kastellan_sdk::nodes::Node;

    use super::*;

    /// Brokers 1 to 6, of which 1 to 3 vote and 1 is the active controller.
    fn batches(partitions: &[PartitionSpec], most: usize) -> Vec<Vec<BrokerId>> {
        let node = |id| Node { id, broker: true, voter: id <= 3, active: id == 1, state: "up".into() };
        let survey = Survey::of((1..=6).map(node).collect(), partitions.iter().cloned().collect());
        let (mut left, mut batches) = (Vec::from_iter(1..=6), Vec::new());
        while !left.is_empty() {
            batches.push(next_batch(&survey, &left, most));
            left.retain(|id| !batches.concat().contains(id));
        }
        batches
    }

    #[test]
    fn the_unhealthy_go_first_and_the_active_controller_after_the_others() {
        let lagging = PartitionSpec { isr: vec![1, 2], ..PartitionSpec::new("a", 0, &[1, 2, 6]) };
        assert_eq!(batches(&[lagging], 1), [[6], [2], [3], [1], [4], [5]]);
    }

    #[test]
    fn brokers_go_together_only_if_they_share_no_partition() {
        let lists = [[1, 2, 3], [4, 5, 6], [1, 5, 6], [4, 2, 6], [4, 5, 3]];
        let mut partitions: Vec<_> =
            (0..).zip(lists).map(|(at, it)| PartitionSpec::new("a", at, &it)).collect();
        assert_eq!(batches(&partitions, 2), [[2, 5], [3, 6], [1, 4]]);
        partitions.push(PartitionSpec::new("astray", 0, &[2, 5]));
        assert_eq!(batches(&partitions, 2), [vec![2], vec![3, 6], vec![1, 4], vec![5]]);
    }
}
