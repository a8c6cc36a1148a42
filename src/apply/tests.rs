//! Corners of the merge. The end-to-end tests compare whole objects with a real API server's.

use serde_json::{Value, json};

use super::refusals::{ClassOfClaim, of_claim};
use super::*;
use crate::input::yaml;

fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().pop().unwrap_or_default()
}

#[test]
fn a_merge_sets_what_the_manifest_has_and_deletes_only_what_it_had() {
    // The API version, then `spec` as stored, last applied, wanted and merged.
    #[rustfmt::skip]
    let cases = [
        ("v1", "{a: 1, b: 1, c: 1}", "{a: 1, b: 1}", "{a: 2}", "{a: 2, c: 1}"),
        ("v1", "{a: 1, b: 1}", "null", "{a: 1}", "{a: 1, b: 1}"),
        ("v1", "{a: 1}", "null", "{a: null, b: {c: null}}", "{b: {}}"),
        ("v1", "{args: [a, b]}", "{args: [a]}", "{args: [c]}", "{args: [c]}"),
        ("v1", "{}", "{a: false}", "{a: false, b: false}", "{b: false}"),
        ("v1", "{env: [{name: x}, {name: a}, {name: b}, {name: y}]}", "{env: [{name: a}, {name: b}]}",
            "{env: [{name: new}, {name: a}]}", "{env: [{name: new}, {name: x}, {name: a}, {name: y}]}"),
        ("a.example/v1", "{env: [{name: x}, {name: a}]}", "{env: [{name: a}]}", "{env: [{name: b}]}", "{env: [{name: b}]}"),
        ("v1", "{ports: [{port: 53, a: 1}, {port: 53, a: 2}]}", "null",
            "{ports: [{port: 53}, {port: 53}]}", "{ports: [{port: 53, a: 1}, {port: 53, a: 2}]}"),
        ("v1", "{volumes: [{name: a, emptyDir: {}}]}", "null", "{volumes: [{name: a, nfs: {}}]}", "{volumes: [{name: a, nfs: {}}]}"),
    ];
    for (api_version, stored, last, wanted, expected) in cases {
        let object = |spec| json!({"apiVersion": api_version, "spec": parse(spec)});
        let stored = Stored { object: object(stored), last_applied: object(last) };
        assert_eq!(merge(&stored, &object(wanted))["spec"], parse(expected), "{wanted}");
    }
}

#[test]
fn the_annotations_of_others_and_the_status_outlast_any_manifest() {
    let stored = Stored {
        object: parse(
            "{metadata: {uid: u, annotations: {own: a, other: b}}, status: {phase: Bound}}",
        ),
        last_applied: parse("{metadata: {annotations: {own: a}}}"),
    };
    assert_eq!(
        merge(&stored, &parse("{metadata: {uid: null, generation: 7}, status: {}}")),
        parse("{metadata: {uid: u, annotations: {other: b}}, status: {phase: Bound}}")
    );
}

#[test]
fn two_spellings_are_the_same_only_where_the_api_server_makes_them_so() {
    for (a, b, same) in [
        ("{requests: {cpu: 0.5, memory: 1Gi}}", "{requests: {cpu: 500m, memory: 1024Mi}}", true),
        ("{requests: {cpu: 500m}}", "{requests: {cpu: 501m}}", false),
        ("{data: {size: 1Gi}}", "{data: {size: 1024Mi}}", false),
        ("{metadata: {labels: {}}, mountOptions: []}", "{}", true),
        ("{spec: {volumeName: ''}, metadata: {namespace: ''}}", "{spec: {}}", true),
        ("{selector: {}}", "{}", false),
        ("{storageClassName: ''}", "{}", false),
        ("{reclaimPolicy: Delete}", "{}", true),
        ("{parameters: {reclaimPolicy: Delete}}", "{}", false),
    ] {
        assert_eq!(
            (is_same(&parse(a), &parse(b)), is_same(&parse(b), &parse(a))),
            (same, same),
            "{a}"
        );
    }
}

#[test]
fn a_claim_may_be_named_a_class_once_and_may_ask_for_less_than_it_failed_to_grow_to() {
    let annotated = "metadata: {annotations: {volume.beta.kubernetes.io/storage-class: a}}";
    let growing = "{spec: {resources: {requests: {storage: 9Gi}}}, status: {phase: Bound, capacity: {storage: 1Gi}}}";
    for (old, new, refused) in [
        ("spec: {}", "spec: {storageClassName: a}", false),
        ("spec: {storageClassName: ''}", "spec: {storageClassName: a}", true),
        (annotated, "spec: {storageClassName: a}", false),
        (annotated, "spec: {storageClassName: b}", true),
        (annotated, "spec: {}", true),
        (
            "spec: {dataSource: {name: a}, dataSourceRef: {name: a}}",
            "spec: {dataSourceRef: {name: a}}",
            false,
        ),
        ("spec: {}", "spec: {dataSource: {kind: VolumeSnapshot}}", true),
        ("spec: {}", "spec: {dataSource: {kind: Other}}", false),
        (growing, &growing.replace("9Gi", "2Gi"), false),
        (growing, &growing.replace("9Gi", "1Gi"), true),
    ] {
        let refusals = of_claim(&parse(old), &parse(new), ClassOfClaim::Unknown);
        assert_eq!(refusals.len(), usize::from(refused), "{old} to {new}: {refusals:?}");
    }
}
