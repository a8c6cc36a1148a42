//! A driver's preview, for people.

use std::fmt::Write;

use anstyle::Style;

use crate::cli::output::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, paint};
use crate::driver::observation::listed;
use crate::driver::owner::Owner;
use crate::model::text::{clipped, count, printable};
use crate::reconcile::preview::{Action, Preview, Step};

/// An upgrade of a CRD may differ in hundreds of descriptions.
const MOST_DIFFERENCES: usize = 20;
const LONGEST_DIFFERENCE: usize = 300;

const ACTIONS: [(Action, &str, Style); 5] = [
    (Action::Create, "create", GOOD),
    (Action::Adopt, "adopt", DOUBTFUL),
    (Action::Change, "change", DOUBTFUL),
    (Action::Replace, "replace", BAD),
    (Action::Delete, "delete", BAD),
];

pub fn text(owner: &Owner, preview: &Preview) -> anyhow::Result<String> {
    let Preview { steps, unchanged, observed } = preview;
    let mut text = format!("{}\n", paint(STRONG, printable(&owner.to_string())));
    let mut totals = Vec::new();
    for (action, verb, style) in ACTIONS {
        let taken: Vec<&Step> = steps.iter().filter(|step| step.action == action).collect();
        for step in &taken {
            text += &line(style, verb, &step.id.to_string());
            text.extend(details(step).map(|detail| line(FAINT, "", &format!("  {detail}"))));
        }
        totals.push(format!("{} to {verb}", taken.len()));
    }
    for entry in &observed.left_alone {
        text += &line(FAINT, "leave", &format!("{}: {}", entry.id, entry.reason));
    }
    for id in &observed.waiting {
        text += &line(FAINT, "wait", &format!("{id}: its kind is not installed"));
    }
    text.extend(observed.blocked().map(|blocked| line(FAINT, "wait", &blocked)));

    let restarting = steps.iter().filter(|step| step.action != Action::Delete);
    let pods = count(restarting.map(|step| step.pods.len()).sum(), "pod");
    let (totals, left_alone) = (totals.join(", "), observed.left_alone.len());
    writeln!(
        text,
        "{totals}, {left_alone} left alone, {unchanged} unchanged; {pods} would restart"
    )?;
    Ok(text)
}

fn details(step: &Step) -> impl Iterator<Item = String> {
    let shown = step.differences.iter().take(MOST_DIFFERENCES);
    let more = step.differences.len().saturating_sub(MOST_DIFFERENCES);
    let verb = if step.action == Action::Delete { "ends" } else { "restarts" };
    let pods = listed(&step.pods, ", ")
        .map(|names| format!("{verb} {}: {names}", count(step.pods.len(), "pod")));
    shown
        .map(|difference| clipped(difference, LONGEST_DIFFERENCE).into_owned())
        .chain((more > 0).then(|| format!("and {}", count(more, "more difference"))))
        .chain(pods)
        .chain(step.is_staged.then(|| "only once the controllers have rolled out".to_owned()))
}

fn line(style: Style, verb: &str, rest: &str) -> String {
    format!("  {} {}\n", paint(style, format_args!("{verb:7}")), printable(rest))
}
