//! Gives each finding the file and the line of its field.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::Judged;
use crate::admission::Reported;
use crate::hive::api::keys::INSTALL_CONFIG_KEY;
use crate::input::manifests::Document;
use crate::input::outline::{Outline, Repeat};
use crate::input::yaml::{self, Lines};
use crate::model::finding::Finding;
use crate::model::resource::SECRETS;
use crate::model::{Key, json};
use crate::rules::table::{DUPLICATE_CLUSTER, INSTALL_CONFIG};

/// The name that findings about the file itself go by.
const REPEATED_KEY: &str = "repeated-key";
/// Where a ClusterDeployment and a ClusterPool name the Secret of their install-config.
const REFERENCES: [&str; 2] =
    ["spec.provisioning.installConfigSecretRef", "spec.installConfigSecretTemplateRef"];

#[derive(Serialize)]
pub struct Located {
    #[serde(flatten)]
    pub reported: Reported,
    /// `-` for standard input.
    pub file: String,
    /// That of the field, or of the nearest of its parents that the file has.
    pub line: usize,
}

impl Located {
    fn new(reported: Reported, document: &Document, line: usize) -> Self {
        Self { reported, file: document.file.display().to_string(), line }
    }
}

/// The findings of each document, in order.
pub(super) fn all(all: &[Judged]) -> Vec<Vec<Located>> {
    let entries = all.iter().map(|judged| &judged.entry).filter(|entry| entry.is(SECRETS));
    let secrets: HashMap<Key, &Document> = entries
        .filter_map(|entry| Some((entry.manifest.as_ref()?.identify().1, &entry.document)))
        .collect();
    all.iter().map(|judged| findings_of(judged, &secrets)).collect()
}

fn findings_of(judged: &Judged, secrets: &HashMap<Key, &Document>) -> Vec<Located> {
    let document = &judged.entry.document;
    let repeats = document.outline.repeats().into_iter().map(|Repeat { field, line }| {
        let finding = Finding::warn(field, Repeat::MESSAGE);
        Located::new(Reported::new(REPEATED_KEY, &finding), document, line)
    });
    let embedded = std::cell::LazyCell::new(|| Embedded::of(judged, secrets));
    let located = judged.findings.iter().map(|reported| {
        let field = &reported.finding.field;
        let is_in_install_config = !field.starts_with("spec.")
            && [INSTALL_CONFIG.name, DUPLICATE_CLUSTER.name].contains(&reported.rule);
        match is_in_install_config.then(|| embedded.as_ref()).flatten() {
            Some(embedded) => {
                Located::new(reported.clone(), embedded.document, embedded.line(field))
            }
            None => {
                Located::new(reported.clone(), document, line_in(document, &judged.object, field))
            }
        }
    });
    repeats.chain(located).collect()
}

/// Where the install-config of a ClusterDeployment or a ClusterPool is: in a Secret of the input, or
/// else behind the reference to one.
struct Embedded<'a> {
    document: &'a Document,
    line: usize,
    /// Its content, if the file has it line for line below `line`.
    content: Option<(Value, Outline)>,
}

impl<'a> Embedded<'a> {
    fn of(judged: &'a Judged, secrets: &HashMap<Key, &'a Document>) -> Option<Self> {
        let (reference, name) = REFERENCES.into_iter().find_map(|field| {
            let name = field.split('.').chain(["name"]).try_fold(&judged.object, Value::get)?;
            Some((field, name.as_str()?))
        })?;
        let key = Key::new(judged.entry.manifest.as_ref()?.identify().1.namespace, name);
        let Some(&document) = secrets.get(&key) else {
            let document = &judged.entry.document;
            return Some(Self {
                document,
                line: line_in(document, &judged.object, reference),
                content: None,
            });
        };
        let mut maps = ["stringData", "data"].into_iter();
        let place = maps.find_map(|map| document.outline.entry(map)?.entry(INSTALL_CONFIG_KEY));
        let place = place.unwrap_or(&document.outline);
        let text = json::entry(&document.value, "/stringData", INSTALL_CONFIG_KEY);
        let parse = |text: &str| {
            yaml::outlined_documents(text.as_bytes(), Lines::Wanted).ok()?.into_iter().next()
        };
        let content = if place.is_literal_block() { text.and_then(parse) } else { None };
        Some(Self { document, line: place.line, content })
    }

    fn line(&self, field: &str) -> usize {
        let below =
            self.content.as_ref().map(|(value, outline)| line_of(field, outline, value, value));
        self.line + below.unwrap_or(0)
    }
}

/// `field` is a path in `judged`, the document as it was merged and patched.
pub(super) fn line_in(document: &Document, judged: &Value, field: &str) -> usize {
    line_of(field, &document.outline, &document.value, judged)
}

fn line_of(field: &str, outline: &Outline, written: &Value, judged: &Value) -> usize {
    let below = match written {
        // A key may have dots in it, so only the document can tell where one ends.
        Value::Object(entries) => {
            let matches =
                entries.iter().filter_map(|entry| Some((entry, after_key(field, entry.0)?)));
            matches.min_by_key(|(_, rest)| rest.len()).and_then(|((key, written), rest)| {
                Some(line_of(
                    rest,
                    outline.entry(key)?,
                    written,
                    judged.get(key).unwrap_or(written),
                ))
            })
        }
        Value::Array(items) => after_index(field).and_then(|(index, rest)| {
            // Items that others have added shift the rest.
            let judged = judged.get(index).or(items.get(index))?;
            let index = match judged.get("name") {
                name if items.get(index).is_some_and(|item| item.get("name") == name) => index,
                name => items.iter().position(|item| item.get("name") == name)?,
            };
            Some(line_of(rest, outline.item(index)?, items.get(index)?, judged))
        }),
        _ => None,
    };
    below.unwrap_or(outline.line)
}

/// What follows `key`, `.key` or `[key]`.
fn after_key<'f>(field: &'f str, key: &str) -> Option<&'f str> {
    let rest = match field.strip_prefix('[') {
        Some(inner) => inner.strip_prefix(key)?.strip_prefix(']')?,
        None => field.strip_prefix('.').unwrap_or(field).strip_prefix(key)?,
    };
    (rest.is_empty() || rest.starts_with(['.', '['])).then_some(rest)
}

fn after_index(field: &str) -> Option<(usize, &str)> {
    let (index, rest) = field.strip_prefix('[')?.split_once(']')?;
    Some((index.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const POD: &str = "\
metadata:
  annotations:
    a: '1'
    a.b/c: '2'
spec:
  containers:
  - name: app
    args:
    - one
    - two
";

    #[test]
    fn a_field_is_found_however_its_path_is_spelled_or_else_its_nearest_parent() {
        let (written, outline) =
            yaml::outlined_documents(POD.as_bytes(), Lines::Wanted).unwrap().remove(0);
        let mut judged = written.clone();
        judged["spec"]["containers"].as_array_mut().unwrap().insert(0, json!({"name": "sidecar"}));
        for (field, line) in [
            ("", 1),
            ("metadata.annotations[a.b/c]", 4),
            ("metadata.annotations.a.b/c", 4),
            ("metadata.annotations[a]", 3),
            ("metadata.labels", 1),
            ("spec.containers[1].args[1]", 10),
            ("spec.containers[1].image", 7),
            ("spec.containers[0].args[1]", 6),
            ("specs", 1),
        ] {
            assert_eq!(line_of(field, &outline, &written, &judged), line, "{field}");
        }
    }
}
