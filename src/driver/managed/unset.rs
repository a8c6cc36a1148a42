//! The placeholders in a driver's assets that have no value.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::driver::object::{self, CRDS};
use crate::hooks::{is_expected, placeholders};
use crate::model::ObjectId;
use crate::model::json::{self, items, text};

const SHELLS: [&str; 8] = ["sh", "ash", "bash", "dash", "ksh", "zsh", "powershell", "pwsh"];

/// What becomes of a placeholder that has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// It is in a script or a description, and so is not meant for Plimsoll.
    None,
    /// It stays as text, which is probably a mistake.
    Doubtful,
    /// The object cannot work.
    Required,
}

/// For each name, its greatest need and the first file that has it.
#[derive(Debug, Default)]
pub struct Unset(BTreeMap<String, (Need, String)>);

impl Unset {
    /// The placeholders of `objects`, each given after its file, for which `has_value` does not hold.
    pub fn of<'a>(
        objects: impl IntoIterator<Item = (&'a str, &'a Value)>,
        has_value: impl Fn(&str) -> bool,
    ) -> Self {
        let mut unset = Self::default();
        for (file, object) in objects {
            let id = ObjectId::of(object);
            unset.scan(file, object, if id.is(CRDS) { Need::None } else { Need::Doubtful });
            let images = object::images(object).map(|image| image.reference);
            for text in images.chain([id.name.as_str(), &id.namespace]) {
                unset.require(file, text);
            }
        }
        unset.0.retain(|name, _| !has_value(name));
        unset
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Notes that the placeholders in `text` cannot stay.
    pub fn require(&mut self, file: &str, text: &str) {
        self.note(file, text, Need::Required);
    }

    /// If any must have a value: an error that names the doubtful ones too, so that one edit does.
    pub fn error(&self) -> Option<String> {
        self.0.values().any(|(need, _)| *need == Need::Required).then(|| {
            let them = if self.names().count() == 1 { "it" } else { "them" };
            format!(
                "{}; set {them} in spec.variables",
                self.by_file().collect::<Vec<_>>().join("; ")
            )
        })
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.by_file().map(|fault| format!("{fault}, so the placeholder stays as text"))
    }

    /// Those that are meant for Plimsoll.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, (need, _))| *need > Need::None).map(|(name, _)| name.as_str())
    }

    fn by_file(&self) -> impl Iterator<Item = String> {
        let mut files: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (name, (_, file)) in self.0.iter().filter(|(_, (need, _))| *need > Need::None) {
            files.entry(file).or_default().push(format!("${{{name}}}"));
        }
        files.into_iter().map(|(file, names)| {
            let verb = if names.len() == 1 { "has" } else { "have" };
            format!("{file}: {} {verb} no value", names.join(", "))
        })
    }

    fn scan(&mut self, file: &str, value: &Value, need: Need) {
        if let Some(text) = value.as_str() {
            self.note(file, text, if text.starts_with("#!") { Need::None } else { need });
        }
        for item in items(value, "") {
            self.scan(file, item, need);
        }
        for (key, inner) in json::entries(value, "") {
            let is_script =
                key.rsplit_once('.').is_some_and(|(_, suffix)| SHELLS.contains(&suffix))
                    || (matches!(key.as_str(), "command" | "args") && runs_a_shell(value));
            self.note(file, key, need);
            self.scan(file, inner, if is_script { Need::None } else { need });
        }
    }

    fn note(&mut self, file: &str, text: &str, need: Need) {
        for (_, name) in placeholders(text) {
            let need = if is_expected(name) { Need::Required } else { need };
            if self.0.get(name).is_none_or(|(known, _)| *known < need) {
                self.0.insert(name.to_owned(), (need, file.to_owned()));
            }
        }
    }
}

/// Whether a container, a probe or a lifecycle hook runs a shell, perhaps through `nsenter` or `env`.
fn runs_a_shell(parent: &Value) -> bool {
    items(parent, "/command").iter().chain(items(parent, "/args")).any(|word| {
        let program = text(word, "").rsplit(['/', '\\']).next().unwrap_or_default();
        SHELLS.contains(&program.trim_end_matches(".exe"))
    })
}
