//! Evens out weighted items over brokers at the least cost. An item is a replica or a leadership.
//!
//! It minimises the cost of the moves plus, for weight and for count, a *pull* times the squared error of
//! every broker. Under a weak pull only moves from the fullest brokers to the emptiest pay. The pulls rise
//! steadily, and each stops rising once its error is small enough, so nothing moves that need not. Every
//! sweep lets each item reconsider, and going back refunds its cost. Swaps and chains then do what no
//! single move can.

mod chain;
mod floors;
mod gauge;
mod state;
mod swap;
mod sweep;

use std::ops::Range;

use crate::site::{Lane, Node};
use crate::targets::{Tally, Targets};
pub use gauge::imbalance_percent;
use state::{Pulls, State};

/// Where items are, where they may go and what that costs.
pub trait Board {
    fn items(&self, topic: usize) -> Range<usize>;
    fn positions(&self) -> &[Node];
    fn weight(&self, item: usize) -> f64;
    fn is_movable(&self, item: usize) -> bool;
    /// What it costs to have the item anywhere that is not free.
    fn price(&self, item: usize) -> f64;
    fn is_free_at(&self, item: usize, node: Node) -> bool;
    /// Brokers to consider besides those in lanes. It has every free one that the item could go to.
    fn shortlist(&self, item: usize) -> &[Node];
    /// Whether the hard rules let a movable item go there.
    fn allows(&self, item: usize, to: Node) -> bool;
    fn relocate(&mut self, item: usize, to: Node);

    /// Groups of brokers that can be ruled out together.
    fn lanes(&self) -> &[Lane] {
        &[]
    }

    fn may_use(&self, _item: usize, _lane: &Lane) -> bool {
        false
    }

    /// No heavier item is allowed onto the broker.
    fn room(&self, _node: Node) -> f64 {
        f64::MAX
    }

    /// Called before [`Board::unease`] is asked about the topic's items.
    fn enter_topic(&mut self, _topic: usize) {}

    /// Breaks ties: a small part of the price, charged for being at a free broker.
    fn unease(&self, _item: usize, _node: Node) -> f64 {
        0.0
    }
}

/// A pull is in units of cost, for an average item and an error of 100%.
pub struct Tuning {
    pub weight_tolerance: f64,
    pub count_tolerance: f64,
    /// The pulls to start with, divided by the gap between the fullest broker and the emptiest.
    pub first_weight_pull: f64,
    pub first_count_pull: f64,
    /// These bound what is spent on an error that will not go away.
    pub max_weight_pull: f64,
    pub max_count_pull: f64,
}

#[derive(Clone, Copy)]
pub enum Effort {
    None,
    /// Up to this imbalance in percent, only moves that cost nothing more.
    Above(f64),
    Full,
}

impl Effort {
    pub fn above(trigger_percent: Option<f64>) -> Self {
        trigger_percent.map_or(Self::Full, Self::Above)
    }
}

pub struct Verdict {
    /// If not, the board is to be thrown away.
    pub improved: bool,
    even: bool,
    triggered: bool,
    topic_excess: u64,
}

pub struct Outcome {
    /// Nothing more is to be done.
    pub even: bool,
    pub triggered: bool,
    /// How many items are beyond their topic's cap.
    pub topic_excess: u64,
    pub fair: Tally,
    pub nodes: Vec<Node>,
    /// Partitions that exceed a broker's share by themselves.
    pub oversized: Vec<usize>,
}

impl Outcome {
    pub fn new(verdict: Verdict, targets: Targets, oversized: Vec<usize>) -> Self {
        let Verdict { even, triggered, topic_excess, .. } = verdict;
        Self { even, triggered, topic_excess, fair: targets.fair, nodes: targets.nodes, oversized }
    }
}

/// The part of a tolerance that a plan may use. The rest keeps ordinary growth from calling for the next plan.
const AIM: f64 = 0.8;
const MAX_SWEEPS: usize = 60;
/// A result that is not even must remove this part of the squared error, and this much of it, to be worth
/// carrying out.
const MIN_GAIN: (f64, f64) = (0.02, 0.5);
/// Sweeps at the strongest pulls that may gain less than that part.
const PATIENCE: usize = 3;

pub fn run(board: &mut impl Board, targets: &Targets, tuning: &Tuning, effort: Effort) -> Verdict {
    let mut state = State::new(board, targets, tuning);
    let triggered = match effort {
        Effort::None => false,
        Effort::Above(percent) => state.imbalance_percent() > percent,
        Effort::Full => true,
    };
    let (excess_before, error_before) = (state.topic_excess(), state.error(1.0));
    let even = excess_before == 0 && error_before == 0.0;
    let unchanged = Verdict { improved: false, even, triggered, topic_excess: excess_before };
    if matches!(effort, Effort::None) || (!triggered && !state.has_moved_items()) {
        return Verdict { even: true, ..unchanged };
    }
    if even && !state.has_moved_items() {
        return unchanged;
    }
    state.may_spend = triggered;
    descend(&mut state, tuning);

    let (excess, error) = (state.topic_excess(), state.error(1.0));
    let now_even = excess == 0 && error == 0.0;
    let gains = error_before - error > (error_before * MIN_GAIN.0).max(MIN_GAIN.1);
    if now_even || excess < excess_before || (excess == excess_before && gains) {
        Verdict { improved: true, even: now_even, triggered, topic_excess: excess }
    } else {
        unchanged
    }
}

fn descend(state: &mut State<'_, impl Board>, tuning: &Tuning) {
    /// Starting no stronger lets the heaviest items find their place before the lighter ones fill the gaps.
    const NARROWEST_GAP: f64 = 0.25;
    /// Moves that must be made are chosen as if balancing were well under way, since they count towards it.
    const HEAD_START: f64 = 8.0;
    let first = Pulls {
        weight: tuning.first_weight_pull / state.weight.gap().max(NARROWEST_GAP),
        count: tuning.first_count_pull / state.count.gap().max(NARROWEST_GAP),
    };
    state.pulls = Pulls { weight: first.weight * HEAD_START, ..first };
    let mut crowded = state.spread_topics();
    state.pulls = first;

    let (mut least_error, mut stalls, mut patience) = (f64::INFINITY, 0, PATIENCE);
    for _ in 0..MAX_SWEEPS {
        let pulls = next_pulls(state, tuning, stalls);
        let at_strongest = pulls == state.pulls;
        state.sweep(pulls);
        crowded = crowded && state.spread_topics();
        if state.error(AIM) > 0.0 && state.is_coarse() {
            state.chain_counts(AIM);
            state.swap(AIM);
        }
        let error = state.error(AIM);
        if error == 0.0 {
            return state.take_back(AIM);
        }
        stalls = if error > least_error * (1.0 - MIN_GAIN.0) { stalls + 1 } else { 0 };
        least_error = least_error.min(error);
        patience -= usize::from(at_strongest && stalls > 0);
        if patience == 0 {
            return;
        }
    }
}

/// `stalls` is how many sweeps in a row have gained nothing, which is a reason to hurry.
fn next_pulls(state: &State<'_, impl Board>, tuning: &Tuning, stalls: usize) -> Pulls {
    let (weight_off, count_off) = (state.weight.worst(AIM), state.count.worst(AIM));
    let mut pulls = state.pulls;
    let weight_rises = weight_off > 1.0 && pulls.weight < tuning.max_weight_pull;
    let count_rises = count_off > 1.0 && pulls.count < tuning.max_count_pull;
    let stuck = stalls >= 2;
    let growth = if stuck { 4.0 } else { 2.0 };
    // The error that is far behind catches up first: its moves may well mend the other.
    if weight_rises && (stuck || !count_rises || weight_off * 2.0 > count_off) {
        // This error shrinks about as much as its pull grows, and pulling harder than that wastes moves.
        let enough = weight_off * (1.15 + stalls as f64 / 4.0);
        pulls.weight = (pulls.weight * enough.min(growth)).min(tuning.max_weight_pull);
    }
    if count_rises && (stuck || !weight_rises || count_off * 2.0 > weight_off) {
        pulls.count = (pulls.count * growth).min(tuning.max_count_pull);
    }
    pulls
}
