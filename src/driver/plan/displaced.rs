//! Fields of a live workload that cannot stand beside those of its manifest.
//!
//! An apply keeps defaults and what others set, and the API server would then refuse the result: a
//! volume with two sources, or `rollingUpdate` beside `type: Recreate`.

use serde_json::{Value, json};

use super::fields::Path;
use crate::model::json::{self, at, items, text};

const POD: &str = "/spec/template/spec";
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const HANDLERS: [&str; 4] = ["exec", "httpGet", "tcpSocket", "grpc"];

pub fn displaced(live: &Value, wanted: &Value) -> Vec<Path> {
    let mut found = Vec::new();
    let root = Place { live, wanted, path: Path::new() };
    for field in ["strategy", "updateStrategy"] {
        let strategy = root.field("spec").field(field);
        if !matches!(text(strategy.wanted, "/type"), "" | "RollingUpdate") {
            found.extend(strategy.unwanted(|field| field == "rollingUpdate"));
        }
    }
    let pod = POD.split('/').skip(1).fold(root, |place, field| place.field(field));
    for volume in pod.named("volumes") {
        found.extend(volume.alternatives(|field| field != "name"));
    }
    for container in pod.named("initContainers").chain(pod.named("containers")) {
        for variable in container.named("env") {
            found.extend(variable.alternatives(|field| field != "name"));
            found.extend(variable.field("valueFrom").alternatives(|_| true));
        }
        for probe in PROBES {
            found.extend(container.field(probe).alternatives(|field| HANDLERS.contains(&field)));
        }
        found.extend(renumbered(&container.field("ports")));
    }
    found
}

/// Ports are merged by number, and their names must be unique too.
fn renumbered(ports: &Place) -> Vec<Path> {
    let is_wanted = |port: &Value, field| {
        let wanted = items(ports.wanted, "");
        port.get(field).is_some() && wanted.iter().any(|other| other.get(field) == port.get(field))
    };
    items(ports.live, "")
        .iter()
        .filter(|port| is_wanted(port, "name") && !is_wanted(port, "containerPort"))
        .map(|port| {
            let (number, protocol) = (at(port, "/containerPort"), at(port, "/protocol"));
            ports.below(format!("k:{}", json!({"containerPort": number, "protocol": protocol})))
        })
        .collect()
}

/// The same place in the live object and in its manifest.
struct Place<'a> {
    live: &'a Value,
    wanted: &'a Value,
    path: Path,
}

impl Place<'_> {
    fn below(&self, step: String) -> Path {
        self.path.iter().cloned().chain([step]).collect()
    }

    fn field(&self, field: &str) -> Self {
        let path = self.below(format!("f:{field}"));
        Self { live: &self.live[field], wanted: &self.wanted[field], path }
    }

    /// The entries that both sides have in a list that is merged by name.
    fn named(&self, field: &str) -> impl Iterator<Item = Self> {
        let list = self.field(field);
        items(list.wanted, "").iter().filter_map(move |wanted| {
            let name = wanted.get("name")?;
            let live = items(list.live, "").iter().find(|live| live.get("name") == Some(name))?;
            Some(Self { live, wanted, path: list.below(format!("k:{}", json!({"name": name}))) })
        })
    }

    /// The fields `among` some that only the live side has.
    fn unwanted(&self, among: impl Fn(&str) -> bool) -> Vec<Path> {
        json::entries(self.live, "")
            .filter(|(field, _)| among(field) && self.wanted[field].is_null())
            .map(|(field, _)| self.below(format!("f:{field}")))
            .collect()
    }

    /// Where one field is chosen `among` several, and the manifest chooses: the other choices.
    fn alternatives(&self, among: impl Fn(&str) -> bool) -> Vec<Path> {
        let chooses =
            json::entries(self.wanted, "").any(|(field, value)| among(field) && !value.is_null());
        if chooses { self.unwanted(among) } else { Vec::new() }
    }
}
