//! The chart and the manual must know every name that the configuration does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::table::{self, RULES};
use crate::config::Config;

fn schema() -> Value {
    serde_json::from_str(include_str!("../../deploy/chart/values.schema.json")).unwrap()
}

fn names(list: &Value) -> BTreeSet<String> {
    serde_json::from_value(list.clone()).unwrap()
}

/// The keys or variants that serde offers in place of `stranger`, at `path`.
fn offered(path: &[&str], stranger: Value) -> BTreeSet<String> {
    let config = path.iter().rev().fold(stranger, |inner, key| json!({*key: inner}));
    let error = serde_json::from_value::<Config>(config).unwrap_err().to_string();
    error.split('`').skip(3).step_by(2).map(str::to_owned).collect()
}

fn compare(path: &[&str], schema: &Value) {
    if let Some(properties) = schema["properties"].as_object() {
        let known = offered(path, json!({"?": 0}));
        let mut listed: BTreeSet<_> = properties.keys().cloned().collect();
        match path {
            [] => listed.retain(|key| known.contains(key)),
            ["hive"] => listed.retain(|key| key != "namespaces"),
            _ => {}
        }
        assert_eq!(listed, known, "at {path:?}");
        for key in &known {
            compare(&[path, &[key]].concat(), &properties[key]);
        }
    } else if schema["enum"].is_array() {
        assert_eq!(names(&schema["enum"]), offered(path, json!("?")), "at {path:?}");
    } else if schema["items"]["enum"].is_array() {
        assert_eq!(names(&schema["items"]["enum"]), offered(path, json!(["?"])), "at {path:?}");
    }
}

#[test]
fn it_has_the_keys_and_choices_of_the_configuration() {
    compare(&[], &schema());
}

#[test]
fn it_has_the_rules_and_webhooks_of_the_table() {
    let values = &schema()["properties"];
    let keys = |map: &Value| names(&map["propertyNames"]["enum"]);
    assert_eq!(keys(&values["rules"]), RULES.iter().map(|rule| rule.name.to_owned()).collect());
    assert_eq!(
        keys(&values["webhooks"]["properties"]["failurePolicies"]),
        table::routes().iter().map(|route| route.name.to_owned()).collect()
    );
}

#[test]
fn the_chart_passes_every_key_on_and_the_manual_has_every_key_rule_and_controller() {
    let keys = offered(&[], json!({"?": 0}));
    let template = include_str!("../../deploy/chart/templates/config.yaml");
    for key in &keys {
        assert!(template.contains(&format!("\"{key}\"")), "the chart's config.yaml drops {key}");
    }
    let manual = include_str!("../../docs/reference/configuration.md");
    let words: BTreeSet<_> = manual
        .split('`')
        .skip(1)
        .step_by(2)
        .flat_map(|code| code.split(['.', ',', ' ', '[', ']']))
        .collect();
    let controllers = offered(&["controllers"], json!(["?"]));
    for name in keys.iter().chain(&controllers) {
        assert!(words.contains(&**name), "docs/reference/configuration.md lacks {name}");
    }

    let rows = include_str!("../../docs/reference/rules.md").lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| [`")?.split_once('`')?;
        Some((name, rest.split(" | ").nth(1)?))
    });
    let rules = RULES.iter().map(|rule| (rule.name, rule.default_mode.as_str()));
    assert_eq!(rows.collect::<BTreeSet<_>>(), rules.collect());
}
