//! What the kustomizations and charts in a folder say of its other files.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::input::Reason;
use crate::input::manifests::is_kustomization;
use crate::input::yaml::{self, Lines};
use crate::model::json;

#[derive(Default)]
pub struct Folder {
    /// A patch has a kind and a name, and would be taken for an update that deletes all else.
    patches: HashSet<PathBuf>,
    /// Of the files that a kustomization with a namespace lists.
    namespaces: HashMap<PathBuf, String>,
    /// The `templates` folders of charts.
    templates: HashSet<PathBuf>,
}

impl Folder {
    pub fn of(files: &[PathBuf]) -> Self {
        let mut folder = Self::default();
        for file in files {
            if file.ends_with("Chart.yaml") {
                folder.templates.insert(file.with_file_name("templates"));
            } else if is_kustomization(file) {
                folder.add_kustomization(file, &read(file).unwrap_or_default());
            }
        }
        folder
    }

    fn add_kustomization(&mut self, file: &Path, kustomization: &Value) {
        let files_in = |list: &'static str| {
            let items = json::items(kustomization, list).iter();
            let paths = items.filter_map(|item| item.get("path").unwrap_or(item).as_str());
            paths.filter_map(|path| file.with_file_name(path).canonicalize().ok())
        };
        let lists = ["/patches", "/patchesStrategicMerge", "/patchesJson6902"];
        self.patches.extend(lists.into_iter().flat_map(files_in));
        if let Some(namespace) = kustomization.get("namespace").and_then(Value::as_str) {
            self.namespaces.extend(files_in("/resources").map(|file| (file, namespace.to_owned())));
        }
    }

    pub fn reason_to_skip(&self, file: &Path) -> Option<Reason> {
        if file.ancestors().any(|folder| self.templates.contains(folder)) {
            Some(Reason::HelmTemplate)
        } else if is_kustomization(file)
            || file.canonicalize().is_ok_and(|it| self.patches.contains(&it))
        {
            Some(Reason::Kustomize)
        } else {
            None
        }
    }

    pub fn namespace_of(&self, file: &Path) -> Option<&str> {
        self.namespaces.get(&file.canonicalize().ok()?).map(String::as_str)
    }
}

/// `None` if the file cannot be read, which is for kustomize to report.
fn read(file: &Path) -> Option<Value> {
    let documents =
        yaml::outlined_documents(&crate::input::read(file).ok()?, Lines::Unneeded).ok()?;
    documents.into_iter().map(|(value, _)| value).next()
}
