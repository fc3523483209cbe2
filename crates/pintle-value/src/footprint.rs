//! How much memory a value takes.

use crate::Str;

/// What a shared allocation takes besides its content: its count, its list's header and the allocator's rounding.
pub(crate) const ALLOCATION: usize = 64;

pub(crate) fn of_text(text: &Str) -> usize {
    if text.is_heap_allocated() {
        text.len() + ALLOCATION / 2
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use crate::json;

    #[test]
    fn counts_text_and_structure() {
        let footprint = |text: String| json::parse(text).unwrap().footprint();
        let long = "x".repeat(100_000);
        assert!((100_000..101_000).contains(&footprint(format!(r#"{{"data": {{"a": "{long}"}}}}"#))));
        assert!((100_000..101_000).contains(&footprint(format!(r#"{{"fieldsV1": {{"a": "{long}"}}}}"#))));
        assert!((24_000..25_000).contains(&footprint(format!("{:?}", [0; 1000]))));
    }
}
