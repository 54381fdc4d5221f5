//! The values of attributes of the type `Number`.

const DIGITS: usize = 38;

/// Returns the number in plain notation with no spare zeros, or `None` if the text is not a number
/// within SQS's limits.
pub(super) fn normalise(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (all_digits, exponent) = ([whole, fraction].concat(), exponent.parse::<i32>().ok()?);
    if all_digits.is_empty() || !all_digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let from_first = all_digits.trim_start_matches('0');
    let digits = from_first.trim_end_matches('0');
    if digits.is_empty() {
        return Some("0".to_owned());
    }
    // How many of the digits stand before the point.
    let point = from_first.len() as i64 - fraction.len() as i64 + i64::from(exponent);
    let highest_point = if digits == "1" { 127 } else { 126 };
    if digits.len() > DIGITS || !(-127..=highest_point).contains(&point) {
        return None;
    }
    let (sign, places) =
        (if text.starts_with('-') { "-" } else { "" }, point.unsigned_abs() as usize);
    Some(if point <= 0 {
        format!("{sign}0.{}{digits}", "0".repeat(places))
    } else if places >= digits.len() {
        format!("{sign}{digits:0<places$}")
    } else {
        format!("{sign}{}.{}", &digits[..places], &digits[places..])
    })
}

#[cfg(test)]
mod tests {
    use super::normalise;

    #[test]
    fn spare_zeros_signs_and_exponents_go() {
        for (text, normal) in [
            ("1.50", "1.5"),
            (".5", "0.5"),
            ("+007", "7"),
            ("100", "100"),
            ("5.", "5"),
            ("-0.00", "0"),
            ("-1.25E3", "-1250"),
            ("125e-5", "0.00125"),
        ] {
            assert_eq!(normalise(text).as_deref(), Some(normal), "{text}");
        }
    }

    #[test]
    fn the_limits_are_exact() {
        for text in ["1e126", "9.9e125", "1e-128", &"9".repeat(38), &format!("1{}", "0".repeat(60))]
        {
            assert!(normalise(text).is_some(), "{text}");
        }
        for text in ["1.1e126", "9e-129", &"9".repeat(39), "1e99999999999"] {
            assert_eq!(normalise(text), None, "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", ".", "-", "1e", "e1", "1.2.3", "--1", " 1", "1_0", "NaN", "0x10", "١"] {
            assert_eq!(normalise(text), None, "{text}");
        }
    }
}
