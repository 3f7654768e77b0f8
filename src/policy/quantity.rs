//! Kubernetes quantities.

/// Parses a quantity such as `500m` or `1Gi`. Returns `None` if it is malformed or negative.
pub fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |base: f64, prefix| {
        let index = ["K", "M", "G", "T", "P", "E"]
            .iter()
            .position(|known| *known == prefix)?;
        Some(base.powi(index as i32 + 1))
    };
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "n" => 1e-9,
        "u" => 1e-6,
        "m" => 1e-3,
        "k" => 1e3,
        suffix => match suffix.strip_suffix('i') {
            Some(prefix) => power(1024.0, prefix)?,
            None => power(1000.0, suffix)?,
        },
    };
    Some(number.parse::<f64>().ok()? * factor).filter(|value| *value >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation() {
        for (text, value) in [
            ("0", 0.0),
            ("2", 2.0),
            ("1.5", 1.5),
            ("250m", 0.25),
            ("2k", 2e3),
            ("3M", 3e6),
            ("1Ki", 1024.0),
            ("12e6", 12e6),
            ("1E", 1e18),
        ] {
            assert_eq!(quantity(text), Some(value), "{text}");
        }
        for text in ["", "-1", "Mi", "1Xi", "1i", "1KMi", "lots"] {
            assert_eq!(quantity(text), None, "{text}");
        }
    }
}
