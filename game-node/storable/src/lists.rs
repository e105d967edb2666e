//! Arguments and results. They are a JSON list of storable values, which unlike those can hold `null`.

use serde_json::value::RawValue;

use crate::{Size, check};

pub const MAX_LISTED: usize = 256;

/// The JSON of each item.
pub fn split_list(json: &str) -> Result<Vec<&str>, String> {
    let items: Vec<&RawValue> =
        serde_json::from_str(json).map_err(|error| format!("not a JSON list: {error}"))?;
    match items.len() {
        ..=MAX_LISTED => Ok(items.into_iter().map(RawValue::get).collect()),
        _ => Err(format!("too many values: the limit is {MAX_LISTED}")),
    }
}

/// Says why scripts could not be handed this list from outside, if they could not.
pub fn check_list(json: &str) -> Result<(), String> {
    if json.len() > Size::Message.max_bytes() {
        return Err(Size::Message.refusal().to_owned());
    }
    split_list(json)?.into_iter().try_for_each(|item| check(item, Size::Message))
}
