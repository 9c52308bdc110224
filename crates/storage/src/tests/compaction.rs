use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::execution::memory_pool::GreedyMemoryPool;
use nerite_catalog::{MICROS_PER_SECOND, now};

use super::*;

const TOTALS: &str = "SELECT count(*), sum(k), sum(v) FROM t";

fn hours_later(hours: i64) -> i64 {
    now() + hours * 3600 * MICROS_PER_SECOND
}

async fn totals_of_every_version(fixture: &Fixture) -> Vec<Vec<String>> {
    let mut totals = Vec::new();
    for (version, _) in fixture.table().history.commits() {
        totals.push(fixture.query_at(version, TOTALS).await);
    }
    totals
}

#[tokio::test]
async fn small_inserts_stay_in_the_log_until_they_are_merged_into_a_file() {
    let fixture = Fixture::with_ids().await;
    for id in 1..32 {
        fixture.insert(&format!("SELECT {id}")).await;
    }
    assert!(fixture.files().is_empty());
    fixture.settle().await;
    let fixture = fixture.restart(CACHE_BYTES);
    fixture.insert("SELECT 0").await;
    fixture.settle().await;
    assert_eq!((fixture.parts().len(), fixture.files().len()), (1, 1));
    let expected: Vec<String> = (0..32).map(|id| id.to_string()).collect();
    assert_eq!(fixture.query("SELECT id FROM t").await.unwrap(), expected);
    assert_eq!(fixture.query_at(4, "SELECT id FROM t").await, ["1", "2", "3"]);
}

#[tokio::test]
async fn writes_go_on_when_compaction_cannot() {
    let mut fixture = Fixture::with_ids().await;
    fixture.storage.memory = Arc::new(GreedyMemoryPool::new(0));
    for id in 0..260 {
        fixture.insert(&format!("SELECT {id}")).await;
    }
    assert_eq!((fixture.parts().len(), fixture.files().len()), (260, 4));
    assert_eq!(fixture.query("SELECT count(id) FROM t").await.unwrap(), ["260"]);
}

#[tokio::test]
async fn every_version_is_the_same_after_compaction_and_its_space_returns_when_it_expires() {
    let fixture = Fixture::of(unique(&[])).await;
    for (keys, value) in [("70000", "1"), ("0, 90000, 3", "2"), ("5, 9", "3"), ("6, 7", "4")] {
        fixture.insert(&upserts(keys, value)).await;
    }
    let before = totals_of_every_version(&fixture).await;
    let running = fixture.plan(TOTALS).await.unwrap();
    fixture.storage.compact(&fixture.table(), None).await.unwrap();
    assert_eq!(fixture.rows_of(running).await.unwrap(), before[4]);
    assert_eq!((fixture.parts().len(), fixture.files().len()), (1, 2));
    assert!(fixture.parts()[0].deletions.is_empty());
    fixture.settle().await;
    let fixture = fixture.restart(CACHE_BYTES);
    assert_eq!(totals_of_every_version(&fixture).await, before);

    fixture.storage.maintain(hours_later(0)).await;
    assert_eq!(fixture.table().history.earliest(), 1);
    fixture.storage.maintain(hours_later(2)).await;
    assert_eq!(totals_of_every_version(&fixture).await, before[4..]);
    assert_eq!(fixture.files().len(), 1);
}

#[tokio::test]
async fn a_segment_is_rewritten_once_enough_of_it_is_dead_to_every_version() {
    let fixture = Fixture::of(unique(&[])).await;
    fixture.insert(&upserts("30000", "1")).await;
    fixture.insert(&upserts("10000", "2")).await;
    for (hours, stored_rows) in [(0, 40000), (2, 30000)] {
        fixture.storage.maintain(hours_later(hours)).await;
        fixture.settle().await;
        let stored: u64 = fixture.table().segments().map(|segment| segment.row_count()).sum();
        assert_eq!(stored, stored_rows);
        assert_eq!(fixture.query("SELECT sum(v) FROM t").await.unwrap(), ["40000"]);
    }
}

#[tokio::test]
async fn a_trickle_of_updates_to_one_key_keeps_few_segments_and_every_version() {
    let fixture = Fixture::of(unique(&[])).await;
    for value in 2..100 {
        fixture.insert(&upserts("1", &value.to_string())).await;
        fixture.settle().await;
    }
    assert!(fixture.table().segments().count() < 34);
    for version in [2, 33, 34, 70, 99] {
        assert_eq!(fixture.query_at(version, "SELECT v FROM t").await, [version.to_string()]);
    }
}

#[tokio::test]
async fn full_segments_whose_keys_overlap_are_sorted_apart() {
    let mut fixture = Fixture::of(unique(&[("disable_auto_compaction", "true")])).await;
    for first in 0..12 {
        fixture.insert(&upserts(&format!("{first}, 120000, 12"), "1")).await;
    }
    // With this little memory, 10,000 rows are a full segment.
    fixture.storage.memory = Arc::new(GreedyMemoryPool::new(16 << 20));
    fixture.storage.compact(&fixture.table(), None).await.unwrap();
    let parts = fixture.parts();
    let ranges: Vec<_> = parts.iter().map(|part| part.segment.key_range().unwrap()).collect();
    assert!(
        ranges.len() > 1 && ranges.is_sorted_by(|(_, last), (first, _)| last < first),
        "{ranges:?}"
    );
    fixture.insert(&upserts("0, 120000, 1000", "2")).await;
    assert_eq!(fixture.query("SELECT count(*), sum(v) FROM t").await.unwrap(), ["120000 120120"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_are_replaced_during_a_compaction_stay_replaced() {
    for retention in ["0", "3600"] {
        let fixture = Fixture::of(unique(&[("history_retention_seconds", retention)])).await;
        fixture.insert(&upserts("20000", "0")).await;
        let is_done = AtomicBool::new(false);
        let compact = async {
            while !is_done.load(Ordering::SeqCst) {
                fixture.storage.compact(&fixture.table(), None).await.unwrap();
            }
        };
        let replace = async {
            for round in 0..20 {
                fixture.insert(&upserts(&format!("{round}, 20000, 200"), "1")).await;
                fixture.storage.maintain(now()).await;
            }
            is_done.store(true, Ordering::SeqCst);
        };
        tokio::join!(compact, replace);
        for (version, _) in
            fixture.table().history.commits().skip_while(|(version, _)| *version < 2)
        {
            let found = fixture.query_at(version, "SELECT count(*), sum(v) FROM t").await;
            assert_eq!(found, [format!("20000 {}", (version - 2) * 100)]);
        }
    }
}

#[tokio::test]
async fn upkeep_empties_the_cache_of_replaced_segments_only() {
    let fixture = Fixture::of(unique(&[])).await;
    let mut levels = Vec::new();
    for value in ["1", "2", "3"] {
        fixture.insert(&upserts("20000", value)).await;
        fixture.settle().await;
        fixture.query(TOTALS).await.unwrap();
        fixture.storage.maintain(now()).await;
        levels.push(fixture.scans.cached_bytes());
    }
    assert!(levels[0] > 0 && levels == [levels[0]; 3], "{levels:?}");
}
