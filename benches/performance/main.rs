//! Plimsoll beside its peers, in one run. `docs/performance.md` has the method and the figures.
//!
//! `cargo bench` runs every part, and `cargo bench -- throughput scale` the named ones.
#![cfg(test)]
#![expect(clippy::cast_precision_loss, reason = "counts here are far below 2^52")]

#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
#[path = "../../tests/e2e/capacity/manifests.rs"]
mod manifests;
#[path = "../../tests/e2e/capacity/provisioner/mod.rs"]
mod provisioner;
#[path = "../../tests/e2e/capacity/scenarios.rs"]
mod scenarios;
#[path = "../../tests/e2e/capacity/stage.rs"]
mod stage;
#[path = "../../tests/support/mod.rs"]
mod support;

mod check;
mod creates;
mod floor;
mod handshakes;
mod load;
mod machine;
mod memory;
mod objects;
mod overload;
mod placement;
mod scale;
mod steering;
mod throughput;
mod work;

const ROUNDS: usize = 5;
const PARTS: [(&str, fn()); 9] = [
    ("throughput", throughput::run),
    ("handshakes", handshakes::run),
    ("creates", creates::run),
    ("overload", overload::run),
    ("scale", scale::run),
    ("steering", steering::run),
    ("memory", memory::run),
    ("placement", placement::run),
    ("check", check::run),
];

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [command, certs] = words.as_slice()
        && command == floor::COMMAND
    {
        return floor::serve(certs.as_ref());
    }
    let names = PARTS.map(|(name, _)| name);
    assert!(words.iter().all(|word| names.contains(&&**word)), "the parts are {names:?}");

    println!("{}", machine::description());
    for (name, run) in PARTS {
        if words.is_empty() || words.iter().any(|word| word == name) {
            run();
        }
    }
}

/// Prints the head of a Markdown table.
fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}

fn percentile(samples: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}

/// `31.2 (28.0 to 33.5)`.
fn median_and_range(samples: impl Iterator<Item = f64>) -> String {
    let samples: Vec<f64> = samples.collect();
    let [least, median, most] = [0, 50, 100].map(|percent| percentile(samples.clone(), percent));
    format!("{median:.1} ({least:.1} to {most:.1})")
}
