//! Choosing the node that a denied pod should try next.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::demand::Demand;
use super::fit::WhatIf;
use super::topology::PoolId;
use crate::model::quantity::Quantity;

/// How many nodes with room are compared, beyond those that a pod has had its turn at.
const SHORTLIST: usize = 64;

/// The space that nominated pods would take. It only spreads later nominations, and denies nothing.
#[derive(Default)]
pub struct Nominated(HashMap<PoolId, Quantity>);

impl Nominated {
    pub fn add<'a>(&mut self, what_if: WhatIf<'a>, node: &str, demand: &'a Demand<'a>) {
        for group in &demand.groups {
            let size: Quantity = group.claims.values().map(|claim| claim.size).sum();
            for pool in what_if.disk_on(node, group) {
                let sum = self.0.entry(pool.key.clone()).or_default();
                *sum = *sum + size;
            }
        }
    }

    /// The roomiest node for a pod's first `turn`, and the next for each later one: the scheduler
    /// may have passed over the last for lack of CPU.
    pub fn choose<'a>(
        &self,
        what_if: WhatIf<'a>,
        demand: &'a Demand<'a>,
        turn: usize,
    ) -> Option<&'a str> {
        let (mut roomy, mut contested, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for node in what_if.destinations(demand).filter(|node| seen.insert(*node)) {
            let left = self.left_on(what_if, node, demand);
            if left >= Quantity::ZERO { &mut roomy } else { &mut contested }
                .push((Reverse(left), node));
            if roomy.len() == turn.saturating_add(SHORTLIST) {
                break;
            }
        }
        // Those who were nominated first may be unable to use their nodes.
        let mut nodes = if roomy.is_empty() { contested } else { roomy };
        nodes.sort_unstable();
        nodes.get(turn.checked_rem(nodes.len())?).map(|(_, node)| *node)
    }

    /// What the node's tightest pool would have left.
    fn left_on<'a>(&self, what_if: WhatIf<'a>, node: &str, demand: &'a Demand<'a>) -> Quantity {
        let left = demand.groups.iter().filter_map(|group| {
            let room = what_if.room_on(node, group)?;
            let nominated = self.0.get(&room.pool.key).copied().unwrap_or_default();
            Some(room.allocatable()? - nominated - room.needed)
        });
        left.min().unwrap_or(Quantity::MAX)
    }
}
