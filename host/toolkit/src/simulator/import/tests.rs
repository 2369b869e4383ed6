use fastrand::Rng;

use super::{limits::MAX_REVISIONS, *};
use crate::simulator::{trace::Revision, units::SECOND};

const MINUTES: &str = "Function,minute_1,minute_2,minute_3\nfirst,2,0,1000\nsecond,0,1,0\n";
const REQUESTS: &str = "timestamp,tokens\n2026-03-14T15:09:26.5Z,7\n2026-03-14T15:10:00Z,8\n";
const COUNTS: &str = "time,requests\n0,30\n15,0\n30,45\n";

fn read(text: &str) -> Trace {
    parse(text.as_bytes(), &Hints::default()).unwrap().0
}

fn batches(trace: &Trace) -> Vec<(&str, u64, u64, u32)> {
    let all =
        trace.revisions.iter().flat_map(|revision| revision.batches.iter().map(|batch| (&*revision.name, *batch)));
    all.map(|(name, batch)| (name, batch.time / 1000, batch.spread / 1000, batch.requests)).collect()
}

#[test]
fn counts_by_the_minute() {
    let trace = read(MINUTES);
    assert_eq!((trace.start, trace.length), (None, 3 * MINUTE));
    assert_eq!(
        batches(&trace),
        [("first", 0, 60_000, 2), ("first", 120_000, 60_000, 1000), ("second", 60_000, 60_000, 1)]
    );
}

#[test]
fn a_row_for_each_request() {
    let trace = read(REQUESTS);
    assert_eq!((trace.start, trace.length), ("2026-03-14T15:09:26Z".parse().ok(), 35 * SECOND));
    assert_eq!(batches(&trace), [("revision 1", 500, 0, 1), ("revision 1", 34_000, 0, 1)]);
}

#[test]
fn a_recording_is_by_the_second_and_has_durations() {
    let trace =
        read("revision,timestamp,requests,duration_ms\nb,2026-03-14T15:10:00Z,50,2.5\na,2026-03-14T15:09:00Z,1,\n");
    assert_eq!(batches(&trace), [("a", 0, 1000, 1), ("b", 60_000, 1000, 50)]);
    let requests = |index: usize, duration| trace.revisions[index].requests(&mut Rng::with_seed(1), duration);
    assert!(requests(1, None).is_sorted());
    assert!(requests(1, None).iter().all(|request| request.arrival / SECOND == 60 && request.duration == 2500));
    assert_eq!([requests(0, None)[0].duration, requests(1, Some(7))[0].duration], [SECOND, 7]);
}

#[test]
fn counts_on_the_minute_cover_it_unless_told_otherwise() {
    let text = "time,count\n2026-03-14 15:09,5\n2026-03-14 15:10,6\n";
    for (interval, spread_ms) in [(None, 60_000), (Some(SECOND), 1000)] {
        let trace = parse(text.as_bytes(), &Hints { interval, ..Hints::default() }).unwrap().0;
        assert_eq!(batches(&trace)[1], ("revision 1", 60_000, spread_ms, 6));
    }
}

#[test]
fn a_row_covers_the_time_that_the_spacing_shows() {
    for (header, times, seconds) in [
        ("time,count", "0 15 30 45", 15),
        ("time,count", "0 15 31 45 60", 15),
        ("time,count", "0 15.02 29.97 45.01", 15),
        ("time,count", "0 15 60 90 150", 15),
        ("time,count", "0 300 600 900", 300),
        ("time,count", "0 86400 172800", 86_400),
        ("time,count", "0 1 7 20 41", 1),
        ("time,count,duration_ms", "0 60 120", 60),
        ("minute,count", "1 2 3", 60),
        ("time,status", "0 0 1 2 2 2 3", 1),
        ("time,status", "0 1 7 20 41", 0),
        ("time,status", "0.5 0.5 1 2.25", 0),
    ] {
        let cells = ",7".repeat(header.matches(',').count());
        let trace = read(&times.split(' ').fold(format!("{header}\n"), |text, time| format!("{text}{time}{cells}\n")));
        assert!(batches(&trace).iter().all(|batch| batch.2 == seconds * 1000), "{header} {times}: {trace:?}");
        let requests = trace.revisions[0].requests(&mut Rng::with_seed(1), None);
        assert!(requests.iter().all(|request| request.arrival < trace.length), "{header} {times}");
    }
}

#[test]
fn rates_and_counters_come_to_the_same_requests_as_counts() {
    let requests = |text: &str, values, columns: &[String]| {
        let trace = parse(text.as_bytes(), &Hints { values, columns, ..Hints::default() }).expect(text).0;
        let of = |revision: &Revision| Vec::from_iter(revision.batches.iter().map(|batch| batch.requests));
        Vec::from_iter(trace.revisions.iter().map(of))
    };
    for (text, values) in [
        (COUNTS, None),
        ("time,RPS\n0,2\n15,0\n30,3", None),
        ("time,Requests per minute\n0,120\n15,0\n30,180", None),
        ("time,requests\n0,2\n15,0\n30,3", Some(Values::Rate)),
        ("Time,shop\n0,2.00 req/s\n15,0 req/s\n30,3 req/s", Some(Values::Rate)),
        ("Time;shop;note\n0;29,8;a\n15;0,4;b\n30;44,8;c", Some(Values::Count)),
        ("time,value\n0,1000\n15,1030\n30,1030\n45,45", Some(Values::Counter)),
    ] {
        assert_eq!(requests(text, values, &[]), [[30, 0, 45]], "{text}");
    }
    assert_eq!(requests("time,rps\n0,0.02\n15,0.02\n30,0.02\n45,0.02", None, &[]), [[0, 1, 0, 0]]);
    let wide = "Time,200,201\n0,1,\n10,2,0.5\n20,null,0.7";
    assert_eq!(requests(wide, Some(Values::Rate), &[]), [[10, 20], [5, 7]]);
    assert_eq!(requests(wide, Some(Values::Rate), &["201".into()]), [[5, 7]]);
    assert_eq!(requests(wide, Some(Values::Ignore), &[]), [[1, 1, 1]]);
}

#[test]
fn what_can_be_read_in_two_ways_is_refused_with_the_flag_that_settles_it() {
    let recording = "revision,timestamp,requests,duration_ms\na,0,5,9\na,15,5,9\na,30,5,9\na,45,5,9";
    let matrix = r#"{"data": {"result": [{"metric": {}, "values": [[0, "1"], [15, "2"]]}]}}"#;
    for (text, values, flag) in [
        ("Time,shop\n0,9\n15,7\n30,8", None, "--values"),
        ("Time,shop\n0,\n1,7.5 req/s\n2,8 req/s", None, "--values"),
        ("Time,pod,load\n0,a,9\n0,b,1\n15,a,7\n30,a,8\n30,b,2", None, "--values"),
        ("Time,shop\n0,9\n15,7\n60,8\n90,1", None, "--values"),
        ("time,value\n0,9\n4,7\n13,8", None, "--values"),
        ("time,requests\n0,9.5\n15,7", None, "--values rate"),
        ("time,requests\n0,10\n15,25\n30,31\n45,31\n60,58\n75,70", None, "--values counter"),
        ("time,requests\n0,10\n15,25\n30,31\n45,40", None, "--values counter"),
        ("Time,shop\n0,9.5\n19,6.9\n27,8.6\n51,8.9", None, "--values"),
        ("time,pod,requests\n0,a,10\n0,b,90\n15,a,11\n15,b,91", None, "--values count"),
        ("time,count,rps\n0,15,9.5\n15,15,6.9", None, "--column"),
        (matrix, None, "--values rate"),
        ("time,requests\n0,9", None, "--interval"),
        ("time,requests\n0,9\n7,1\n20,4\n41,2", None, "--interval"),
        ("time,requests\n0,9\n15,1\n30,4\n31,2\n46,1\n61,1", None, "--interval"),
        (recording, None, "--interval 15s"),
        ("time\n2026-03-14 15:09\n2026-03-14 15:09\n2026-03-14 15:10", None, "--interval 1m"),
        ("time\n0\n0\n10\n20\n20\n30", None, "--interval 10s"),
        ("Time,a,b,Total\n0,1,2,3\n15,1,2,3", Some(Values::Rate), "--column"),
        ("Time,service,ok,failed\n0,a,2,3\n15,a,2,3", Some(Values::Rate), "--column"),
        (MINUTES, Some(Values::Rate), "--values"),
    ] {
        let message = format!("{:#}", parse(text.as_bytes(), &Hints { values, ..Hints::default() }).expect_err(text));
        assert!(message.contains(flag), "{text}: {message}");
    }
}

#[test]
fn spreadsheets_change_nothing() {
    let changes: [fn(&str) -> String; 9] = [
        |text| text.replace(',', ";"),
        |text| text.replace(',', "\t"),
        |text| text.replace(',', " , "),
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', ",,\n\n,,,\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("sep=,\nTraffic in 2026, 2028\nDate,2026-04-01\n\n{text}"),
        |text| text.replace("minute_", "Minute ").replace("timestamp", "TIMESTAMP (UTC)"),
        |text| text.lines().take(1).chain(text.lines().rev()).map(|line| format!("{line}\n")).collect(),
    ];
    for clean in [MINUTES, REQUESTS, COUNTS] {
        for text in changes.map(|change| change(clean)) {
            assert_eq!(read(&text), read(clean), "{text}");
        }
        let utf16 = Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(parse(&utf16, &Hints::default()).unwrap().0, read(clean));
    }
    assert_eq!(read("HashOwner;3;1;2;HashFunction\no;1000,0;2.0;;first\no;;;1;second"), read(MINUTES));
    assert_eq!(read("Date,Time\n14.03.2026,15:09:26.5\n14.03.2026,15:10"), read(REQUESTS));
}

#[test]
fn spellings_of_one_time() {
    let expected = read("timestamp\n2026-03-14T15:09:26Z");
    for (cell, time_format) in [
        ("2026-03-14 15:09:26.0000000", None),
        ("2026-03-14T16:09:26+01:00", None),
        ("2026-03-14 15:09:26 UTC", None),
        ("2026-03-14 16:09:26 +0100", None),
        ("2026/03/14 15:09:26", None),
        ("14.03.2026 15:09:26", None),
        ("14/03/2026 15:09:26", None),
        ("3/14/26 3:09:26 PM", None),
        ("14/Mar/2026:08:09:26 -0700", None),
        ("Sat, 14 Mar 2026 15:09:26 GMT", None),
        ("1773500966", None),
        ("1773500966,0", None),
        ("1773500966000", None),
        ("1773500966000000", None),
        ("46095.63155092593", Some("days")),
        ("15h09m26 2026-14-03", Some("%Hh%Mm%S %Y-%d-%m")),
    ] {
        let trace = parse(format!("timestamp\n\"{cell}\"").as_bytes(), &Hints { time_format, ..Hints::default() });
        assert_eq!(trace.unwrap().0, expected, "{cell}");
    }
    let relative = read("time\n0.5\n34");
    assert_eq!((relative.start, relative.revisions), (None, read(REQUESTS).revisions));
}

#[test]
fn names_the_line_and_the_cause() {
    let many = String::from_iter((0..=MAX_REVISIONS).map(|index| format!("r{index},0\n")));
    for (text, expected) in [
        ("", "it is empty"),
        ("a,b\n1,7\n", "none of the first 50 rows is a header"),
        ("timestamp\n", "there are no rows below the header"),
        ("Title\r\n\r\nf,1,2\r\n\r\na,1,x\r\n", "line 5: column \"2\": \"x\" must be a whole number"),
        ("f,1,2\ra,1,1\rb,-1,0", "line 3: column \"1\": \"-1\" must be a whole number"),
        ("f;1;2\na;1.000;0", "line 2: column \"1\": \"1.000\" must be a whole number"),
        ("timestamp;duration_ms\n1;1.500", "line 2: \"1.500\" must be a number of milliseconds"),
        ("f;1;2\na;1,000;0", "line 2: column \"1\": \"1,000\" must be a whole number"),
        ("f,1,2\na,1", "line 2: the header has 3 cells, and this row has 2"),
        ("f,1,2\na,1,000,0", "line 2: the header has 3 cells, and this row has 4"),
        ("f,1,2\na,1,2\nTotal,1,2", "line 3: a row of totals"),
        ("f,minute_1,minute_3\na,1,1", "line 1: the minutes must count up by one, but 3 follows 1"),
        ("time,name,count\n0,a,1\n0,Total,1", "line 3: a row of totals"),
        ("- [14/Mar/2026:08:09:26 -0700] \"GET /\"\n\n[9:99] \"GET /\"", "line 3: \"9:99\" must be a time"),
        (r#"{"status": "error", "error": "parse error"}"#, "Prometheus has refused the query: \"parse error\""),
        (r#"{"data": {"resultType": "vector", "result": []}}"#, "this is the answer to an instant query"),
        ("{\"time\": 1}\n{\"time\": 2}", "this JSON is neither Prometheus' answer"),
        ("time,Time\n1,2", "line 1: two columns are called time"),
        ("time\n1\nsoon", "line 3: \"soon\" must be a time"),
        ("time\n09:26.5", "line 2: \"09:26.5\" must be a time"),
        ("time\n03/04/2026 10:00", "line 2: \"03/04/2026 10:00\" may have the day or the month first"),
        ("time\n1.7735E+12", "line 2: \"1.7735E+12\" has lost digits"),
        ("time\n46095.5", "the first time, 46095.5, may be seconds or a spreadsheet's days"),
        ("time,duration_ms\n1,1e9", "line 2: \"1e9\" must be a number of milliseconds"),
        ("time\n2026-01-01\n2026-03-01", "it spans 60 days, and the limit is 31"),
        ("f,1,2\na,1,0\nb,0,99999999999", "line 3: the trace passes the limit of 20,000,000 requests"),
        (&format!("name,time\n{many}"), "line 50002: the trace passes the limit of 50,000 revisions"),
    ] {
        let message = format!("{:#}", parse(text.as_bytes(), &Hints::default()).unwrap_err());
        assert!(message.starts_with(expected), "{text:.50}: {message}");
    }
    let message = parse(b"f,1,2\ncaf\xe9,1,1", &Hints::default()).unwrap_err().to_string();
    assert!(message.starts_with("line 2: this is not UTF-8"), "{message}");
}

#[test]
fn damaged_text_is_refused_or_gives_requests_within_the_trace() {
    let (mut random, mut accepted) = (Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let mut text = Vec::from_iter(random.choice([MINUTES, REQUESTS, COUNTS]).unwrap().chars());
        for _ in 0..random.usize(1..4) {
            let index = random.usize(..text.len());
            text[index] = random.choice(['0', '9', ',', ';', '"', '\n', '\r', '-', '.', '/', ' ', 'é']).unwrap();
        }
        let Ok((trace, _)) = parse(String::from_iter(text).as_bytes(), &Hints::default()) else { continue };
        let mut batches = trace.revisions.iter().flat_map(|revision| &revision.batches);
        assert!(batches.all(|batch| batch.time + batch.spread.max(1) <= trace.length));
        accepted += 1;
    }
    assert!(accepted > 100);
}
