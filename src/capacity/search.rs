//! Where claims would fit. Pools are kept in order of free space, so most searches end early.
//!
//! None takes more than a few passes over the links between nodes and pools.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::constraints::NodeSelector;
use super::demand::{Demand, Group};
use super::fit::{Room, WhatIf, roomiest};
use super::load;
use super::topology::Pool;
use super::usable::Usable;
use crate::model::quantity::Quantity;

impl<'a> WhatIf<'a> {
    /// The pools that the group fits, by free space. It looks at none that is clearly too small.
    fn fitting(self, group: &'a Group<'a>) -> impl Iterator<Item = Room<'a>> {
        let placed = group.on_disk().any(|(_, claim)| claim.node.is_some());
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

    /// A usable pool that the group fits only once its releasing volumes are gone.
    pub fn after_release(self, group: &'a Group<'a>, usable: &'a Usable<'a>) -> Option<Room<'a>> {
        let busy = self.ledger.workloads.in_transit().keys();
        let busy = busy.filter(|node| self.obstacle(node, usable).is_none());
        let mut seen = HashSet::new();
        let pools = busy.flat_map(|node| self.pools_on(node, group));
        let rooms = pools.filter(|pool| seen.insert(&pool.key)).map(|pool| self.room(pool, group));
        roomiest(
            rooms.filter(|room| !room.fits() && room.fits_with(self.ledger.releasing(room.pool))),
        )
    }

    /// The usable nodes that all of the claims fit. One that reaches several pools may come twice.
    pub fn fitting_nodes(self, demand: &'a Demand<'a>) -> impl Iterator<Item = &'a str> {
        let rooms = demand.groups.first().into_iter().flat_map(move |group| self.fitting(group));
        let nodes = rooms.flat_map(|room| &room.pool.nodes).map(AsRef::as_ref);
        let mut judge = self.judge(&demand.groups, &demand.usable);
        nodes.filter(move |node| judge.node(node).fits())
    }

    /// The fitting nodes that a pod may be sent to. A driver makes a clone only beside its source.
    pub fn destinations(self, demand: &'a Demand<'a>) -> impl Iterator<Item = &'a str> {
        self.fitting_nodes(demand).filter(|name| {
            let node = self.ledger.topology.node(name);
            self.fuel.burn(demand.usable.sources.len())
                && node.is_some_and(|node| demand.usable.has_sources_on(name, node))
        })
    }

    /// Where the volume is that a claim is a clone or a restore of, if the pod can go there.
    pub fn usable_source(self, demand: &'a Demand<'a>) -> Option<&'a NodeSelector> {
        let source = demand.usable.sources.first()?;
        let mut nodes = self.ledger.topology.selected_by(source);
        nodes.any(|node| self.obstacle(node, &demand.usable).is_none()).then_some(source)
    }

    /// If the pools are known to hold fewer than `wanted` such pods, how many, and for lack of what.
    pub fn copies_short_of(
        self,
        wanted: usize,
        demand: &'a Demand<'a>,
    ) -> Option<(usize, &'a Group<'a>)> {
        let is_bounded = |group: &&Group| {
            let mut spare = self.ledger.volumes.spare_sizes(group.class_name);
            group.class.adds_up() && group.total > Quantity::ZERO && spare.next().is_none()
        };
        demand.groups.iter().filter(is_bounded).find_map(|group| {
            let mut copies = 0_usize;
            for room in self.fitting(group).filter(|room| self.is_usable(room.pool, &demand.usable))
            {
                let here = room.allocatable()?.bytes() / group.total.bytes();
                copies = copies.saturating_add(here.try_into().ok()?);
                if copies >= wanted {
                    return None;
                }
            }
            (copies > 0).then_some((copies, group))
        })
    }

    /// If the pod has usable nodes and its claims fit none, the pool that shows why.
    pub fn nowhere(self, demand: &'a Demand<'a>) -> Option<Room<'a>> {
        if self.fitting_nodes(demand).next().is_some() {
            return None;
        }
        let best = demand
            .groups
            .iter()
            .map(|group| self.best(group, |pool| self.is_usable(pool, &demand.usable)));
        let best: Vec<Room> = best.collect::<Option<_>>()?;
        // Where each class fits somewhere, it is the nodes of one that are short of another.
        best.iter().find(|room| !room.fits()).copied().or_else(|| {
            let mut judge = self.judge(&demand.groups, &demand.usable);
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
        let mut judge = self.judge(&demand.groups, &demand.usable);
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

    /// Whether some usable node reaches pools of the group's class, and the group fits none of them.
    pub fn is_short_somewhere(self, group: &'a Group<'a>, usable: &'a Usable<'a>) -> bool {
        let pools = self.fuel.meter(self.ledger.topology.by_free(group.class_name).rev());
        let mut nodes =
            pools.filter(|pool| !self.room(pool, group).fits()).flat_map(|pool| &pool.nodes);
        let mut judge = self.judge(std::slice::from_ref(group), usable);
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
    match load::free(pool, group.class, None) {
        Some(free) if !pool.published.is_thin() => free,
        _ => Quantity::MAX,
    }
}
