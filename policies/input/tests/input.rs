//! Input as people write it gives the clean file's result, or an error that names the cause.

use std::str::FromStr;
use std::time::Duration;

use kastellan_input::lenient::Number;
use kastellan_input::{Assignment, Bytes, Rate, Reassignment, Span, json, kafka, suggest, text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PLAN: &str = r#"{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,2]}]}"#;

fn refusal<T: std::fmt::Debug>(result: Result<T, kastellan_input::InputError>) -> String {
    result.unwrap_err().0
}

#[test]
fn units_read_naturally() {
    for (written, bytes) in [
        ("50MB/s", 50_000_000),
        ("50 MiB/s", 52_428_800),
        ("52428800", 52_428_800),
        ("1.5gb/s", 1_500_000_000),
    ] {
        assert_eq!(written.parse(), Ok(Rate(bytes)), "{written}");
    }
    for (written, ms) in
        [("1h30m", 5_400_000), ("7d", 604_800_000), (" 2 Hours 5 min ", 7_500_000), ("0", 0), ("0.5s", 500)]
    {
        assert_eq!(written.parse(), Ok(Span(Duration::from_millis(ms))), "{written}");
    }
    assert_eq!(
        [3 << 20, 5_000_000, 1_600_000, 90_000, 0].map(|it| Bytes(it).to_string()),
        ["3.1 MB", "5 MB", "1.6 MB", "90 kB", "0 B"]
    );
    assert_eq!(
        [1.49e-14, -1.49e-14, 41.26, 160_000.0].map(|it| kastellan_input::Percent(it).to_string()),
        ["0.0%", "0.0%", "41.3%", "over 999%"]
    );
}

#[test]
fn an_ambiguous_unit_is_refused_by_name() {
    for written in ["50M", "50Mb/s", "50Mbps", "1,5MB/s"] {
        assert!(refusal(written.parse::<Rate>()).contains("ambiguous"), "{written}");
    }
    for written in ["90", "1M", "1h30"] {
        assert!(refusal(written.parse::<Span>()).contains("ambiguous"), "{written}");
    }
    assert!(refusal("0.0001s".parse::<Span>()).contains("fraction of its smallest unit"));
    assert!(refusal("-1MB".parse::<Bytes>()).contains("negative"));
    assert!(refusal("99999999PB".parse::<Bytes>()).contains("too large"));
}

#[test]
fn a_small_number_needs_its_unit() {
    assert_eq!(
        refusal("20".parse::<Rate>()),
        "\"20\" is not a rate: it has no unit; write 20MB/s, 20kB/s or, if you mean it, 20B/s"
    );
    for written in ["20", "1", "2.5", "99999", "\"20\"", "\"20/s\"", "\"20ps\"", "\" 50_000 \"", "2e1"] {
        assert!(refusal(json::from_str::<Rate>(written)).contains("has no unit"), "{written}");
    }
    assert!(refusal(json::from_str::<Bytes>("6")).contains("write 6MB, 6kB or"));
    assert_eq!(["20B/s", "0", "100000"].map(str::parse), [Ok(Rate(20)), Ok(Rate(0)), Ok(Rate(100_000))]);
    let written = [20, 1234, 1_500_000, 5 << 20].map(|rate| serde_json::json!(Rate(rate)));
    assert_eq!(written, ["20 B/s", "1234 B/s", "1.5 MB/s", "5 MiB/s"]);
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let clean = Reassignment::from_str(PLAN).unwrap();
    let other = PLAN.replace("[1,2]", "[3,4]");
    for written in [
        "// mine\n{\"partitions\": [{\"topic\": \" a\", \"partition\": \"0\", /* ok */ \"replicas\": [\"1\", 2.0,],},]}".to_owned(),
        format!("Current partition replica assignment\n{other}\n\nProposed partition reassignment configuration\n{PLAN}\n"),
        format!("// Current partition replica assignment {other}\n{PLAN}"),
        format!("{{\"current\": {other}, \"proposed\": {PLAN}}}"),
        format!("{other}\n\nProposed partition reassignment configuration\n{PLAN}\n"),
        format!("Current partition replica assignment\n\n{PLAN}\n\nSave this to use as the --reassignment-json-file option"),
    ] {
        assert_eq!(Reassignment::from_str(&written).as_ref(), Ok(&clean), "{written}");
    }
}

#[test]
fn a_plan_is_written_with_a_directory_or_any_for_each_replica() {
    let written =
        PLAN.replace("]}]", r#"],"log_dirs":["ANY"," /b"]},{"topic":"b","partition":1,"replicas":[3]}]"#);
    let plan: Reassignment = written.parse().unwrap();
    let first = Assignment { dirs: vec![(2, "/b".into())], ..Assignment::new("a", 0, [1, 2]) };
    assert_eq!(plan.partitions, [first, Assignment::new("b", 1, [3])]);
    let short = written.replace(r#""ANY"," /b""#, r#""any","/b""#);
    assert_eq!(serde_json::to_string(&plan).unwrap(), short);
    assert_eq!(plan.to_kafka_json().unwrap(), short.replace("[3]", r#"[3],"log_dirs":["any"]"#));
}

#[test]
fn a_bad_plan_names_the_place() {
    let bad = |from, to| refusal(Reassignment::from_str(&PLAN.replace(from, to)));
    assert_eq!(bad("[1,2]", "[1,1]"), "partitions[0] (a-0): broker 1 is in its replicas twice");
    assert!(bad("[1,2]", "[1,\"x\"]").starts_with("partitions[0].replicas[1]: \"x\" is not a whole number"));
    assert!(refusal(Reassignment::from_str(&format!("{PLAN}\n{PLAN}"))).contains("more after the JSON"));
}

#[test]
fn a_syntax_error_names_its_true_line_and_what_only_looks_right() {
    let bad = |from, to| refusal(Reassignment::from_str(&format!("/* a\nb */\n{}", PLAN.replace(from, to))));
    assert_eq!(bad("[1,2]", "[1 2]"), "partitions[0].replicas: expected `,` or `]` at line 3 column 69");
    assert!(bad(":0", ":\u{a0}0").ends_with("it has a no-break space, and JSON needs a plain one"));
    assert!(bad("\"a\"", "“a”").ends_with("it has curly quotes, and JSON needs straight ones"));
}

#[test]
fn a_number_in_quotes_is_exact_or_refused() {
    let read = |written| json::from_str::<Number<i64>>(written).ok().map(|it| it.0);
    assert_eq!(
        ["\" 7 \"", "7.0", "\"1e3\"", "\"9007199254740993\""].map(read),
        [7, 7, 1000, (1 << 53) + 1].map(Some)
    );
    assert_eq!(["\"\"", "1.5", "\"1,000\"", "true", "[1]", "9007199254740993.0"].map(read), [None; 6]);
}

#[test]
fn text_in_another_encoding_is_refused_with_its_line() {
    assert_eq!(refusal(text::decode(b"a\r\nb\xe4")), "line 2 is not UTF-8 text; save the file as UTF-8");
    assert_eq!(refusal(text::decode(b"a\0b\0")), "line 1 is not UTF-8 text; save the file as UTF-8");
}

#[test]
fn broker_lists_take_spaces_and_ranges() {
    assert_eq!(kafka::parse_broker_list("1, 2 ,5-7"), Ok(vec![1, 2, 5, 6, 7]));
    assert_eq!(refusal(kafka::parse_broker_list("1,2,1")), "broker 1 is in the broker list twice");
}

#[test]
fn only_a_close_word_is_suggested() {
    assert_eq!(suggest("Shedule", ["policy", "schedule"]), Some("schedule"));
    assert_eq!(suggest("colour", ["policy", "schedule"]), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn units_come_back_as_they_were_written(number in 0..i64::MAX as u64, shift in 0..63) {
        let number: u64 = number >> shift;
        let span = Span(Duration::from_millis(number));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
        prop_assert_eq!(json::from_str(&serde_json::to_string(&Rate(number)).unwrap()), Ok(Rate(number)));
        prop_assert_eq!(json::from_str(&serde_json::to_string(&Bytes(number)).unwrap()), Ok(Bytes(number)));
        let shown: Bytes = Bytes(number >> 4).to_string().parse().unwrap();
        prop_assert!(shown.0.abs_diff(number >> 4) <= (number >> 4) / 19);
    }

    #[test]
    fn every_encoding_gives_the_same_text(body in "[a-z{][^\r\0\u{feff}]{0,40}") {
        let windows = format!("\u{feff}{}", body.replace('\n', "\r\n"));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [windows.as_bytes(), &little, &big] {
            prop_assert_eq!(text::decode(bytes), Ok(body.as_str().into()));
        }
    }

    #[test]
    fn comments_change_nothing_inside_strings(topic in "[a-z/*,\\]\"\\\\]{1,12}", replicas in proptest::sample::subsequence(vec![0, 1, 2, 3], 1..4)) {
        let plan = Reassignment::from_iter([Assignment::new(topic, 3, replicas)]);
        let written = serde_json::to_string_pretty(&plan).unwrap().replace('\n', " // \"note\n");
        prop_assert_eq!(Reassignment::from_str(&written), Ok(plan));
    }

    #[test]
    fn garbage_gets_a_message(written in "[0-9.,_ kMGiBbps/*hé{}\\[\\]\"\\\\-]{0,16}") {
        let errors = [written.parse::<Rate>().err(), written.parse::<Span>().err(), kafka::parse_broker_list(&written).err()];
        prop_assert!(errors.iter().flatten().all(|error| !error.0.is_empty()));
        prop_assert!(kafka::parse_election(&written).is_err() || written.contains('['));
    }
}
