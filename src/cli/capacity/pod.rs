//! Which nodes one pod's claims fit, and why they do not fit the others.

use serde::Serialize;

use crate::capacity::demand::{Demand, Group};
use crate::capacity::explain;
use crate::capacity::fit::{NodeFit, Room, WhatIf};
use crate::cli::output::table;
use crate::model::Key;
use crate::model::quantity::Quantity;
use crate::model::text::count;

#[derive(Serialize)]
pub struct Report {
    pod: String,
    claims: Vec<ClaimRow>,
    nodes: Vec<NodeRow>,
    notes: Vec<String>,
    #[serde(skip)]
    needs: Vec<String>,
}

#[derive(Serialize)]
struct ClaimRow {
    name: String,
    class: String,
    size: Quantity,
}

#[derive(Serialize)]
struct NodeRow {
    node: String,
    /// Unset when it is not known.
    fits: Option<bool>,
    reason: String,
}

impl Report {
    pub fn new<'a>(what_if: WhatIf<'a>, pod: &Key, demand: &'a Demand<'a>) -> Self {
        let mut judge = what_if.judge(&demand.groups, &demand.usable);
        let pool = |room: &Room| format!("pool {}", room.pool);
        let row = |node: &str| {
            let (fits, reason) = match judge.node(node) {
                NodeFit::Fits(room) if is_placed_on(room.group, node) => (
                    Some(true),
                    format!("its claims are already pending in pool {}", room.pool.key),
                ),
                NodeFit::Fits(room) => (Some(true), room.in_words_of(&pool(&room))),
                NodeFit::Short(room) => (Some(false), what_if.shortfall_of(&pool(&room), &room)),
                NodeFit::Unusable(_) if demand.groups.is_empty() => return None,
                NodeFit::Unusable(obstacle) => (Some(false), obstacle.to_string()),
                NodeFit::Unknown => {
                    let unreached =
                        demand.groups.iter().find(|group| what_if.room_on(node, group).is_none());
                    (None, format!("it reaches no pool of class {:?}", unreached?.class_name))
                }
            };
            Some(NodeRow { node: node.to_owned(), fits, reason })
        };
        let mut nodes: Vec<_> = what_if.ledger.topology().node_names().filter_map(row).collect();
        nodes.sort_by(|a, b| (b.fits, &a.node).cmp(&(a.fits, &b.node)));

        let claims = demand.groups.iter().flat_map(|group| {
            let row = |(name, size): (&str, _)| ClaimRow {
                name: name.to_owned(),
                class: group.class_name.to_owned(),
                size,
            };
            group.claims.iter().map(|(name, claim)| (*name, claim.size)).map(row)
        });
        let classless =
            demand.classless.iter().map(|(claim, class)| explain::classless(claim, class));
        let absent =
            demand.absent.iter().map(|claim| format!("claim {claim:?} does not exist yet"));
        // The groups on one disk say the same.
        let mut needs: Vec<String> = Vec::new();
        for words in demand.groups.iter().map(Group::in_words) {
            needs.extend((!needs.contains(&words)).then_some(words));
        }
        Self {
            pod: pod.to_string(),
            claims: claims.collect(),
            nodes,
            notes: classless.chain(absent).collect(),
            needs,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.needs.is_empty() {
            lines.push(format!(
                "Pod {} has no unbound claim of a class whose driver publishes its capacity.",
                self.pod
            ));
        } else {
            let fitting = self.nodes.iter().filter(|row| row.fits == Some(true)).count();
            let (needs, all) = (self.needs.join(" and "), count(self.nodes.len(), "node"));
            lines.extend([
                format!("Pod {} needs {needs}, which fits {fitting} of {all}.", self.pod),
                String::new(),
            ]);
            let rows = self.nodes.iter().map(|NodeRow { node, fits, reason }| {
                let fits = fits.map_or("unknown", |fits| if fits { "yes" } else { "no" });
                [node.clone(), fits.to_owned(), reason.clone()]
            });
            lines.extend(table(["NODE", "FITS", "WHY"], rows));
        }
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}.")));
        lines
    }
}

fn is_placed_on(group: &Group, node: &str) -> bool {
    group.claims.values().all(|claim| claim.node.as_deref() == Some(node))
}
