//! What a claim or a pod asks of the pools.

use std::collections::{BTreeMap, HashMap};

use super::consumers::{Claim, Pod};
use super::storage::Class;
use super::usable::Usable;
use super::{Ledger, Untracked};
use crate::model::quantity::Quantity;

/// Claims that a request carries or that were fetched, by name. They outrank the ledger's own.
pub type Fresh = HashMap<Box<str>, Claim>;

/// Unbound claims of one tracked class, which must all go into one pool.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    pub class_name: &'a str,
    pub class: &'a Class,
    pub namespace: &'a str,
    pub claims: BTreeMap<&'a str, &'a Claim>,
    /// The pod's claims of other classes on the same disk, which the pool must hold too.
    pub neighbours: BTreeMap<&'a str, &'a Claim>,
    pub other_classes: Vec<&'a str>,
    /// What the pool's free space must cover.
    pub total: Quantity,
    pub largest: Quantity,
    /// The new size, when `total` is the growth of a volume that exists.
    pub grows_to: Option<Quantity>,
}

/// The space that a set of claims still needs, and where it may be.
#[derive(Clone, Debug, Default)]
pub struct Demand<'a> {
    /// By class. Untracked classes, and those with no pools, ask for nothing that is known.
    pub groups: Vec<Group<'a>>,
    pub usable: Usable<'a>,
    /// Claims that name a class that does not exist, with that class.
    pub classless: Vec<(&'a str, &'a str)>,
    /// Claims that do not exist yet.
    pub absent: Vec<&'a str>,
}

impl Demand<'_> {
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.groups.iter().flat_map(|group| group.claims.values().copied())
    }

    /// Whether a scheduler has given one of the claims a node.
    pub fn is_placed(&self) -> bool {
        self.claims().any(|claim| claim.node.is_some())
    }

    /// Leaves out the claims that a volume made in advance might serve, and that so need no pool.
    /// Where that volume is, is not checked: unknown is not full.
    pub fn less_spare_volumes(mut self, ledger: &Ledger) -> Self {
        for group in &mut self.groups {
            let mut spare = ledger.volumes.spare_sizes(group.class_name).peekable();
            let mut claims: Vec<_> = std::mem::take(&mut group.claims).into_iter().collect();
            claims.sort_by_key(|(_, claim)| std::cmp::Reverse(claim.size));
            claims.retain(|(_, claim)| {
                claim.node.is_some() || spare.next_if(|size| *size >= claim.size).is_none()
            });
            group.claims.extend(claims);
        }
        self.groups.retain(|group| !group.claims.is_empty());
        self.summed()
    }

    /// Works out each group's figures, from its claims and those of the groups on its disk.
    fn summed(mut self) -> Self {
        let mut done: Vec<Group> = Vec::with_capacity(self.groups.len());
        for mut group in self.groups {
            group.neighbours.clear();
            group.other_classes.clear();
            for other in done.iter_mut().filter(|it| it.class.shares_disk_with(group.class)) {
                group.neighbours.extend(&other.claims);
                group.other_classes.push(other.class_name);
                other.neighbours.extend(&group.claims);
                other.other_classes.push(group.class_name);
            }
            done.push(group);
        }
        for group in &mut done {
            group.largest = group.claims.values().map(|claim| claim.size).max().unwrap_or_default();
            let sum = group.on_disk().map(|(_, claim)| claim.size).sum();
            group.total = if group.class.adds_up() { sum } else { group.largest };
        }
        self.groups = done;
        self
    }
}

impl<'a> Group<'a> {
    /// Its own claims and their neighbours.
    pub fn on_disk(&self) -> impl Iterator<Item = (&'a str, &'a Claim)> {
        self.claims.iter().chain(&self.neighbours).map(|(name, claim)| (*name, *claim))
    }

    /// How many claims make up its total.
    pub fn count(&self) -> usize {
        if self.class.adds_up() { self.claims.len() + self.neighbours.len() } else { 1 }
    }

    /// The claim of this name, if it is part of the total.
    pub fn find(&self, namespace: &str, name: &str) -> Option<&'a Claim> {
        let claim = self.claims.get(name).or_else(|| self.neighbours.get(name))?;
        (namespace == self.namespace).then_some(claim)
    }
}

impl Ledger {
    /// The demand of a pod's claims. `default_class` is for those that name none.
    pub fn demand_of_pod<'a>(
        &'a self,
        namespace: &'a str,
        pod: &'a Pod,
        fresh: &'a Fresh,
        default_class: Option<&'a str>,
    ) -> Demand<'a> {
        let mut demand = Demand { usable: Usable::by(pod), ..Demand::default() };
        for wanted in &pod.claims {
            let name = wanted.name.as_ref();
            let claim = fresh.get(name).or_else(|| self.claim(namespace, name));
            match claim.or(wanted.template.as_deref()) {
                Some(claim) => {
                    self.restrict(&mut demand.usable, name, claim);
                    self.ask(&mut demand, namespace, name, claim, default_class);
                }
                None => demand.absent.push(name),
            }
        }
        demand.summed()
    }

    /// The demand of one claim or claim template.
    pub fn demand_of_claim<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a str,
        claim: &'a Claim,
        default_class: Option<&'a str>,
    ) -> Demand<'a> {
        let mut demand = Demand::default();
        self.ask(&mut demand, namespace, name, claim, default_class);
        demand.summed()
    }

    /// The demand of a volume that grows from `size` to that of `claim`.
    pub fn demand_of_growth<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a str,
        claim: &'a Claim,
        size: Quantity,
    ) -> Option<Group<'a>> {
        let group = self.group(namespace, claim.class.as_deref()?, name, claim)?;
        let total = claim.size - size;
        (total > Quantity::ZERO).then_some(Group { total, grows_to: Some(claim.size), ..group })
    }

    fn ask<'a>(
        &'a self,
        demand: &mut Demand<'a>,
        namespace: &'a str,
        name: &'a str,
        claim: &'a Claim,
        default_class: Option<&'a str>,
    ) {
        let class = claim.class.as_deref().or(default_class).unwrap_or_default();
        let is_counted_as_its_target = self.workloads.target_of(namespace, name).is_some();
        if class.is_empty() || claim.bound || claim.selects_volume || is_counted_as_its_target {
            return;
        }
        if let Some(group) = demand.groups.iter_mut().find(|group| group.class_name == class) {
            group.claims.insert(name, claim);
        } else {
            self.restrict_to_class(&mut demand.usable, class);
            let Some(group) = self.group(namespace, class, name, claim) else {
                if self.tracked(class) == Err(Untracked::Missing) {
                    demand.classless.push((name, class));
                }
                return;
            };
            demand.groups.push(group);
        }
        demand.usable.sources.extend(self.local_source(namespace, claim));
    }

    /// A group of one claim, not yet summed, if the class is tracked and has pools.
    fn group<'a>(
        &'a self,
        namespace: &'a str,
        class_name: &'a str,
        name: &'a str,
        claim: &'a Claim,
    ) -> Option<Group<'a>> {
        let class = self.tracked(class_name).ok()?;
        self.topology.most_lenient(class_name)?;
        Some(Group {
            class_name,
            class,
            namespace,
            claims: BTreeMap::from([(name, claim)]),
            neighbours: BTreeMap::new(),
            other_classes: Vec::new(),
            total: Quantity::ZERO,
            largest: Quantity::ZERO,
            grows_to: None,
        })
    }
}
