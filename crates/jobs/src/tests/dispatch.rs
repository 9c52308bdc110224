use super::*;
use crate::State::{Committed, Committing, NotCommitted, Pending, Running, Unknown};

fn is_idle(round: &Round) -> bool {
    round.writes.is_empty() && round.removals.is_empty() && round.effects.is_empty()
}

#[test]
fn jobs_start_in_order_as_slots_allow_and_a_drop_needs_none() {
    let mut bench = Bench::pending();
    bench.admit("b", Operation::Create);
    bench.admit("c", Operation::Create);
    bench.admit("d", Operation::Drop);
    bench.set("lance_index_job_max_dispatch_per_round", "1");
    bench.round();
    assert_eq!(bench.states(), [Running, Pending, Pending, Pending]);
    bench.round();
    bench.round();
    assert_eq!(bench.states(), [Running, Running, Pending, Committing]);
    bench.answer(ResultCode::NativeIndex);
    bench.round();
    assert_eq!(bench.states(), [NotCommitted, Running, Running, Committing]);
    assert!(is_idle(&bench.round()));
}

#[test]
fn a_job_that_may_not_start_waits_with_no_timer() {
    let holds: [fn(&mut Bench); 3] = [
        |bench| bench.set("lance_index_job_dispatcher_paused", "true"),
        |bench| bench.set("enable_lance_index_local_file_mutation", "false"),
        |bench| bench.backends.clear(),
    ];
    for hold in holds {
        let mut bench = Bench::pending();
        hold(&mut bench);
        let round = bench.round();
        assert!(is_idle(&round) && round.wake_time_ms.is_none());
    }
    let mut bench = Bench::pending();
    bench.set("enable_lance_index_mutation", "false");
    bench.round();
    assert_eq!(bench.states(), [Running], "the gate stops only admission");
}

#[test]
fn a_job_on_a_local_path_stays_with_the_coordinator() {
    let mut bench = Bench::pending();
    bench.backends.push(Backend { id: 2, epoch: 1 });
    bench.round();
    assert_eq!(bench.job().attempts[0].backend_id, BACKEND.id);
}

#[test]
fn the_first_retry_is_at_once_the_next_waits_and_the_last_gives_up() {
    let mut bench = Bench::running();
    bench.kill_worker();
    bench.round();
    bench.round();
    assert_eq!((bench.job().state, bench.job().attempts.len()), (Running, 2));
    bench.answer(ResultCode::NativeIo);
    bench.round();
    assert_eq!(bench.round().wake_time_ms, Some(10_000));
    assert_eq!((bench.job().state, bench.job().message()), (Pending, "why"));
    bench.now_ms = 10_000;
    bench.round();
    bench.kill_worker();
    let (identity, text) = (bench.ticket().identity, "out of memory".to_owned());
    bench.observe(Event::Explained { identity, text });
    let job = bench.job();
    assert_eq!(
        (job.state, job.message()),
        (NotCommitted, "gave up after attempt 3: out of memory")
    );
    assert!(job.may_be_removed());
}

#[test]
fn a_shutdown_uses_up_no_attempt_until_the_record_is_full() {
    let mut bench = Bench::running();
    bench.set("lance_index_job_max_attempts", "1");
    while bench.job().state == Running {
        bench.write(&Vec::from_iter(bench.job().suspend(0).map(Arc::new)));
        bench.backends[0].epoch += 1;
        bench.dispatcher = Dispatcher::new(bench.backends[0].epoch);
        bench.round();
        bench.round();
    }
    assert_eq!((bench.job().state, bench.job().attempts.len()), (NotCommitted, 65));
}

#[test]
fn a_request_that_was_not_sent_is_retried_unless_it_is_too_large() {
    for (is_too_large, state, proof) in
        [(false, Pending, Proof::NotEnqueued), (true, NotCommitted, Proof::NeverLaunched)]
    {
        let mut bench = Bench::running();
        let (identity, reason) = (bench.ticket().identity, String::new());
        let round = bench.observe(Event::NotSent { identity, reason, is_too_large });
        assert_eq!(round.writes.len(), 1);
        assert_eq!((bench.job().state, bench.job().attempts[0].proof), (state, Some(proof)));
    }
}

#[test]
fn only_a_new_epoch_of_the_same_backend_proves_that_a_worker_is_gone() {
    let mut bench = Bench::running();
    (bench.dispatcher, bench.backends) = (Dispatcher::new(10), Vec::new());
    bench.now_ms = u64::from(u32::MAX);
    bench.round();
    assert_eq!((bench.job().state, bench.job().slots().count()), (Pending, 1));
    bench.backends = vec![Backend { epoch: 71, ..BACKEND }];
    bench.round();
    assert_eq!(bench.job().attempts[0].proof, Some(Proof::BeProcessEpochGone));
}

#[test]
fn an_unknown_job_is_tried_ever_less_often_with_no_write_until_it_settles() {
    let mut bench = Bench::unknown();
    for pause_ms in [1000, 2000, 4000, 8000, 10_000, 10_000] {
        let round = bench.round();
        assert!(is_idle(&round) && bench.job().state == Unknown);
        bench.now_ms += pause_ms;
        assert_eq!(round.wake_time_ms, Some(bench.now_ms));
        assert!(matches!(bench.round().effects[..], [Effect::Commit { is_first_try: false, .. }]));
        assert!(is_idle(&bench.find(Finding::Unknown { message: pause_ms.to_string() })));
    }
    bench.find(Finding::Committed { version: 4 });
    assert_eq!((bench.job().state, bench.job().message()), (Committed, ""));
}

#[test]
fn a_failed_refresh_keeps_the_outcome_and_the_fence_and_is_spaced_from_its_failure() {
    let mut bench = Bench::committing();
    bench.find(Finding::Committed { version: 4 });
    bench.round();
    bench.now_ms = 7;
    bench.observe(Event::RefreshEnded { job_id: FIRST, succeeded: false });
    assert!(bench.job().is_unresolved() && bench.job().verdict() == Some(Ok(())));
    assert_eq!(bench.round().wake_time_ms, Some(300_007));
    bench.now_ms = 300_007;
    bench.round();
    bench.dispatcher = Dispatcher::new(10);
    bench.round();
    assert_eq!((bench.job().state, bench.job().refresh), (Committed, Refresh::Required));
}

#[test]
fn retention_removes_a_bounded_batch_and_spares_a_job_that_holds_a_slot() {
    let mut bench = Bench::running();
    for id in 1..=1030 {
        if id > 1 {
            bench.admit("i", Operation::Create);
        }
        let cancelled = bench.jobs.get(JobId(id)).unwrap().cancel("ann", 1).unwrap().unwrap();
        bench.write(&[Arc::new(cancelled)]);
    }
    bench.now_ms = 604_800_000 + 3_599_999;
    assert_eq!(bench.round().removals, []);
    bench.now_ms += 1;
    assert_eq!([bench.round().removals.len(), bench.round().removals.len()], [1024, 5]);
    assert_eq!(bench.states(), [NotCommitted]);
}
