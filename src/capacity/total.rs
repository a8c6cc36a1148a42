//! Whether many new claims can all be placed, wherever their pods go.
//!
//! Packing them is NP-hard, and the scheduler would not find the best way anyhow. So this asks only
//! what any packing needs, and never objects to claims that could fit.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::Ledger;
use super::explain::ASK_FOR_LESS;
use crate::model::quantity::Quantity;
use crate::model::text::{count, some_of};

/// Claims of one class and size that do not exist yet.
#[derive(Clone, Debug)]
pub struct NewClaims {
    pub class: String,
    pub size: Quantity,
    pub count: usize,
}

impl NewClaims {
    fn total(&self) -> Quantity {
        self.size.times(self.count)
    }
}

impl Ledger {
    /// For each disk that cannot hold its share of `claims`, the position of the first that is too
    /// many, and what to say of it.
    pub fn overflows(&self, claims: &[NewClaims], now: Timestamp) -> Vec<(usize, String)> {
        let mut by_disk = HashMap::<_, (Vec<usize>, Vec<&NewClaims>)>::new();
        for (position, new) in claims.iter().enumerate() {
            if let Ok(class) = self.tracked(&new.class)
                && class.adds_up()
                && new.total() > Quantity::ZERO
            {
                let (positions, claims) = by_disk.entry(class.disk).or_default();
                positions.push(position);
                claims.push(new);
            }
        }
        let overflow = |(positions, claims): (Vec<usize>, Vec<&NewClaims>)| {
            let classes: BTreeSet<&str> = claims.iter().map(|new| new.class.as_str()).collect();
            let rooms = self.rooms(&classes, now)?;
            let fitting = positions.partition_point(|position| {
                let so_far = positions.iter().take_while(|other| *other <= position);
                could_fit(so_far.zip(&claims).map(|(_, new)| *new), &rooms)
            });
            Some((*positions.get(fitting)?, explain(&claims, &classes, &rooms)))
        };
        let mut overflows: Vec<_> = by_disk.into_values().filter_map(overflow).collect();
        overflows.sort_unstable();
        overflows
    }

    /// What each pool of a disk can still take, and each volume that was made in advance. `None` if
    /// a pool has no known bound.
    fn rooms(&self, classes: &BTreeSet<&str>, now: Timestamp) -> Option<Vec<Quantity>> {
        // Each class has a pool of its own for the same space.
        let mut by_reach = HashMap::<(String, usize), Quantity>::new();
        for class in classes {
            let mut seen = HashMap::<String, usize>::new();
            for pool in self.topology.by_free(class) {
                if pool.published.is_thin() {
                    return None;
                }
                let nth = seen.entry(pool.reach()).or_default();
                *nth += 1;
                let room = by_reach.entry((pool.reach(), *nth)).or_default();
                *room = self.load(pool, now)?.allocatable?.max(*room);
            }
        }
        let spare = classes.iter().flat_map(|class| self.volumes.spare_sizes(class));
        Some(by_reach.into_values().chain(spare).collect())
    }
}

/// For every size, the claims of that size or more must find enough places, and enough bytes, in the
/// rooms that are so large.
fn could_fit<'a>(claims: impl Iterator<Item = &'a NewClaims>, rooms: &[Quantity]) -> bool {
    let mut by_size = BTreeMap::<Quantity, usize>::new();
    for new in claims {
        let count = by_size.entry(new.size).or_default();
        *count = count.saturating_add(new.count);
    }
    let (mut places, mut bytes) = (0_usize, Quantity::ZERO);
    by_size.into_iter().rev().all(|(size, count)| {
        (places, bytes) = (places.saturating_add(count), bytes + size.times(count));
        let rooms = || rooms.iter().copied().filter(|room| *room >= size);
        let places_in =
            |room: Quantity| (room.bytes() / size.bytes()).try_into().unwrap_or(usize::MAX);
        bytes <= rooms().sum() && places <= rooms().map(places_in).fold(0, usize::saturating_add)
    })
}

fn explain(claims: &[&NewClaims], classes: &BTreeSet<&str>, rooms: &[Quantity]) -> String {
    let needed: Quantity = claims.iter().map(|new| new.total()).sum();
    let number = claims.iter().map(|new| new.count).fold(0, usize::saturating_add);
    let (all, most): (Quantity, _) = (rooms.iter().copied().sum(), rooms.iter().max());
    let noun = if classes.len() == 1 { "class" } else { "classes" };
    format!(
        "from here on, the new claims do not fit together: the input adds {needed} in {} of {noun} {}, \
         and {all} is available, at most {} in one place. {ASK_FOR_LESS}",
        count(number, "claim"),
        some_of(classes.iter().map(|class| format!("{class:?}"))),
        most.copied().unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::admission::testing::seeded;

    fn fits(claims: &[u8], rooms: &[u8]) -> bool {
        let bytes = |size: &u8| size.to_string().parse::<Quantity>().unwrap();
        let new = |size| NewClaims { class: String::new(), size: bytes(size), count: 1 };
        let claims: Vec<_> = claims.iter().map(new).collect();
        could_fit(claims.iter(), &rooms.iter().map(bytes).collect::<Vec<_>>())
    }

    /// Tries every way.
    fn can_be_packed(claims: &[u8], rooms: &[u8]) -> bool {
        let Some((claim, rest)) = claims.split_first() else { return true };
        (0..rooms.len()).filter(|&at| rooms[at] >= *claim).any(|at| {
            let mut rooms = rooms.to_vec();
            rooms[at] -= claim;
            can_be_packed(rest, &rooms)
        })
    }

    #[test]
    fn pools_are_not_added_together_to_make_a_place() {
        assert!(fits(&[60, 60, 40, 40], &[100, 100]));
        assert!(!fits(&[60, 60, 60], &[100, 100]));
        assert!(!fits(&[70, 45], &[100, 40]));
        assert!(!fits(&[60, 60, 40, 40, 1], &[100, 100]));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn claims_that_can_be_packed_are_never_objected_to(
            claims in prop::collection::vec(1..12_u8, 0..7),
            rooms in prop::collection::vec(0..20_u8, 1..4),
        ) {
            prop_assert!(fits(&claims, &rooms) || !can_be_packed(&claims, &rooms));
        }
    }
}
