//! Changing the default class in one commit, and choices that outlive a class.

use std::time::Duration;

use serde_json::{Value, json};

use crate::capacity::manifests::claim;
use crate::harness::{Cluster, assert_mentions, consistently, eventually, helm, run, stream};
use crate::storage_classes::{CLASSES, OPERATOR, class, class_events, defaults, mark};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tool {
    Apply,
    ServerSideApply,
    Helm,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    /// The commit adds the new class and unmarks the old.
    Add,
    /// Both classes exist, and the commit swaps their marks.
    Swap,
    /// The commit has the new class in place of the old.
    Rename,
}

impl Tool {
    fn apply(self, cluster: &Cluster, classes: &[Value]) {
        match self {
            Self::Apply => cluster.apply(stream(classes)),
            Self::ServerSideApply => {
                cluster.kubectl("apply --server-side").manifest(stream(classes)).succeeds()
            }
            Self::Helm => {
                let sandbox = &cluster.sandbox;
                sandbox
                    .write("classes/Chart.yaml", "{apiVersion: v2, name: classes, version: 1.0.0}");
                sandbox.write("classes/templates/classes.yaml", stream(classes));
                let mut command = helm(sandbox, "upgrade --install classes ./classes");
                run(command.env("KUBECONFIG", cluster.kubeconfig()), "").succeeds()
            }
        };
    }
}

/// Every tool, change and order, each with class names of its own.
fn switch_in_every_way(cluster: &Cluster) {
    let tools = [Tool::Apply, Tool::ServerSideApply, Tool::Helm];
    let changes = [Change::Add, Change::Swap, Change::Rename];
    for (tool, change) in tools.into_iter().flat_map(|tool| changes.map(|change| (tool, change))) {
        for new_first in [true, false] {
            // Helm picks its own order for a rename, and deletes last.
            if new_first || (tool, change) != (Tool::Helm, Change::Rename) {
                switch(cluster, tool, change, new_first);
                cluster.request(http::Method::DELETE, CLASSES, &Value::Null).unwrap();
            }
        }
    }
}

fn switch(cluster: &Cluster, tool: Tool, change: Change, new_first: bool) {
    let case = format!("{tool:?}-{change:?}-{new_first}").to_lowercase();
    let (old, new) = (format!("{case}-old"), format!("{case}-new"));
    let mut before = vec![class(&old, true)];
    let mut after = vec![class(&new, true)];
    if change == Change::Swap {
        before.push(class(&new, false));
    }
    if change != Change::Rename {
        after.insert(usize::from(new_first), class(&old, false));
    }
    tool.apply(cluster, &before);
    assert_eq!(defaults(cluster), [&*old]);

    let prune = || {
        if change == Change::Rename && tool != Tool::Helm {
            cluster.kubectl("delete storageclass").arg(&old).succeeds();
        }
    };
    if !new_first {
        prune();
    }
    tool.apply(cluster, &after);
    if new_first {
        prune();
    }
    wait_for_default(cluster, &new);

    let settled = cluster.fetch(CLASSES)["items"].take();
    tool.apply(cluster, &after);
    assert_eq!(cluster.fetch(CLASSES)["items"], settled, "{case}: a re-apply changes nothing");

    // A field that Plimsoll had come to manage would make this conflict.
    tool.apply(cluster, &[class(&new, false)]);
    assert_eq!(defaults(cluster), [""; 0], "{case}");
}

#[track_caller]
fn wait_for_default(cluster: &Cluster, name: &str) {
    eventually(&format!("{name} is the only default"), || defaults(cluster), |it| *it == [name]);
}

#[track_caller]
fn wait_for_event(cluster: &Cluster, class: &str, text: &str) {
    let is_it = |event: &String| event.starts_with(&format!("{class}:")) && event.contains(text);
    eventually(text, || class_events(cluster), |events| events.iter().any(is_it));
}

#[test]
fn a_switch_or_a_rename_ends_as_it_does_without_plimsoll_whatever_the_tool_and_the_order() {
    let cluster = Cluster::start();
    switch_in_every_way(&cluster);
    let _plimsoll = cluster.plimsoll_with("").replicas(2).start();
    switch_in_every_way(&cluster);
    for promoted in ["apply-add", "serversideapply-add", "apply-rename", "helm-rename"] {
        wait_for_event(&cluster, &format!("{promoted}-true-new"), "Made default");
    }
}

#[test]
fn a_choice_outlives_its_class_and_re_creating_the_default_promotes_no_other() {
    let cluster = Cluster::start();
    let plimsoll = cluster.plimsoll("");
    let by_operator = |words: &str| cluster.kubectl(words).as_user(OPERATOR);
    let create = |name, asks| by_operator("create").manifest(class(name, asks)).succeeds();
    let delete = |name| by_operator("delete storageclass").arg(name).succeeds();
    create("shipped", true);
    create("plain", false);

    mark(&cluster, "shipped", false);
    cluster.kubectl("create").manifest(class("shipped", true)).fails_with("already exists");
    delete("shipped");
    assert_mentions(&create("shipped", true).warnings(), &["as a person chose"]);
    assert_eq!(defaults(&cluster), [""; 0]);
    wait_for_event(&cluster, "shipped", &format!("Overruled {OPERATOR}"));

    mark(&cluster, "plain", true);
    cluster.apply(class("asked-for", true));
    assert_mentions(&delete("plain").warnings(), &["asked-for", "unless this class is back"]);
    let quiet = Duration::from_secs(2);
    consistently("its place is kept", quiet, || defaults(&cluster), Vec::is_empty);
    create("plain", false);
    assert_eq!(defaults(&cluster), ["plain"]);

    cluster.kubectl("delete storageclass plain").succeeds();
    wait_for_default(&cluster, "asked-for");
    create("plain", false);
    assert_eq!(defaults(&cluster), ["asked-for"]);

    let last = cluster.kubectl("delete storageclass asked-for").as_user("alice").succeeds();
    assert_mentions(&last.warnings(), &["no class is default now"]);
    wait_for_event(&cluster, "asked-for", "alice took away the last default");
    let mut waiting = claim("data", "", 1);
    waiting["spec"]["storageClassName"] = json!(null);
    cluster.apply(stream(&[waiting, claim("of-no-class", "", 1)]));
    let metric = || plimsoll.metric("plimsoll_claims_awaiting_default_class", &[]);
    eventually("the claim that waits is counted", metric, |count| *count == 1);
    mark(&cluster, "plain", true);
    eventually("no claim waits for a default", metric, |count| *count == 0);
}

#[test]
fn warn_mode_publishes_no_event_about_a_change_that_it_holds_back() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll("mode: warn");
    cluster.apply(class("first", true));
    let warnings = cluster.apply(class("second", true)).warnings();
    assert_mentions(&warnings, &["would be stored as not default"]);

    cluster.kubectl("delete storageclass first second").succeeds();
    wait_for_event(&cluster, "second", "took away the last default");
    assert!(!class_events(&cluster).concat().contains("Overruled"));
}
