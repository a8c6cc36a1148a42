//! Files and folders of manifests, read as `kubectl` reads them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use walkdir::WalkDir;

use super::outline::Outline;
use super::yaml::{self, Lines};
use crate::model::meta::{Meta, null_as_default};
use crate::model::resource::{CRON_JOBS, JOBS, KNOWN, Resource, SECRETS, group_of};
use crate::model::text::printable;
use crate::model::{Key, ObjectId, json};

/// One document of a file, or one item of a `List`.
#[derive(Debug)]
pub struct Document {
    /// `-` for standard input.
    pub file: PathBuf,
    /// The file, and which document it is where the file has several.
    pub origin: String,
    pub value: Value,
    pub outline: Outline,
}

/// A Kubernetes object, as the API server would receive it.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub meta: Meta,
    pub json: Box<RawValue>,
}

/// Hands over every document under the paths, in order, holding only one file at a time.
pub fn read(
    paths: &[PathBuf],
    mut each: impl FnMut(Document) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    for path in paths {
        for file in files_under(path)? {
            let documents =
                super::read(&file).and_then(|bytes| Ok(documents(&file, &bytes, Lines::Unneeded)?));
            for document in documents.with_context(|| name_of(&file))? {
                for repeat in document.outline.repeats() {
                    tracing::warn!("{}", printable(&format!("{}: {repeat}", name_of(&file))));
                }
                let origin = document.origin.clone();
                each(document).context(origin)?;
            }
        }
    }
    Ok(())
}

/// The documents of a file that holds these bytes.
pub fn documents(file: &Path, bytes: &[u8], lines: Lines) -> Result<Vec<Document>, yaml::Error> {
    let read = yaml::outlined_documents(bytes, lines)?;
    let read: Vec<_> = read.into_iter().flat_map(unlist_outlined).collect();
    let (name, several) = (name_of(file), read.len() > 1);
    let document = |(number, (value, outline)): (usize, _)| Document {
        file: file.to_owned(),
        origin: if several { format!("{name}, document {number}") } else { name.clone() },
        value,
        outline,
    };
    Ok((1..).zip(read).map(document).collect())
}

/// What a message calls a file.
pub fn name_of(file: &Path) -> String {
    if file == "-" { "standard input".to_owned() } else { file.display().to_string() }
}

/// The path itself, or the YAML and JSON files below it. Hidden entries are passed over, as a
/// mounted ConfigMap holds each file a second time under `..data`.
pub fn files_under(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries =
        WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let is_manifest = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let mut files = Vec::new();
    for entry in
        entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        match entry {
            Ok(entry) if is_manifest(entry.path()) && entry.path().is_file() => {
                files.push(entry.into_path());
            }
            Ok(_) => {}
            // A link that leads nowhere, or back to a folder above, and is no manifest's.
            Err(error)
                if error.path().is_some_and(|path| path.is_symlink() && !is_manifest(path)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(files)
}

pub fn is_kustomization(file: &Path) -> bool {
    file.file_stem().is_some_and(|stem| stem == "kustomization")
}

/// Whether a document is one that kustomize reads, and no API server does.
pub fn is_for_kustomize(document: &Value) -> bool {
    json::text(document, "/apiVersion").starts_with("kustomize.config.k8s.io/")
}

/// The items of a `List`, or the value itself. Those of a typed list, such as `PodList`, come
/// without a kind of their own.
pub fn unlist(value: Value) -> impl Iterator<Item = Value> {
    unlist_outlined((value, Outline::default())).into_iter().map(|(item, _)| item)
}

fn unlist_outlined((mut value, outline): (Value, Outline)) -> Vec<(Value, Outline)> {
    let item_kind = value
        .get("kind")
        .and_then(Value::as_str)
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let api_version = value.get("apiVersion").cloned().unwrap_or_default();
    let (Some(item_kind), Some(Value::Array(items))) = (item_kind, value.get_mut("items")) else {
        return vec![(value, outline)];
    };
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.entry("apiVersion").or_insert_with(|| api_version.clone());
        item.entry("kind").or_insert_with(|| item_kind.as_str().into());
    }
    let items = std::mem::take(items).into_iter().zip(outline.into_items("items"));
    items.flat_map(unlist_outlined).collect()
}

/// Gives an object that names no namespace this one, as `kubectl --namespace` does. The scope of
/// other kinds than those that Plimsoll reads is not known, so they are left as they are.
pub fn default_namespace(object: &mut Value, namespace: &str) {
    let (api_version, kind) = (json::text(object, "/apiVersion"), json::text(object, "/kind"));
    let mut read = KNOWN.iter().chain(&[JOBS, CRON_JOBS]);
    if read.any(|resource| resource.namespaced && resource.describes(api_version, kind))
        && json::text(object, "/metadata/namespace").is_empty()
    {
        json::set(object, "/metadata", "namespace", namespace);
    }
}

impl Manifest {
    pub fn new(object: &Value) -> anyhow::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Head {
            api_version: String,
            kind: String,
            #[serde(deserialize_with = "null_as_default")]
            metadata: Meta,
        }

        ensure!(object.is_object(), "expected a Kubernetes object");
        let json = to_raw_value(object)?;
        let Head { api_version, kind, metadata: meta } = json::decode(&json)?;
        ensure!(!kind.is_empty(), "kind is required");
        // The API server knows no such kind, and here it would slip past every rule.
        if let Some(known) =
            KNOWN.iter().find(|known| known.kind != kind && known.kind.eq_ignore_ascii_case(&kind))
        {
            bail!("kind: there is no kind {kind:?}; did you mean {:?}?", known.kind);
        }
        ensure!(!api_version.is_empty(), "apiVersion is required");
        // A CRD may use the same kind, but its group has a dot.
        if let Some(known) = KNOWN.iter().find(|known| known.kind == kind)
            && !known.describes(&api_version, &kind)
            && !group_of(&api_version).contains('.')
        {
            bail!(
                "apiVersion: {api_version:?} has no {kind}; did you mean {:?}?",
                known.api_version()
            );
        }
        let json = if SECRETS.describes(&api_version, &kind) {
            to_raw_value(&as_stored(object, &json)?)?
        } else {
            json
        };
        Ok(Self { api_version, kind, meta, json })
    }

    /// Its resource, if it is a [known](KNOWN) one, and its key. As for `kubectl`, a missing
    /// namespace is `default`.
    pub fn identify(&self) -> (Option<&'static Resource>, Key) {
        let resource = KNOWN.iter().copied().find(|resource| self.is(resource));
        let namespace = match (resource.map(|resource| resource.namespaced), &*self.meta.namespace)
        {
            (Some(false), _) => "",
            (Some(true), "") => "default",
            (_, given) => given,
        };
        (resource, Key::new(namespace, &self.meta.name))
    }

    pub fn id(&self) -> ObjectId {
        let (_, Key { namespace, name }) = self.identify();
        ObjectId::new(&self.api_version, &self.kind, &namespace, &name)
    }

    pub fn is(&self, resource: &Resource) -> bool {
        resource.describes(&self.api_version, &self.kind)
    }
}

/// A Secret as the API server stores it: `stringData` merged into `data`, in canonical base64.
fn as_stored(secret: &Value, json: &RawValue) -> anyhow::Result<Value> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Contents {
        #[serde(deserialize_with = "null_as_default")]
        data: BTreeMap<String, Option<String>>,
        #[serde(deserialize_with = "null_as_default")]
        string_data: BTreeMap<String, Option<String>>,
    }

    let Contents { data, string_data } = json::decode(json)?;
    let mut merged = serde_json::Map::new();
    for (key, encoded) in data {
        let encoded = encoded.unwrap_or_default().replace(['\r', '\n'], "");
        if STANDARD.decode(&encoded).is_err() {
            let cause = "not base64; put plain text under stringData".to_owned();
            bail!(json::DecodeError { field: format!("data.{key}"), cause, malformed: false });
        }
        merged.insert(key, encoded.into());
    }
    merged.extend(
        string_data
            .into_iter()
            .map(|(key, text)| (key, STANDARD.encode(text.unwrap_or_default()).into())),
    );
    let others = secret.as_object().into_iter().flatten().filter(|(key, _)| *key != "stringData");
    Ok(others
        .map(|(key, value)| (key.clone(), value.clone()))
        .chain([("data".to_owned(), merged.into())])
        .collect())
}
