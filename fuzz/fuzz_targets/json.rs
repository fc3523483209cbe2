//! Input: a JSON document.
#![no_main]

use pintle_value::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let ours = json::parse(input);
    match (&ours, serde_json::from_slice::<serde_json::Value>(input)) {
        (Ok(ours), Ok(theirs)) => assert_eq!(*ours, Value::from(theirs)),
        (Err(error), Ok(_)) => panic!("refused: {error}"),
        (Ok(_), Err(error)) => {
            // We take the nearest float, and allow more levels within members that are read late.
            let expected = ["number out of range", "recursion limit exceeded"];
            assert!(
                expected.iter().any(|cause| error.to_string().starts_with(cause)),
                "{error}"
            );
        }
        (Err(_), Err(_)) => {}
    }
    let late = json::parse([br#"{"oldObject": {"a": "#, input, b"}}"].concat());
    if let Ok(ours) = ours {
        assert_eq!(json::parse(ours.to_string()).unwrap(), ours);
        match late {
            Ok(late) => assert_eq!(late["oldObject"]["a"], ours),
            Err(error) => assert!(error.to_string().starts_with("recursion limit exceeded")),
        }
    } else if let Ok(late) = late {
        // The input may close the braces around it, but what was checked must not turn out to be unreadable.
        let text = late.to_string();
        assert!(
            text.contains("\"a\":") || input.windows(9).any(|word| word == b"oldObject"),
            "{text}"
        );
    }
});
