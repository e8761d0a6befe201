//! Parses Kubernetes quantities, which the API server respells.

/// Returns the amount that a quantity such as `1.5Gi` or `500m` stands for, in thousandths.
pub fn thousandths(quantity: &str) -> Option<u128> {
    let (number, unit) =
        quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let scale = match unit {
        "m" => 1.0,
        "" => 1e3,
        _ => {
            let power = "KMGTPE".find(unit.trim_end_matches('i').to_uppercase().as_str())?;
            let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
            1e3 * base.powi(power as i32 + 1)
        }
    };
    Some((number.parse::<f64>().ok()? * scale).round() as u128)
}

#[cfg(test)]
mod tests {
    use super::thousandths;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            ("1.5Gi", "1536Mi"),
            ("1.1Gi", "1181116006400m"),
            ("1000M", "1G"),
            ("1.001M", "1001k"),
            ("0.5", "500m"),
        ] {
            assert_eq!(thousandths(a).unwrap(), thousandths(b).unwrap());
        }
        assert!(thousandths("1Gi") > thousandths("1G"));
        assert_eq!(thousandths("large"), None);
    }
}
