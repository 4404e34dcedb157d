//! Lower bounds on what a broker charges for one more item. They spare most items a search of all brokers.

use super::Board;
use super::state::{Pulls, State};
use crate::site::Node;

/// How many brokers share the lowest level of bound.
const GROUP: usize = 6;

/// The least of each term of the penalty over some brokers, and the most room on any.
#[derive(Clone, Copy)]
pub struct Floor {
    weight_error: f64,
    weight_step: f64,
    count_strain: f64,
    pub room: f64,
}

impl Floor {
    const OF_NONE: Self =
        Self { weight_error: f64::MAX, weight_step: f64::MAX, count_strain: f64::MAX, room: f64::MIN };

    #[inline(always)]
    fn joined(self, other: Self) -> Self {
        // `f64::min` costs more, for the sake of NaN.
        let min = |a: f64, b: f64| if a < b { a } else { b };
        Self {
            weight_error: min(self.weight_error, other.weight_error),
            weight_step: min(self.weight_step, other.weight_step),
            count_strain: min(self.count_strain, other.count_strain),
            room: if self.room > other.room { self.room } else { other.room },
        }
    }

    #[inline(always)]
    pub fn strain(&self, pulls: Pulls, weight: f64) -> f64 {
        pulls.weight * weight * (self.weight_error + 0.5 * weight * self.weight_step)
            + pulls.count * self.count_strain
    }
}

/// A bound, and the parts that it covers.
pub struct Tier<T> {
    pub floor: Floor,
    pub parts: Vec<T>,
}

/// All brokers, by lane and then in groups that are about equally full.
pub type Floors = Tier<Tier<Tier<Node>>>;

impl<B: Board> State<'_, B> {
    pub fn floors(&self) -> Floors {
        let tier = |nodes: &[Node]| Tier { floor: Floor::OF_NONE, parts: nodes.to_vec() };
        let lanes = self.board.lanes().iter().map(|lane| {
            let mut nodes = lane.nodes.clone();
            nodes.sort_by(|&a, &b| self.weight.of(a).error.total_cmp(&self.weight.of(b).error));
            Tier { floor: Floor::OF_NONE, parts: nodes.chunks(GROUP).map(tier).collect() }
        });
        let mut floors = Tier { floor: Floor::OF_NONE, parts: lanes.collect() };
        self.refresh(&mut floors);
        floors
    }

    /// A bound that is out of date only puts a move off until the next sweep.
    pub fn refresh(&self, floors: &mut Floors) {
        floors.floor = Floor::OF_NONE;
        for lane in &mut floors.parts {
            lane.floor = Floor::OF_NONE;
            for group in &mut lane.parts {
                group.floor =
                    group.parts.iter().map(|&node| self.floor_of(node)).fold(Floor::OF_NONE, Floor::joined);
                lane.floor = lane.floor.joined(group.floor);
            }
            floors.floor = floors.floor.joined(lane.floor);
        }
    }

    #[inline(always)]
    fn floor_of(&self, node: Node) -> Floor {
        let weight = self.weight.of(node);
        let (count_strain, room) = (self.count.strain(node, 1.0), self.board.room(node));
        Floor { weight_error: weight.error, weight_step: weight.step, count_strain, room }
    }
}
