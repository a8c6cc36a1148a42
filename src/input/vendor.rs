//! A driver's files as its vendor ships them, among which not everything is a manifest.

use std::path::PathBuf;

use anyhow::ensure;

use super::manifests::{self, Document};

#[derive(Default)]
pub struct VendorFiles {
    pub manifests: Vec<Document>,
    /// What to say of each document that was passed over.
    pub notes: Vec<String>,
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<VendorFiles> {
    for path in paths {
        ensure!(
            !path.join("Chart.yaml").is_file(),
            "{}: is a Helm chart; give the output of helm template --include-crds, as -",
            path.display()
        );
    }
    let mut files = VendorFiles::default();
    manifests::read(paths, |document| {
        match why_no_manifest(&document) {
            Some(why) => files.notes.push(format!("{} is left out: {why}", document.origin)),
            None => files.manifests.push(document),
        }
        Ok(())
    })?;
    Ok(files)
}

/// A document with any trait of an object is taken for one, so that a slip in it is reported. Left
/// out, it would be deleted from the cluster.
fn why_no_manifest(Document { file, value, .. }: &Document) -> Option<&'static str> {
    if manifests::is_for_kustomize(value) || manifests::is_kustomization(file) {
        return Some("to have it followed, give the output of kustomize build, as -");
    }
    let is_object = ["apiVersion", "kind", "metadata"].iter().any(|key| value.get(key).is_some());
    (!is_object).then_some("it is no Kubernetes object")
}
