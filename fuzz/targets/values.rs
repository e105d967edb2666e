//! Whatever a server takes as arguments, it can pass on to a client unchanged.
#![no_main]

use bytes::Bytes;
use outrigger_tree::codec::{Direction, decode, encode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(values) = decode(Bytes::copy_from_slice(bytes), Direction::ToServer) {
        assert_eq!(decode(encode(&values), Direction::ToClient), Ok(values));
    }
});
