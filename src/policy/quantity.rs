//! Kubernetes quantities.

/// Such as `500m` or `1Gi`.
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
