//! Both kinds of reservation. They name times, versions and uids, which a test must bring up to date.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{assert_left_alone, config, load, patch, path, stored};
use crate::capacity::manifests::{SELECTED_NODE, claim, named_volume, pod};
use crate::harness::{Cluster, assert_mentions, eventually, stream};
use crate::storage_classes::{class, defaults};

const CONTENT: &str = "plimsoll.dev/reservation";

#[test]
fn stored_reservations_still_hold_their_space_in_a_pool_and_the_vacant_default() {
    let cluster = Cluster::start();
    cluster.add_node("a", &[]);
    let [pool, book] = load_book(&cluster);
    let [heir, vacancy] = load_vacancy(&cluster);
    // While no Plimsoll runs, a third of the reserved 60Gi is provisioned.
    patch(&cluster, &path(&pool), &json!({"capacity": "80Gi"}));

    let plimsoll = cluster.plimsoll(&config());
    assert_left_alone(&cluster, &plimsoll, &["capacity"], &[book, vacancy]);

    cluster
        .apply(stream(&[claim("second", "local", 50), pod("second", &[named_volume("second")])]));
    let placement = cluster.kubectl(&format!("annotate pvc second {SELECTED_NODE}=a"));
    assert_mentions(&placement.fails_with("pool-overcommit").stderr, &["40Gi promised"]);

    assert_mentions(
        &cluster.apply(class("rival", true)).warnings(),
        &[r#""standard" is just becoming the default"#],
    );
    assert_eq!(defaults(&cluster), [""; 0]);
    // Another update of the class lands, so the one that holds the reservation never will.
    patch(&cluster, &path(&heir), &json!({"metadata": {"labels": {"team": "blue"}}}));
    eventually("the refused class is promoted", || defaults(&cluster), |it| *it == ["rival"]);
}

/// Returns the pool and its book.
fn load_book(cluster: &Cluster) -> [Value; 2] {
    let [driver, class, pool, old_claim, pod, lease] = stored("pool-book.yaml").try_into().unwrap();
    let [_, _, pool, claim, pod] =
        [&driver, &class, &pool, &old_claim, &pod].map(|object| load(cluster, object));
    let book = load_lease(cluster, lease, |book| {
        book["reading"]["version"] = version(&pool).into();
        let entry = &mut book["entries"][0];
        assert_eq!(entry["uid"], short_uid(&old_claim), "this is how the release digested a uid");
        entry["uid"] = short_uid(&claim).into();
        entry["at"] = json!(Timestamp::now());
        entry["version"] = (version(&claim) - 1).into();
        entry["podVersion"] = version(&pod).into();
    });
    [pool, book]
}

/// Returns the class that is on its way to being default, and its reservation.
fn load_vacancy(cluster: &Cluster) -> [Value; 2] {
    let [class, lease] = stored("vacant-default.yaml").try_into().unwrap();
    let class = load(cluster, &class);
    let vacancy = load_lease(cluster, lease, |holder| {
        holder["fromVersion"] = class["metadata"]["resourceVersion"].clone();
        holder["until"] = json!(Timestamp::now() + SignedDuration::from_hours(1));
    });
    [class, vacancy]
}

fn load_lease(cluster: &Cluster, mut lease: Value, refresh: impl FnOnce(&mut Value)) -> Value {
    let annotation = &mut lease["metadata"]["annotations"][CONTENT];
    let mut content = serde_json::from_str(annotation.as_str().unwrap()).unwrap();
    refresh(&mut content);
    *annotation = content.to_string().into();
    load(cluster, &lease)
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

/// The first 48 bits of the uid's SHA-256. It is spelt out, so as not to change along with Plimsoll's.
fn short_uid(object: &Value) -> u64 {
    let digest = Sha256::digest(object["metadata"]["uid"].as_str().unwrap());
    u64::from_str_radix(&hex::encode(&digest[..6]), 16).unwrap()
}
