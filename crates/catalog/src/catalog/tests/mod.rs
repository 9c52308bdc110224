mod external;
mod takeover;

use std::fs;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::join_all;
use nerite_types::{Column, SqlType};
use parking_lot::Mutex;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::log::TAIL_ENTRIES_MIN;
use crate::{
    Definition, Function, FunctionId, FunctionKind, LocalStore, Properties, RowGroup, Segment,
    SegmentLayout, Step, Table, TableDraft, Volatility,
};

/// A local store whose writes can be held up or made to fail.
#[derive(Debug)]
struct FaultyStore {
    inner: LocalStore,
    gate: Mutex<()>,
    /// The file gets its name, and then the write fails, as when syncing the folder does.
    creates_fail: AtomicBool,
    deletes_fail: AtomicBool,
}

impl Store for FaultyStore {
    fn create(&self, name: &str, content: &[u8]) -> io::Result<()> {
        drop(self.gate.lock());
        self.inner.create(name, content)?;
        fail_if(&self.creates_fail)
    }

    fn read(&self, name: &str) -> io::Result<Bytes> {
        self.inner.read(name)
    }

    fn read_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        self.inner.read_range(name, range)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.inner.list(folder)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        fail_if(&self.deletes_fail)?;
        self.inner.delete(name)
    }

    fn sync(&self, folder: &str) -> io::Result<()> {
        self.inner.sync(folder)
    }

    fn locate(&self, name: &str) -> String {
        self.inner.locate(name)
    }
}

fn fail_if(flag: &AtomicBool) -> io::Result<()> {
    if flag.load(Ordering::SeqCst) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

fn open(folder: &TempDir) -> Result<Catalog> {
    Catalog::open(Arc::new(LocalStore::open(folder.path())?))
}

fn open_faulty(folder: &TempDir) -> (Catalog, Arc<FaultyStore>) {
    let store = Arc::new(FaultyStore {
        inner: LocalStore::open(folder.path()).unwrap(),
        gate: Mutex::default(),
        creates_fail: false.into(),
        deletes_fail: false.into(),
    });
    (Catalog::open(store.clone()).unwrap(), store)
}

fn create_database(name: &str) -> Change {
    let (name, properties) = (name.to_owned(), Properties::new());
    Change::CreateDatabase { name, properties, if_not_exists: false }
}

fn create_table(ty: SqlType, if_not_exists: bool) -> Change {
    let definition = Definition::plain(vec![Column::new("id", ty, true)]);
    let table = Table::empty("sales".to_owned(), definition);
    Change::CreateTable { database: "shop".to_owned(), table, if_not_exists }
}

fn drop_table() -> Change {
    Change::DropTable {
        database: "shop".to_owned(),
        name: "sales".to_owned(),
        if_exists: false,
        force: true,
    }
}

/// Gives the change and the segment's file.
fn append(catalog: &Catalog, table: Arc<Table>) -> (Change, PathBuf) {
    let row_group = RowGroup { row_count: 1, checksums: vec![], keys: None, bloom_filters: vec![] };
    let layout = SegmentLayout { row_groups: vec![row_group], ..SegmentLayout::default() };
    let segment = Segment::create(catalog.store(), layout, b"rows").unwrap();
    let path = catalog.store().locate(&segment.file_name()).into();
    let step = Step::AddSegment { partition: table.partitions[0].id, segment: Arc::new(segment) };
    let mut draft = TableDraft::on(table);
    draft.step(step).unwrap();
    (draft.into_change(), path)
}

fn create_function(name: &str, argument: SqlType) -> Change {
    let function = Function {
        id: FunctionId::default(),
        name: name.to_owned(),
        kind: FunctionKind::Scalar,
        argument_types: vec![argument],
        return_type: SqlType::Int,
        symbol: "f".to_owned(),
        source: "def f(x):\n    return 1  # größe".to_owned(),
        intermediate_type: None,
        package: None,
        runtime_version: None,
        always_nullable: true,
        volatility: Volatility::Volatile,
        properties: Properties::new(),
    };
    Change::CreateFunction { database: None, function, if_not_exists: false }
}

async fn create_sales(catalog: &Catalog) -> Arc<Table> {
    catalog.commit(vec![create_database("shop"), create_table(SqlType::Int, false)]).await.unwrap();
    Arc::clone(catalog.snapshot().table("shop", "sales").unwrap())
}

fn database_names(catalog: &Catalog) -> Vec<String> {
    catalog.snapshot().databases().map(|database| database.name.clone()).collect()
}

fn state_text(catalog: &Catalog) -> String {
    serde_json::to_string(&catalog.snapshot()).unwrap()
}

fn entry_path(folder: &TempDir, number: u64) -> PathBuf {
    folder.path().join(format!("log/{number:020}.entry"))
}

async fn folder_with_three_entries() -> TempDir {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    for name in ["a", "b", "c"] {
        catalog.commit(vec![create_database(name)]).await.unwrap();
    }
    folder
}

#[tokio::test]
async fn a_restart_gives_the_same_state_from_entries_and_from_a_checkpoint() {
    let folder = tempdir().unwrap();
    let mut catalog = open(&folder).unwrap();
    let table = create_sales(&catalog).await;
    let changes = vec![append(&catalog, table).0, create_function("f", SqlType::Int)];
    catalog.commit(changes).await.unwrap();
    for commit_count in [1, TAIL_ENTRIES_MIN] {
        for value in 0..commit_count {
            let (name, value) = ("wait_timeout".to_owned(), Some(value.to_string()));
            catalog.commit(vec![Change::SetGlobalVariable { name, value }]).await.unwrap();
        }
        let before = state_text(&catalog);
        drop(catalog);
        catalog = open(&folder).unwrap();
        assert_eq!(state_text(&catalog), before);
    }
    let files = catalog.store().list("log").unwrap();
    assert_eq!(files.len(), 4, "one checkpoint and three entries: {files:?}");
}

#[tokio::test]
async fn any_changed_or_missing_byte_stops_start_up_and_names_the_file() {
    let folder = folder_with_three_entries().await;
    let checkpoint = entry_path(&folder, 0).with_extension("checkpoint");
    for path in [checkpoint, entry_path(&folder, 3)] {
        let whole = fs::read(&path).unwrap();
        for position in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[position] ^= 1;
            for damaged in [&flipped, &whole[..position]] {
                fs::write(&path, damaged).unwrap();
                let error = open(&folder).unwrap_err();
                assert!(error.message().contains(path.to_str().unwrap()), "{error}");
            }
        }
        fs::write(&path, whole).unwrap();
    }
    assert_eq!(database_names(&open(&folder).unwrap()), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_missing_or_misplaced_entry_stops_start_up() {
    let folder = folder_with_three_entries().await;
    fs::remove_file(entry_path(&folder, 2)).unwrap();
    assert!(open(&folder).unwrap_err().message().contains("02.entry"));
    fs::copy(entry_path(&folder, 1), entry_path(&folder, 2)).unwrap();
    assert!(open(&folder).unwrap_err().message().contains("02.entry is damaged"));
}

#[tokio::test]
async fn segments_without_a_log_stop_start_up() {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    let (change, _) = append(&catalog, create_sales(&catalog).await);
    catalog.commit(vec![change]).await.unwrap();
    drop(catalog);
    fs::remove_dir_all(folder.path().join("log")).unwrap();
    assert!(open(&folder).unwrap_err().message().contains("has no checkpoint"));
}

#[tokio::test]
async fn a_newer_format_stops_start_up() {
    let folder = folder_with_three_entries().await;
    fs::write(entry_path(&folder, 4), "nerite 2 another kind of header\n").unwrap();
    let error = open(&folder).unwrap_err();
    assert!(error.message().contains("04.entry has format version 2"), "{error}");
}

#[tokio::test]
async fn a_commit_is_all_or_nothing() {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    let error = catalog.commit(vec![create_database("shop"), drop_table()]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownTable);
    assert!(database_names(&catalog).is_empty());
}

#[tokio::test]
async fn racing_commits_share_a_write_and_only_one_creates_the_table() {
    let folder = tempdir().unwrap();
    let (catalog, store) = open_faulty(&folder);
    catalog.commit(vec![create_database("shop")]).await.unwrap();
    let commit = |_| Box::pin(catalog.commit(vec![create_table(SqlType::Int, true)]));
    let mut commits: Vec<_> = (0..20).map(commit).collect();
    {
        let _held = store.gate.lock();
        assert!(commits.iter_mut().all(|commit| commit.now_or_never().is_none()));
    }
    let outcomes: Vec<_> = join_all(commits).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Outcome::Applied).count(), 1);

    // These callers give up as soon as they have queued.
    let held = store.gate.lock();
    for index in 0..20 {
        let commit = catalog.commit(vec![create_database(&format!("d{index}"))]);
        assert!(commit.now_or_never().is_none());
    }
    drop(held);
    drop((catalog, store));
    assert_eq!(database_names(&open(&folder).unwrap()).len(), 21);
    assert!(!entry_path(&folder, 5).exists(), "twenty commits should need two entries at most");
}

#[tokio::test]
async fn a_failed_write_leaves_nothing_and_later_writes_resume() {
    let folder = tempdir().unwrap();
    let (catalog, store) = open_faulty(&folder);
    let (change, file) = append(&catalog, create_sales(&catalog).await);
    store.creates_fail.store(true, Ordering::SeqCst);
    let error = catalog.commit(vec![change, create_database("lost")]).await.unwrap_err();
    assert!(error.message().contains("free some space"), "{error}");
    assert!(!file.exists());
    store.creates_fail.store(false, Ordering::SeqCst);
    catalog.commit(vec![create_database("kept")]).await.unwrap();
    drop((catalog, store));
    assert_eq!(database_names(&open(&folder).unwrap()), ["kept", "shop"]);
}

#[tokio::test]
async fn a_write_in_doubt_keeps_its_files_and_is_retracted_by_the_next() {
    let folder = tempdir().unwrap();
    let (catalog, store) = open_faulty(&folder);
    let (change, file) = append(&catalog, create_sales(&catalog).await);
    let faults = [&store.creates_fail, &store.deletes_fail];
    faults.iter().for_each(|fault| fault.store(true, Ordering::SeqCst));
    let error = catalog.commit(vec![change]).await.unwrap_err();
    assert!(error.message().contains("may still take effect"), "{error}");
    faults.iter().for_each(|fault| fault.store(false, Ordering::SeqCst));
    catalog.commit(vec![create_database("kept")]).await.unwrap();
    assert!(file.exists());
    drop((catalog, store));
    assert_eq!(open(&folder).unwrap().snapshot().segments().count(), 0);
}

#[tokio::test]
async fn an_entry_from_another_writer_is_never_overwritten() {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    fs::write(entry_path(&folder, 1), "theirs").unwrap();
    let error = catalog.commit(vec![create_database("shop")]).await.unwrap_err();
    assert!(error.message().contains("another process"), "{error}");
    assert_eq!(fs::read(entry_path(&folder, 1)).unwrap(), b"theirs");
}

#[tokio::test]
async fn an_insert_into_a_table_that_was_dropped_and_created_again_fails() {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    let (change, file) = append(&catalog, create_sales(&catalog).await);
    catalog.commit(vec![drop_table(), create_table(SqlType::Date, false)]).await.unwrap();
    assert_eq!(catalog.commit(vec![change]).await.unwrap_err().kind(), ErrorKind::UnknownTable);
    assert!(!file.exists());
}

#[tokio::test]
async fn of_two_drafts_on_one_state_only_the_first_commits() {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    let table = create_sales(&catalog).await;
    let ((first, _), (second, file)) = (append(&catalog, table.clone()), append(&catalog, table));
    catalog.commit(vec![first]).await.unwrap();
    assert_eq!(catalog.commit(vec![second]).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(!file.exists());
}

#[tokio::test]
async fn the_recycle_bin_and_labels_outlive_a_restart_but_not_their_time() {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    let (change, file) = append(&catalog, create_sales(&catalog).await);
    let (database, name) = ("shop".to_owned(), "sales".to_owned());
    let label = Change::UseLabel {
        database: database.clone(),
        label: "night_7".to_owned(),
        id: crate::new_write_id(),
    };
    let recycle = Change::DropTable { database, name, if_exists: false, force: false };
    catalog.commit(vec![change, label.clone(), recycle]).await.unwrap();
    drop(catalog);
    let catalog = open(&folder).unwrap();
    let hours_later = |hours: i64| crate::now() + hours * 3600 * crate::MICROS_PER_SECOND;
    for (hours, has_file, has_label) in [(23, true, true), (25, false, true), (73, false, false)] {
        let purge = Change::Purge(catalog.snapshot().overdue_drops(hours_later(hours)));
        catalog.commit(vec![purge, Change::ExpireLabels(hours_later(hours))]).await.unwrap();
        assert_eq!(
            (file.exists(), catalog.check(vec![label.clone()]).is_err()),
            (has_file, has_label)
        );
    }
}

#[tokio::test]
async fn overloads_ignore_case_and_length_and_ids_are_never_reused() {
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    let varchar = |length| SqlType::Varchar { length };
    let changes = vec![create_function("f", SqlType::Int), create_function("F", varchar(5))];
    catalog.commit(changes).await.unwrap();
    let error = catalog.commit(vec![create_function("f", varchar(9))]).await.unwrap_err();
    assert!(error.message().starts_with("function already exists"), "{error}");
    let (name, argument_types) = ("f".to_owned(), vec![varchar(1)]);
    let change = Change::DropFunction { database: None, name, argument_types, if_exists: false };
    catalog.commit(vec![change]).await.unwrap();
    drop(catalog);
    let catalog = open(&folder).unwrap();
    catalog.commit(vec![create_function("f", varchar(5))]).await.unwrap();
    let ids: Vec<u64> = catalog.snapshot().all_functions().map(|found| found.id.0).collect();
    assert_eq!(ids, [1, 3]);
}

#[tokio::test]
async fn the_deepest_type_that_is_accepted_can_be_read_back() {
    let nest = |ty, _| SqlType::Struct(vec![nerite_types::StructField { name: "f".into(), ty }]);
    let folder = tempdir().unwrap();
    let catalog = open(&folder).unwrap();
    catalog.commit(vec![create_database("shop")]).await.unwrap();
    let too_deep = create_table((0..17).fold(SqlType::Int, nest), false);
    assert_eq!(catalog.commit(vec![too_deep]).await.unwrap_err().kind(), ErrorKind::Limit);
    catalog.commit(vec![create_table((0..16).fold(SqlType::Int, nest), false)]).await.unwrap();
    drop(catalog);
    assert!(open(&folder).unwrap().snapshot().table("shop", "sales").is_ok());
}
