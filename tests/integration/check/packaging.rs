//! `check` as a kubectl plugin, a GitHub Action and a pre-commit hook.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use super::{TWO_DEFAULTS, check_files};
use crate::support::{
    Output, Sandbox, assert_mentions, documents, elements, in_repository, plimsoll_command, read,
    run, tool,
};

#[test]
fn kubectl_runs_it_as_a_plugin() {
    let sandbox = Sandbox::new();
    symlink(plimsoll_command().get_program(), sandbox.path("kubectl-plimsoll")).unwrap();
    let kubectl = |words: &str, input| {
        let mut command = Command::new(tool("kubectl"));
        run(command.env_clear().env("PATH", sandbox.dir()).args(words.split(' ')), input)
    };
    assert_mentions(
        &kubectl("plimsoll check --fail-on warn -", TWO_DEFAULTS).exits_with(1).stdout,
        &["warn default-class"],
    );
    assert_mentions(
        &kubectl("plimsoll check --help", "").succeeds().stdout,
        &["Usage: kubectl plimsoll check"],
    );
}

/// A repository of manifests, beside a release whose binary runs the built one.
struct Job(Sandbox);

impl Job {
    const RELEASE: &str = concat!("releases/v", env!("CARGO_PKG_VERSION"));

    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("my apps/classes.yaml", TWO_DEFAULTS);
        let built = plimsoll_command().get_program().display().to_string();
        sandbox.write("binary", format!("#!/bin/sh\nexec '{built}' \"$@\"\n"));
        let mut archive = Command::new(in_repository("scripts/release-archive"));
        run(sandbox.adopt(&mut archive).args(["make", "binary", Self::RELEASE]), "").succeeds();
        Self(sandbox)
    }

    /// Runs the action's step, with each input in the variable that `action.yml` gives it.
    fn run_action(&self, inputs: &[(&str, &str)]) -> Output {
        let [action] = documents(&read(in_repository("action.yml"))).try_into().unwrap();
        let step = &action["runs"]["steps"][0];
        let releases = format!("file://{}", self.0.path("releases").display());
        let mut command = Command::new("bash");
        command.args(["-c", step["run"].as_str().unwrap()]);
        command.env("GITHUB_ACTION_PATH", in_repository("")).env("RUNNER_TEMP", self.0.dir());
        for (name, input) in action["inputs"].as_object().unwrap() {
            let takes_it =
                |value: &Value| value.as_str().unwrap().contains(&format!("inputs.{name} "));
            let (variable, _) =
                step["env"].as_object().unwrap().iter().find(|(_, it)| takes_it(it)).unwrap();
            let given = inputs
                .iter()
                .chain(&[("releases-url", &*releases)])
                .find(|(key, _)| key == name)
                .map(|(_, value)| (*value).to_owned());
            command
                .env(variable, given.as_deref().or(input["default"].as_str()).unwrap_or_default());
        }
        run(self.0.adopt(&mut command), "")
    }
}

#[test]
fn the_action_downloads_its_release_annotates_and_writes_sarif() {
    let job = Job::new();
    assert_mentions(
        &job.run_action(&[]).succeeds().stdout,
        &["::warning title=default-class,file=my apps/classes.yaml,line=13::"],
    );

    job.run_action(&[("paths", "my apps\n\n"), ("fail-on", "warn"), ("sarif-file", "out.sarif")])
        .exits_with(1);
    assert_mentions(&read(job.0.path("out.sarif")), &["my%20apps/classes.yaml"]);
    let unchanged =
        job.run_action(&[("state", "my apps"), ("default-namespace", "shop")]).succeeds();
    assert_mentions(&unchanged.stdout, &["2 unchanged"]);
}

#[test]
fn the_action_runs_nothing_but_what_has_the_published_checksum() {
    let job = Job::new();
    assert_mentions(
        &job.run_action(&[("version", "v9.9.9")]).exits_with(2).stdout,
        &["cannot download plimsoll-9.9.9-linux"],
    );
    let sums = format!("{}/SHA256SUMS", Job::RELEASE);
    let published = read(job.0.path(&sums));
    for wrong in [
        format!("{}{}", "0".repeat(64), published.split_at(64).1),
        published.replace("linux", "other"),
    ] {
        job.0.write(&sums, wrong);
        assert_mentions(
            &job.run_action(&[]).exits_with(2).stdout,
            &["does not have the published checksum"],
        );
    }
}

#[test]
fn each_pre_commit_hook_checks_the_whole_repository() {
    let [hooks] = documents(&read(in_repository(".pre-commit-hooks.yaml"))).try_into().unwrap();
    assert_eq!(elements(&hooks).len(), 2);
    for hook in elements(&hooks) {
        let flags = hook["entry"].as_str().unwrap().strip_prefix("plimsoll check ").unwrap();
        let files = [("classes.yaml", TWO_DEFAULTS), ("kustomization.yaml", "resources: []")];
        let output = check_files(&files, &format!("{flags} {}", hook["args"][0].as_str().unwrap()));
        assert_mentions(&output.succeeds().stdout, &["warn default-class"]);
        assert_eq!(hook["pass_filenames"], false);
    }
}
