use tokio::time::{sleep, timeout};

use super::*;

/// The millisecond at which each piece of work started. Each takes 10.
async fn starts(
    count: usize,
    feed: impl AsyncFnOnce(&Queue<char>),
    outcome: impl Fn(usize) -> ReconcileResult,
) -> Vec<(char, u128)> {
    let (queue, log, start) = (Queue::default(), Mutex::new(Vec::new()), Instant::now());
    let work = async |key: char| {
        log.lock().push((key, start.elapsed().as_millis()));
        sleep(Duration::from_millis(10)).await;
        outcome(log.lock().len())
    };
    timeout(Duration::from_secs(100), queue.run(count, feed(&queue), work)).await.unwrap_err();
    log.into_inner()
}

#[tokio::test(start_paused = true)]
async fn key_added_while_it_runs_runs_once_more_afterwards() {
    let feed = async |queue: &Queue<char>| {
        queue.add('a');
        sleep(Duration::from_millis(5)).await;
        "aab".chars().for_each(|key| queue.add(key));
    };
    assert_eq!(starts(4, feed, |_| Ok(None)).await, [('a', 0), ('b', 5), ('a', 10)]);
}

#[tokio::test(start_paused = true)]
async fn work_that_yields_holds_no_place_and_has_no_limit_on_time_until_it_resumes() {
    let (queue, log, start) = (Queue::default(), Mutex::new(Vec::new()), Instant::now());
    let work = async |key: char| {
        if key.is_uppercase() {
            without_worker_slot(sleep(2 * TIME_LIMIT)).await;
        }
        log.lock().push((key, start.elapsed().as_secs()));
        sleep(if key == 'B' { 9 * TIME_LIMIT } else { Duration::from_secs(1) }).await;
        Ok(None)
    };
    let feed = async { "ABc".chars().for_each(|key| queue.add(key)) };
    timeout(Duration::from_secs(310), queue.run(1, feed, work)).await.unwrap_err();
    assert_eq!(log.into_inner(), [('c', 0), ('A', 120), ('B', 121), ('B', 301)]);
}

#[tokio::test(start_paused = true)]
async fn urgent_key_passes_the_others() {
    let feed = async |queue: &Queue<char>| {
        "abc".chars().for_each(|key| queue.add(key));
        queue.add_urgent('c');
    };
    assert_eq!(starts(1, feed, |_| Ok(None)).await, [('c', 0), ('a', 10), ('b', 20)]);
}

#[tokio::test(start_paused = true)]
async fn urgent_key_that_is_running_is_next() {
    let feed = async |queue: &Queue<char>| {
        "abcde".chars().for_each(|key| queue.add(key));
        sleep(Duration::from_millis(15)).await;
        queue.add_urgent('d');
        "fg".chars().for_each(|key| queue.add(key));
    };
    let order = String::from_iter(starts(2, feed, |_| Ok(None)).await.into_iter().map(|(key, _)| key));
    assert!(order.rfind('d') < order.find('f'), "{order}");
}

#[tokio::test(start_paused = true)]
async fn new_work_goes_ahead_of_a_resync_and_does_not_starve_it() {
    let feed = async |queue: &Queue<char>| {
        "wxyz".chars().for_each(|key| queue.add_background(key));
        "azbcdefgh".chars().for_each(|key| queue.add(key));
    };
    let order = String::from_iter(starts(1, feed, |_| Ok(None)).await.into_iter().map(|(key, _)| key));
    assert_eq!(order, "azbcdefwghxy");
}

#[tokio::test(start_paused = true)]
async fn work_under_way_goes_ahead_of_beginnings_and_does_not_starve_them() {
    let feed = async |queue: &Queue<char>| {
        queue.add_background('z');
        "ab".chars().for_each(|key| queue.add_new(key));
        assert!(queue.has_backlog());
        ('\u{100}'..).take(200).for_each(|key| queue.add(key));
    };
    let starts = starts(1, feed, |_| Ok(None)).await;
    let turn = |key| starts.iter().position(|(started, _)| *started == key).unwrap();
    assert_eq!(['z', 'a', 'b'].map(turn), [7, 126, 202]);
}

#[tokio::test(start_paused = true)]
async fn while_giving_way_beginnings_go_one_at_a_time_and_other_work_does_not_wait() {
    let feed = async |queue: &Queue<char>| {
        queue.defer_new(Duration::from_millis(25));
        "abcd".chars().for_each(|key| queue.add_new(key));
        "xy".chars().for_each(|key| queue.add(key));
    };
    let expected = [('x', 0), ('y', 0), ('a', 10), ('b', 20), ('c', 25), ('d', 25)];
    assert_eq!(starts(4, feed, |_| Ok(None)).await, expected);
}

#[tokio::test(start_paused = true)]
async fn failures_and_panics_back_off_and_delays_are_kept() {
    let outcome = |count| match count {
        1 => Err(anyhow!("failed")),
        2 => panic!("a bug"),
        3 => Ok(Some(Duration::from_secs(1))),
        _ => Ok(None),
    };
    let starts = starts(1, async |queue: &Queue<char>| queue.add('a'), outcome).await;
    assert_eq!(starts, [('a', 0), ('a', 60), ('a', 170), ('a', 1180)]);
}
