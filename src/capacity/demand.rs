//! What a claim or a pod asks of the pools.

use std::collections::{BTreeMap, HashMap};

use super::consumers::{Claim, Pod};
use super::storage::Class;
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
    pub total: Quantity,
    pub largest: Quantity,
    /// The new size, when `total` is the growth of a volume that exists.
    pub grows_to: Option<Quantity>,
}

/// The space that a set of claims still needs.
#[derive(Clone, Debug, Default)]
pub struct Demand<'a> {
    /// By class. Untracked classes, and those with no pools, ask for nothing that is known.
    pub groups: Vec<Group<'a>>,
    /// Claims that name a class that does not exist, with that class.
    pub classless: Vec<(&'a str, &'a str)>,
    /// Claims that do not exist yet.
    pub absent: Vec<&'a str>,
}

impl Demand<'_> {
    /// Leaves out the claims that a volume made in advance might serve, and that so need no pool.
    /// Where that volume is, is not checked: unknown is not full.
    pub fn less_spare_volumes(mut self, ledger: &Ledger) -> Self {
        for group in &mut self.groups {
            let spare = ledger.spare_volumes.get(group.class_name).rev();
            let mut spare = spare.map(|(size, _)| *size).peekable();
            let mut claims: Vec<_> = std::mem::take(&mut group.claims).into_iter().collect();
            claims.sort_by_key(|(_, claim)| std::cmp::Reverse(claim.size));
            (group.total, group.largest) = (Quantity::ZERO, Quantity::ZERO);
            for (name, claim) in claims {
                if claim.node.is_some() || spare.next_if(|size| *size >= claim.size).is_none() {
                    group.add(name, claim);
                }
            }
        }
        self.groups.retain(|group| !group.claims.is_empty());
        self
    }
}

impl<'a> Group<'a> {
    fn add(&mut self, name: &'a str, claim: &'a Claim) {
        self.claims.insert(name, claim);
        self.total = self.total + claim.size;
        self.largest = self.largest.max(claim.size);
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
        let mut demand = Demand::default();
        for wanted in &pod.claims {
            let name = wanted.name.as_ref();
            let claim = fresh.get(name).or_else(|| self.claim(namespace, name));
            match claim.or(wanted.template.as_deref()) {
                Some(claim) => self.ask(&mut demand, namespace, name, claim, default_class),
                None => demand.absent.push(name),
            }
        }
        demand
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
        demand
    }

    /// The demand of a volume that grows from `size` to that of `claim`.
    pub fn demand_of_growth<'a>(&'a self, claim: &'a Claim, size: Quantity) -> Option<Group<'a>> {
        let group = self.group("", claim.class.as_deref()?)?;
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
        if class.is_empty() || claim.bound || claim.selects_volume {
            return;
        }
        if let Some(group) = demand.groups.iter_mut().find(|group| group.class_name == class) {
            group.add(name, claim);
        } else if let Some(mut group) = self.group(namespace, class) {
            group.add(name, claim);
            demand.groups.push(group);
        } else if self.tracked(class) == Err(Untracked::Missing) {
            demand.classless.push((name, class));
        }
    }

    /// An empty group, if the class is tracked and has pools.
    fn group<'a>(&'a self, namespace: &'a str, class_name: &'a str) -> Option<Group<'a>> {
        let class = self.tracked(class_name).ok()?;
        self.topology.most_lenient(class_name)?;
        Some(Group {
            class_name,
            class,
            namespace,
            claims: BTreeMap::new(),
            total: Quantity::ZERO,
            largest: Quantity::ZERO,
            grows_to: None,
        })
    }
}
