//! A seeded mutation fuzzer for the parsers' own tests. A check fails by panicking.
//!
//! `KASTELLAN_FUZZ_CASES` sets the number of cases of each test, and `KASTELLAN_FUZZ_SEED` draws other ones.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const DEFAULT_CASES: u64 = 300;
const MAX_FAILURES: usize = 200;

const NUMBERS: &str = "0 1 2 3 7 00 24 31 32 59 60 -1 -0 +1 0.5 . 1e3 1e308 1e-320 NaN +Inf 255 65536 2147483647 \
    2147483648 4294967295 9007199254740993 9223372036854775807 -9223372036854775808 18446744073709551615";
const MARKS: &str = " \t\n\r\0\"'\\/*,;:=.-_+?#${}[]é–İK\u{a0}\u{feff}🦀";

/// Gives `check` each sample, and then damaged copies of them.
pub fn bytes(samples: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    samples.iter().for_each(|sample| check(sample));
    let mut rng = Rng::with_seed(variable("KASTELLAN_FUZZ_SEED").unwrap_or(1));
    let cases = (0..variable("KASTELLAN_FUZZ_CASES").unwrap_or(DEFAULT_CASES)).map(|_| {
        let mut input = samples[rng.usize(..samples.len())].to_vec();
        (0..rng.usize(1..=3)).for_each(|_| mutate(&mut rng, &mut input, &samples));
        input
    });
    let failures = cases.filter_map(|input| {
        let panic = catch_unwind(AssertUnwindSafe(|| check(&input))).err()?;
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Some((message.unwrap_or_default().to_owned(), input))
    });
    // One example for each kind of message, so that a common fault does not hide a rare one.
    let mut kinds = BTreeMap::new();
    for (message, input) in failures.take(MAX_FAILURES) {
        let kind: String = message.chars().filter(|it| it.is_alphabetic()).take(30).collect();
        kinds.entry(kind).or_insert_with(|| format!("{message}\n  for b\"{}\"\n", input.escape_ascii()));
    }
    assert!(kinds.is_empty(), "the fuzzer found:\n{}", String::from_iter(kinds.into_values()));
}

/// As [`bytes`], for a parser of text.
pub fn text(samples: &[&str], check: impl Fn(&str)) {
    bytes(samples, |input| check(&String::from_utf8_lossy(input)));
}

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn mutate(rng: &mut Rng, input: &mut Vec<u8>, samples: &[&[u8]]) {
    let mut place = stretch(rng, input);
    let new = match rng.u8(..10) {
        0 => Vec::new(),
        1 => input[place.clone()].repeat(2),
        2 => {
            let other = samples[rng.usize(..samples.len())];
            other[stretch(rng, other)].to_vec()
        }
        3 => place.clone().map(|_| [0, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..5)]).collect(),
        4 | 5 => {
            place.end = place.end.min(place.start + rng.usize(..2));
            rng.choice(Vec::from_iter(MARKS.chars())).map(String::from).unwrap_or_default().into_bytes()
        }
        // Another number in place of the next one keeps the syntax, and so reaches the code behind the parser.
        _ => {
            let start =
                (place.start..input.len()).find(|&at| input[at].is_ascii_digit()).unwrap_or(place.start);
            place = start..start + input[start..].iter().take_while(|it| it.is_ascii_digit()).count();
            rng.choice(Vec::from_iter(NUMBERS.split(' '))).unwrap_or_default().into()
        }
    };
    input.splice(place, new);
}

/// Most are short.
fn stretch(rng: &mut Rng, of: &[u8]) -> Range<usize> {
    let (start, longest) = (rng.usize(..=of.len()), 1 << rng.u8(..7));
    start..of.len().min(start + rng.usize(1..=longest))
}
