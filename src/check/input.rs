//! Sorts the files of a repository into objects, install-configs, and what is neither.
//!
//! A file that is named, or piped in, is meant to be checked. One that is only found in a folder may
//! be anything, so it is skipped unless it looks like a manifest.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::folder::Folder;
use super::{Unreadable, locate};
use crate::input::manifests::{self, Document, Manifest};
use crate::input::yaml::{self, Lines};
use crate::model::ObjectId;
use crate::model::json::{self, DecodeError};
use crate::model::resource::{
    CLUSTER_IMAGE_SETS, CSI_DRIVERS, NAMESPACES, Resource, STORAGE_CLASSES,
};

/// Top-level keys of an install-config that a manifest does not have.
const INSTALLER_KEYS: [&str; 6] =
    ["compute", "controlPlane", "networking", "platform", "pullSecret", "sshKey"];

/// What other objects refer to. The order of a folder's files is an accident of their names, and a
/// GitOps tool sorts by kind or tries again.
const APPLIED_FIRST: [&Resource; 4] =
    [NAMESPACES, CSI_DRIVERS, STORAGE_CLASSES, CLUSTER_IMAGE_SETS];

#[derive(Default)]
pub struct Input {
    pub entries: Vec<Entry>,
    pub skipped: Vec<Skipped>,
    pub unreadable: Vec<Unreadable>,
    /// Whether any file holds more than white space.
    pub has_text: bool,
}

pub struct Entry {
    pub document: Document,
    /// `None` for an install-config.
    pub manifest: Option<Manifest>,
    /// It is to be judged before those that are not.
    pub goes_first: bool,
}

/// A file, or one document of it, that is not checked.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub file: String,
    pub line: usize,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    NoManifest,
    /// It has all else that an object has, so this is likely a slip.
    NoKind,
    Kustomize,
    HelmTemplate,
    Encrypted,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoManifest => "neither an object nor an install-config",
            Self::NoKind => "skipped, as it has an apiVersion and metadata but no kind",
            Self::Kustomize => "read by kustomize; to check the result, pipe in kustomize build",
            Self::HelmTemplate => "a chart's template; to check the result, pipe in helm template",
            Self::Encrypted => "encrypted with SOPS",
        }
    }
}

impl Entry {
    pub fn is(&self, resource: &Resource) -> bool {
        self.manifest.as_ref().is_some_and(|manifest| manifest.is(resource))
    }

    /// `None` for an install-config.
    pub fn id(&self) -> Option<ObjectId> {
        self.manifest.as_ref().map(Manifest::id)
    }

    pub(super) fn unreadable(&self, error: &anyhow::Error) -> Unreadable {
        unreadable(&self.document, error)
    }
}

fn unreadable(document: &Document, error: &anyhow::Error) -> Unreadable {
    let field = error.downcast_ref::<DecodeError>().map_or("", |error| &error.field);
    let line = locate::line_in(document, &document.value, field);
    let message = format!("{}: {error:#} (line {line})", document.origin);
    Unreadable { file: document.file.clone(), line: Some(line), message }
}

impl Input {
    /// Reads everything, so that one bad file hides no other.
    pub fn read(paths: &[PathBuf], default_namespace: Option<&str>) -> Self {
        let mut input = Self::default();
        for path in paths {
            let files = manifests::files_under(path).unwrap_or_else(|error| {
                input.fail(path, &error);
                Vec::new()
            });
            let folder = path.is_dir().then(|| Folder::of(&files));
            for file in files {
                if let Err(error) = input.add_file(&file, folder.as_ref(), default_namespace) {
                    input.fail(&file, &error);
                }
            }
        }
        input
    }

    fn fail(&mut self, file: &Path, error: &anyhow::Error) {
        let position = error.downcast_ref::<yaml::Error>().and_then(|error| error.position);
        self.unreadable.push(Unreadable {
            file: file.to_owned(),
            line: position.and_then(|(line, _)| line.try_into().ok()),
            message: format!("{}: {error:#}", manifests::name_of(file)),
        });
    }

    fn skip(&mut self, file: &Path, line: usize, reason: Reason) {
        self.has_text = true;
        self.skipped.push(Skipped { file: file.display().to_string(), line, reason });
    }

    fn add_file(
        &mut self,
        file: &Path,
        folder: Option<&Folder>,
        default_namespace: Option<&str>,
    ) -> anyhow::Result<()> {
        if let Some(reason) = folder.and_then(|folder| folder.reason_to_skip(file)) {
            self.skip(file, 1, reason);
            return Ok(());
        }
        let bytes = crate::input::read(file)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        self.has_text |= !text.trim().is_empty();
        let documents = match manifests::documents(file, &bytes, Lines::Wanted) {
            // Another program's dialect, which no slip in a manifest could explain.
            Err(_)
                if folder.is_some() && !text.contains("kind") && !text.contains("apiVersion") =>
            {
                self.skip(file, 1, Reason::NoManifest);
                return Ok(());
            }
            documents => documents?,
        };
        let default_namespace = folder.and_then(|it| it.namespace_of(file)).or(default_namespace);
        for mut document in documents {
            if let Some(reason) = reason_to_skip(&document, folder.is_some()) {
                self.skip(file, document.outline.line, reason);
                continue;
            }
            if let Some(namespace) = default_namespace {
                manifests::default_namespace(&mut document.value, namespace);
            }
            match is_object(&document.value).then(|| Manifest::new(&document.value)).transpose() {
                Ok(manifest) => {
                    let is_basic = |it: &Manifest| APPLIED_FIRST.iter().any(|kind| it.is(kind));
                    let goes_first = folder.is_some() && manifest.as_ref().is_some_and(is_basic);
                    self.entries.push(Entry { document, manifest, goes_first });
                }
                Err(error) => self.unreadable.push(unreadable(&document, &error)),
            }
        }
        Ok(())
    }
}

fn is_object(document: &Value) -> bool {
    document.get("kind").is_some_and(|kind| !kind.is_null() && kind != "InstallConfig")
}

fn reason_to_skip(Document { file, value, .. }: &Document, was_found: bool) -> Option<Reason> {
    let has = |key: &str| value.get(key).is_some();
    // A chart's values may have any key, `kind` and `baseDomain` among them, but seldom `apiVersion`.
    let installer_keys = INSTALLER_KEYS.into_iter().filter(|key| has(key)).count();
    let is_install_config = json::text(value, "/kind") == "InstallConfig"
        || file.file_stem().is_some_and(|stem| stem == "install-config")
        || has("apiVersion") && (has("baseDomain") || installer_keys > 1)
        || has("metadata") && has("baseDomain") && has("platform");
    if value.pointer("/sops/mac").is_some() {
        Some(Reason::Encrypted)
    } else if !was_found {
        None
    } else if manifests::is_for_kustomize(value) {
        Some(Reason::Kustomize)
    } else if is_object(value) && (has("apiVersion") || has("metadata")) || is_install_config {
        None
    } else if has("apiVersion") && has("metadata") {
        Some(Reason::NoKind)
    } else {
        Some(Reason::NoManifest)
    }
}
