//! Whatever `accepts` parses, it reads back the same from its own text.
#![no_main]

use outrigger_tree::Accepts;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(accepts) = text.parse::<Accepts>() {
        assert_eq!(accepts.to_string().parse().as_ref(), Ok(&accepts));
        let _ = accepts.check(&[]);
    }
});
