//! The README and `docs/` say what the binary does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex_lite::Regex;
use walkdir::WalkDir;

use crate::support::{Output, in_repository, plimsoll_command, read, run};

fn files(folder: &str) -> impl Iterator<Item = PathBuf> {
    let paths = WalkDir::new(in_repository(folder)).into_iter().map(|it| it.unwrap().into_path());
    paths.filter(|path| path.is_file())
}

fn pages() -> impl Iterator<Item = PathBuf> {
    files("README.md").chain(files("docs"))
}

/// The first group of each match.
fn matches<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

fn needs_no_cluster(line: &str) -> bool {
    line.starts_with("plimsoll ")
        && line.contains(" examples/")
        && !line.contains("kubectl")
        && !line.contains("--diff")
}

fn shell(line: &str) -> Output {
    let binary = PathBuf::from(plimsoll_command().get_program());
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", binary.parent().unwrap()).env("KUBECONFIG", "/nonexistent");
    run(shell.current_dir(in_repository("")).args(["-c", line]), "")
}

#[test]
fn each_command_that_needs_no_cluster_works_and_prints_what_is_shown() {
    let (mut compared, mut ran) = (0, 0);
    for page in pages() {
        let text = read(&page);
        let blocks = matches(r"(?s)```console(.*?)\n```", &text);
        for transcript in blocks.iter().flat_map(|block| block.split("\n$ ").skip(1)) {
            let (line, shown) = transcript.split_once('\n').unwrap_or((transcript, ""));
            if needs_no_cluster(line) {
                assert_eq!(
                    shell(line).stdout.trim_end(),
                    shown.trim_end(),
                    "{}: {line}",
                    page.display()
                );
                compared += 1;
            }
        }
        let blocks = matches(r"(?s)```sh\n(.*?)```", &text);
        for line in blocks.iter().flat_map(|it| it.lines()).filter(|it| needs_no_cluster(it)) {
            shell(line).succeeds();
            ran += 1;
        }
    }
    assert!(compared > 0 && ran > 0);
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.to_lowercase().replace(' ', "-")
    };
    matches(r"(?m)^#+ (.*)$", &read(page)).into_iter().map(anchor).collect()
}

#[test]
fn each_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in matches(r"\]\(([^):]*)\)", &read(&page)) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            if !target.exists()
                || !anchor.is_empty() && !anchors(&target).contains(&anchor.to_owned())
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

#[test]
fn the_list_of_keys_is_that_of_the_source() {
    let keys = |pattern, text: &str| -> BTreeSet<_> {
        matches(pattern, text).into_iter().map(str::to_owned).collect()
    };
    let source: String = files("src").map(read).collect();
    let mut used = keys(r#""plimsoll\.dev/([a-z0-9-]+)"#, &source);
    // The API version of a ManagedDriver.
    used.remove("v1alpha1");
    let page = read(in_repository("docs/reference/keys.md"));
    assert_eq!(keys(r"`plimsoll\.dev/([a-z0-9-]+)`", &page), used);
}

#[test]
fn each_command_is_listed() {
    let (help, page) =
        (shell("plimsoll --help").stdout, read(in_repository("docs/reference/command-line.md")));
    let commands = matches(r"(?m)^  ([a-z][a-z-]+)  ", &help);
    assert!(commands.contains(&"serve"), "{help}");
    for command in commands.into_iter().filter(|it| *it != "help") {
        assert!(page.contains(&format!("\n| `{command}")), "{command}");
    }
}
