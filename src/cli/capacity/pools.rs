//! One row for each pool.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::capacity::Ledger;
use crate::capacity::fit::WhatIf;
use crate::capacity::load::Load;
use crate::capacity::topology::Pool;
use crate::cli::output::{self, table};
use crate::model::quantity::Quantity;
use crate::model::text::{count, some_of};

const LEGEND: &str = "█ pending  ░ allocatable  ▒ releasing  ! over-committed; scaled to the largest pool of each class";

#[derive(Serialize)]
pub struct Report {
    pools: Vec<Row>,
    total: Load,
    notes: BTreeSet<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    pool: String,
    class: String,
    topology: String,
    nodes: usize,
    #[serde(flatten)]
    load: Load,
    maximum_volume_size: Option<Quantity>,
}

impl Report {
    pub fn new(WhatIf { ledger, now, .. }: WhatIf, only_class: Option<&str>) -> Self {
        let (mut pools, mut notes, mut unvouched) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let mut loads = Vec::new();
        let is_wanted = |class: &str| only_class.is_none_or(|only| only == class);
        for pool in ledger.topology().pools().filter(|pool| is_wanted(&pool.published.class)) {
            let class = &pool.published.class;
            notes.extend(notes_on_class(ledger, pool));
            let Some(load) = ledger.load(pool, now) else { continue };
            loads.push((pool, load));
            unvouched.extend(ledger.unvouched(pool));
            pools.push(Row {
                pool: pool.key.to_string(),
                class: class.clone(),
                topology: pool.reach(),
                nodes: pool.nodes.len(),
                load,
                maximum_volume_size: pool.published.volume_limit,
            });
        }
        if !unvouched.is_empty() {
            notes.insert(format!(
                "Not counted as pending: {} with a node but no reservation ({}). If a scheduler placed \
                 them, check that Plimsoll is running and that --namespace names its namespace.",
                count(unvouched.len(), "claim"),
                some_of(unvouched),
            ));
        }
        pools.sort_by(|a, b| {
            (&a.class, &a.topology, &a.pool).cmp(&(&b.class, &b.topology, &b.pool))
        });
        Self { pools, total: ledger.total(loads), notes }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = if self.pools.is_empty() {
            vec![
                "No pools. A class has them when it is WaitForFirstConsumer and its driver publishes CSIStorageCapacity."
                    .to_owned(),
            ]
        } else {
            let Load { free, pending, allocatable, .. } = self.total;
            let (free, allocatable) = (free.unwrap_or_default(), allocatable.unwrap_or_default());
            let total =
                format!("In all: {free} free, {pending} pending, {allocatable} allocatable.");
            [self.table(), vec![String::new(), LEGEND.to_owned(), total]].concat()
        };
        lines.extend(self.notes.iter().cloned());
        lines
    }

    fn table(&self) -> Vec<String> {
        let mut largest: HashMap<&str, Quantity> = HashMap::new();
        for Row { class, load, .. } in &self.pools {
            let extent = load.free.unwrap_or_default().max(load.pending) + load.releasing;
            largest.entry(class).and_modify(|most| *most = extent.max(*most)).or_insert(extent);
        }
        let known =
            |size: Option<Quantity>| size.map_or_else(|| "-".to_owned(), |size| size.to_string());
        let rows = self.pools.iter().map(|Row { pool, class, topology, load, .. }| {
            [
                class.clone(),
                pool.clone(),
                topology.clone(),
                known(load.free),
                load.pending.to_string(),
                load.releasing.to_string(),
                known(load.allocatable),
                bar(load, largest.get(class.as_str()).copied().unwrap_or_default()),
            ]
        });
        table(
            ["CLASS", "POOL", "TOPOLOGY", "FREE", "PENDING", "RELEASING", "ALLOCATABLE", "LOAD"],
            rows,
        )
    }
}

fn notes_on_class(ledger: &Ledger, pool: &Pool) -> Vec<String> {
    let name = &pool.published.class;
    let class = match ledger.tracked(name) {
        Ok(class) => class,
        Err(why) => {
            return vec![format!(
                "Class {name:?} has pools, but Plimsoll leaves them alone: {why}."
            )];
        }
    };
    let ignored = class.ignored.iter().map(|(annotation, expected)| {
        format!("Class {name:?}: {annotation} is ignored, as it is not {expected}.")
    });
    let mut notes: Vec<String> = ignored.collect();
    if !class.adds_up() {
        notes.push(format!(
            "Class {name:?} publishes the largest volume that it can make, so claims are not added up."
        ));
    }
    let on_disk = ledger.twins(pool).chain([pool]).map(|it| format!("{:?}", it.published.class));
    let on_disk: BTreeSet<String> = on_disk.collect();
    if on_disk.len() > 1 {
        notes.push(format!("Classes {} share a disk, which counts once.", some_of(on_disk)));
    }
    notes
}

fn bar(load: &Load, scale: Quantity) -> String {
    let Some(free) = load.free else { return String::new() };
    let filled = free.max(load.pending);
    let ends = [
        (load.pending.min(free), '█'),
        (load.pending, '!'),
        (filled, '░'),
        (filled + load.releasing, '▒'),
    ];
    output::bar(&ends, scale)
}
