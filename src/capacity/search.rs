//! Where claims would fit. Pools are kept in order of free space, so most searches end early.
//!
//! None takes more than a few passes over the links between nodes and pools.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::demand::{Demand, Group};
use super::fit::{Room, WhatIf, roomiest};
use super::load;
use super::topology::Pool;
use crate::model::quantity::Quantity;

impl<'a> WhatIf<'a> {
    /// The pools that the group fits, by free space. It looks at none that is clearly too small.
    fn fitting(self, group: &'a Group<'a>) -> impl Iterator<Item = Room<'a>> {
        let placed = group.claims.values().any(|claim| claim.node.is_some());
        let hopeless = !placed && self.over_every_limit(group).is_some();
        let pools = self.fuel.meter(self.ledger.topology.by_free(group.class_name));
        pools
            .take_while(move |pool| placed || !hopeless && ceiling(pool, group) >= group.total)
            .map(move |pool| self.room(pool, group))
            .filter(Room::fits)
    }

    /// The roomiest pool for the group among those that `eligible` accepts.
    pub fn best(self, group: &'a Group<'a>, eligible: impl Fn(&Pool) -> bool) -> Option<Room<'a>> {
        if let Some(pool) = self.over_every_limit(group).filter(|pool| eligible(pool)) {
            return Some(self.room(pool, group));
        }
        let mut best: Option<Room> = None;
        let pools = self.fuel.meter(self.ledger.topology.by_free(group.class_name));
        for pool in pools.filter(|pool| eligible(pool)) {
            let beyond_reach = |best: Room| {
                best.exceeded_limit.is_none()
                    && best.allocatable().is_none_or(|room| room >= ceiling(pool, group))
            };
            if best.is_some_and(beyond_reach) {
                break;
            }
            best = roomiest(best.into_iter().chain([self.room(pool, group)]));
        }
        best
    }

    /// A pool that the group fits only once its releasing volumes are gone.
    pub fn after_release(self, group: &'a Group<'a>) -> Option<Room<'a>> {
        let busy = self.ledger.workloads.in_transit().keys();
        let mut seen = HashSet::new();
        let pools = busy.flat_map(|node| self.pools_on(node, group));
        let rooms = pools.filter(|pool| seen.insert(&pool.key)).map(|pool| self.room(pool, group));
        roomiest(
            rooms.filter(|room| !room.fits() && room.fits_with(self.ledger.releasing(room.pool))),
        )
    }

    /// The nodes that all of the claims fit. One that reaches several pools may come twice.
    pub fn fitting_nodes(self, demand: &'a Demand<'a>) -> impl Iterator<Item = &'a str> {
        let rooms = demand.groups.first().into_iter().flat_map(move |group| self.fitting(group));
        let nodes = rooms.flat_map(|room| &room.pool.nodes).map(AsRef::as_ref);
        let mut judge = self.judge(&demand.groups);
        nodes.filter(move |node| judge.node(node).fits())
    }

    /// If the claims fit no node, the pool that shows why.
    pub fn nowhere(self, demand: &'a Demand<'a>) -> Option<Room<'a>> {
        if self.fitting_nodes(demand).next().is_some() {
            return None;
        }
        let best =
            demand.groups.iter().map(|group| self.best(group, |pool| !pool.nodes.is_empty()));
        let best: Vec<Room> = best.collect::<Option<_>>()?;
        // Where each class fits somewhere, it is the nodes of one that are short of another.
        best.iter().find(|room| !room.fits()).copied().or_else(|| {
            let mut judge = self.judge(&demand.groups);
            best.iter()
                .flat_map(|room| &room.pool.nodes)
                .find_map(|node| judge.node(node).shortfall())
        })
    }

    /// The roomiest pools, at most `limit`, that the group fits on a node where all of `demand` does.
    pub fn roomiest_for(
        self,
        group: &'a Group<'a>,
        demand: &'a Demand<'a>,
        limit: usize,
    ) -> Vec<Room<'a>> {
        let mut judge = self.judge(&demand.groups);
        let (mut rooms, mut idle) = (Vec::new(), 0);
        for room in self
            .fitting(group)
            .filter(|room| room.pool.nodes.iter().any(|node| judge.node(node).fits()))
        {
            rooms.push(room);
            // Pools come by free space, so no later one can outrank one with nothing pending.
            idle += usize::from(room.pending == Quantity::ZERO);
            if idle == limit {
                break;
            }
        }
        rooms.sort_by_key(|room| Reverse(room.rank()));
        rooms.truncate(limit);
        rooms
    }

    /// Whether some node reaches pools of the group's class, and the group fits none of them.
    pub fn is_short_somewhere(self, group: &'a Group<'a>) -> bool {
        let pools = self.fuel.meter(self.ledger.topology.by_free(group.class_name).rev());
        let mut nodes =
            pools.filter(|pool| !self.room(pool, group).fits()).flat_map(|pool| &pool.nodes);
        let mut judge = self.judge(std::slice::from_ref(group));
        nodes.any(|node| judge.node(node).shortfall().is_some())
    }

    /// The most lenient pool, if the group's largest claim is over even its limit.
    fn over_every_limit(self, group: &Group) -> Option<&'a Pool> {
        let pool = self.ledger.topology.most_lenient(group.class_name)?;
        pool.published.volume_limit.is_some_and(|limit| group.largest > limit).then_some(pool)
    }
}

/// What a pool could give the group if nothing were pending.
fn ceiling(pool: &Pool, group: &Group) -> Quantity {
    load::free(pool, group.class, None).unwrap_or(Quantity::MAX)
}
