//! Arithmetic on floats.

/// Rounds to `places` decimal places, halves away from zero. Negative places round to tens, hundreds and so on.
pub fn round(number: f64, places: i64) -> f64 {
    let scale = 10_f64.powi(places.clamp(-300, 300) as i32);
    let rounded = (number * scale).round() / scale;
    if rounded.is_finite() { rounded } else { number }
}
