//! Durations as Go's `time.ParseDuration` reads them, such as `8h`, `1h30m` or `-1.5s`.

use jiff::SignedDuration;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("expected numbers with units, such as 8h or 1h30m")]
    Syntax,
    #[error("each number needs one of the units h, m, s, ms, us and ns (a day is 24h)")]
    Unit,
    #[error("the longest duration is about 292 years")]
    Overflow,
}

const SECOND: i128 = 1_000_000_000;

pub fn parse(text: &str) -> Result<SignedDuration, DurationError> {
    let (sign, mut rest) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    match rest {
        "" => return Err(DurationError::Syntax),
        "0" => return Ok(SignedDuration::ZERO),
        _ => {}
    }
    let mut nanoseconds = 0_i128;
    while !rest.is_empty() {
        let whole = take_while(&mut rest, |c| c.is_ascii_digit());
        let fraction = rest.strip_prefix('.').map_or("", |after_point| {
            rest = after_point;
            take_while(&mut rest, |c| c.is_ascii_digit())
        });
        if whole.is_empty() && fraction.is_empty() {
            return Err(DurationError::Syntax);
        }
        let unit = match take_while(&mut rest, |c| c != '.' && !c.is_ascii_digit()) {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3_600 * SECOND,
            _ => return Err(DurationError::Unit),
        };
        let whole = digits(whole).fold(0_i128, |n, d| n.saturating_mul(10).saturating_add(d));
        let fraction = digits(fraction).rfold(0, |n, d| (n + d * unit) / 10);
        nanoseconds =
            nanoseconds.saturating_add(whole.saturating_mul(unit)).saturating_add(fraction);
    }
    i64::try_from(sign * nanoseconds)
        .map(SignedDuration::from_nanos)
        .map_err(|_| DurationError::Overflow)
}

fn digits(text: &str) -> impl DoubleEndedIterator<Item = i128> {
    text.bytes().map(|digit| i128::from(digit - b'0'))
}

fn take_while<'a>(text: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_go_accepts_has_the_same_value() {
        let cases = [
            ("0", 0),
            ("-0", 0),
            ("8h", 28_800 * SECOND),
            ("1h30m", 5_400 * SECOND),
            ("+.5m", 30 * SECOND),
            ("5.s", 5 * SECOND),
            ("-1.5s", -1_500_000_000),
            ("1ms2us3ns", 1_002_003),
            ("1\u{b5}s1\u{3bc}s", 2_000),
            ("0.100000000000000000000h", 360 * SECOND),
            ("9223372036854775807ns", i64::MAX.into()),
            ("-9223372036854775808ns", i64::MIN.into()),
        ];
        for (text, nanoseconds) in cases {
            assert_eq!(parse(text).unwrap().as_nanos(), nanoseconds, "{text}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused_with_the_cause() {
        use DurationError::{Overflow, Syntax, Unit};
        let cases = [
            ("", Syntax),
            ("-", Syntax),
            (".s", Syntax),
            (" 8h", Syntax),
            ("soon", Syntax),
            ("8", Unit),
            ("2d", Unit),
            ("8H", Unit),
            ("1h 30m", Unit),
            ("1.2.3s", Unit),
            ("9223372036854775808ns", Overflow),
            ("999999999999999999999999999999999999999999h", Overflow),
        ];
        for (text, error) in cases {
            assert_eq!(parse(text), Err(error), "{text}");
        }
    }
}
