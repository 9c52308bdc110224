//! Two coordinators on one shared store, the first paused before each of its calls in turn.

use std::sync::atomic::AtomicUsize;

use futures::executor::block_on;

use super::*;
use crate::Replica;

type Interlude = Box<dyn FnOnce() + Send>;

/// Runs its interlude just before the call with that number.
struct PausedStore {
    inner: LocalStore,
    calls_left: AtomicUsize,
    interlude: Mutex<Option<Interlude>>,
}

impl PausedStore {
    fn inner(&self) -> &LocalStore {
        if self.calls_left.fetch_sub(1, Ordering::SeqCst) == 0 {
            self.interlude.lock().take().unwrap()();
        }
        &self.inner
    }
}

impl std::fmt::Debug for PausedStore {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.inner.fmt(out)
    }
}

impl Store for PausedStore {
    fn create(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.inner().create(name, content)
    }

    fn read(&self, name: &str) -> io::Result<Bytes> {
        self.inner().read(name)
    }

    fn read_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        self.inner().read_range(name, range)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.inner().list(folder)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.inner().delete(name)
    }

    fn sync(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        self.inner.locate(name)
    }

    fn is_shared(&self) -> bool {
        true
    }
}

fn open_shared(folder: &std::path::Path) -> Catalog {
    Catalog::open(Arc::new(LocalStore::open_shared(folder).unwrap())).unwrap()
}

fn sales(catalog: &Catalog) -> Arc<Table> {
    Arc::clone(catalog.snapshot().tables().next().unwrap().1)
}

/// Adds a database and a segment in one commit, and notes the name if that is acknowledged.
fn write(catalog: &Catalog, name: &str, acknowledged: &Mutex<Vec<String>>) {
    let changes = vec![create_database(name), append(catalog, sales(catalog)).0];
    if block_on(catalog.commit(changes)).is_ok() {
        acknowledged.lock().push(name.to_owned());
    }
}

#[test]
fn wherever_a_coordinator_is_paused_it_loses_no_write_and_deletes_no_live_file() {
    for pause_at in 0.. {
        let folder = TempDir::new().unwrap();
        block_on(create_sales(&open_shared(folder.path())));
        let acknowledged = Arc::new(Mutex::new(Vec::new()));
        let (path, noted) = (folder.path().to_owned(), Arc::clone(&acknowledged));
        // It goes past the first one's next numbers, and then cleans them up.
        let successor = move || {
            let second = open_shared(&path);
            (0..4).for_each(|count| write(&second, &format!("second{count}"), &noted));
            block_on(second.checkpoint()).unwrap();
        };
        let store = Arc::new(PausedStore {
            inner: LocalStore::open_shared(folder.path()).unwrap(),
            calls_left: pause_at.into(),
            interlude: Mutex::new(Some(Box::new(successor))),
        });
        let first = Catalog::open(Arc::clone(&store) as _).unwrap();
        for count in 0..3 {
            write(&first, &format!("first{count}"), &acknowledged);
            drop(block_on(first.checkpoint()));
        }
        drop(first);

        let last = open_shared(folder.path());
        let names = database_names(&last);
        let lost: Vec<_> =
            acknowledged.lock().iter().filter(|it| !names.contains(it)).cloned().collect();
        assert!(lost.is_empty(), "paused at call {pause_at}: {lost:?} were lost");
        let snapshot = last.snapshot();
        assert_eq!(snapshot.segments().count(), names.len() - 1, "paused at call {pause_at}");
        let is_there = |segment: &Arc<Segment>| folder.path().join(segment.file_name()).exists();
        assert!(snapshot.segments().all(is_there), "paused at call {pause_at}: a file is gone");
        if store.interlude.lock().is_some() {
            assert!(pause_at > 20);
            break;
        }
    }
}

#[test]
fn a_write_whose_number_is_taken_keeps_its_files() {
    let folder = TempDir::new().unwrap();
    let catalog = open_shared(folder.path());
    let (change, file) = append(&catalog, block_on(create_sales(&catalog)));
    let next = catalog.snapshot().position().unwrap() + 1;
    fs::write(entry_path(&folder, next), "perhaps our own").unwrap();
    let error = block_on(catalog.commit(vec![change])).unwrap_err();
    assert!(error.message().contains("may or may not have taken effect"), "{error}");
    drop(catalog);
    assert!(file.exists());
}

#[test]
fn a_replica_comes_to_any_snapshot_by_entries_or_whole() {
    let folder = TempDir::new().unwrap();
    let (catalog, mut snapshots) = (open_shared(folder.path()), Vec::new());
    block_on(create_sales(&catalog));
    for count in 0..5 {
        write(&catalog, &format!("more{count}"), &Mutex::default());
        snapshots.push(catalog.snapshot());
    }
    let mut replica = Replica::default();
    for (place, is_whole) in [(1, true), (4, false), (2, false), (0, true), (4, false)] {
        let (wanted, position) = (&snapshots[place], snapshots[place].position().unwrap());
        let held = replica.nearest(position);
        let news = catalog.catch_up(held.as_ref().and_then(|it| it.position()), wanted).unwrap();
        assert_eq!(matches!(news, crate::CatchUp::Whole(_)), is_whole);
        let reached = replica.advance(held, position, news).unwrap();
        assert_eq!(serde_json::to_value(reached).unwrap(), serde_json::to_value(wanted).unwrap());
    }
}

#[test]
fn a_replica_that_applies_an_entry_twice_has_one_copy_of_its_function() {
    let folder = TempDir::new().unwrap();
    let (catalog, mut replica) = (open_shared(folder.path()), Replica::default());
    let mut reach_latest = |held: Option<Arc<Snapshot>>| {
        let wanted = catalog.snapshot();
        let news = catalog.catch_up(held.as_ref().and_then(|it| it.position()), &wanted).unwrap();
        replica.advance(held, wanted.position().unwrap(), news).unwrap()
    };
    let base = reach_latest(None);
    let changes = [create_function("f", SqlType::Int), create_database("shop")];
    let [first, second] = changes.map(|change| {
        block_on(catalog.commit(vec![change])).unwrap();
        let reached = reach_latest(Some(Arc::clone(&base)));
        let functions: Vec<_> = reached.all_functions().cloned().collect();
        Arc::clone(&functions[0])
    });
    assert!(Arc::ptr_eq(&first, &second));
}
