//! Reads JSON into whatever a [`Builder`] makes, as it parses and with no copy on the way.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, DeserializeSeed, Error, MapAccess, SeqAccess};

use crate::{MAX_LEVELS, Math, Size, TOO_DEEP, check_numbers};

const STRAY_NULL: &str = "a list cannot hold null, except as the start of a tagged value";
const BAD_PAIR: &str = "a tagged table has a key with no value, or one that is null or NaN";

/// A value that has been read. `V` is what the builder makes.
pub enum Item<'json, V> {
    Nil,
    Bool(bool),
    Number(f64),
    Text(Cow<'json, str>),
    /// A string that is not UTF-8.
    Bytes(Vec<u8>),
    Buffer(Vec<u8>),
    Math(Math, Box<[f64; Math::MAX_COMPONENTS]>),
    Built(V),
}

/// Makes the tables of a value that is being read. An error is a sentence.
pub trait Builder {
    type Value;

    /// An empty table, with room for about this many keys.
    fn table(&self, keys: usize) -> Result<Self::Value, String>;

    fn set(
        &self,
        table: &Self::Value,
        key: Item<Self::Value>,
        value: Item<Self::Value>,
    ) -> Result<(), String>;

    /// What `table` has at `index`. If it has nothing, an empty table is put there first.
    fn get_or_make(&self, table: &Self::Value, index: u32) -> Result<Self::Value, String>;

    /// Hears that `table` was an object in the JSON, and not a list.
    fn note_object(&self, table: &Self::Value, is_empty: bool) -> Result<(), String>;
}

/// It takes any JSON that is not too deep, as a login's claims may be. A stray `null` in a list leaves
/// a hole.
pub fn read<'json, B: Builder>(
    json: &'json str,
    builder: &B,
) -> Result<Item<'json, B::Value>, String> {
    parse(json, builder, false).map_err(|error| error.to_string())
}

/// Says why scripts could not be handed this JSON from outside as it is, if they could not.
pub fn check(json: &str, size: Size) -> Result<(), String> {
    if json.len() > size.max_bytes() {
        return Err(size.refusal().to_owned());
    }
    match parse(json, &Discard, true) {
        Ok(_) => check_numbers(json),
        Err(error) if error.is_data() => Err(error.to_string()),
        Err(error) => Err(format!("not JSON: {error}")),
    }
}

fn parse<'json, B: Builder>(
    json: &'json str,
    builder: &B,
    is_strict: bool,
) -> serde_json::Result<Item<'json, B::Value>> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let reader = Reader { builder, is_strict, level: 0, parts: None, part: None };
    reader.deserialize(&mut parser).and_then(|item| parser.end().map(|()| item))
}

struct Discard;

impl Builder for Discard {
    type Value = ();

    fn table(&self, _: usize) -> Result<(), String> {
        Ok(())
    }

    fn set(&self, _: &(), _: Item<()>, _: Item<()>) -> Result<(), String> {
        Ok(())
    }

    fn get_or_make(&self, _: &(), _: u32) -> Result<(), String> {
        Ok(())
    }

    fn note_object(&self, _: &(), _: bool) -> Result<(), String> {
        Ok(())
    }
}

/// Reads one value.
struct Reader<'a, B: Builder> {
    builder: &'a B,
    is_strict: bool,
    /// How many tables the value is inside.
    level: usize,
    /// The list of parts, inside a value that is given in parts.
    parts: Option<&'a B::Value>,
    /// Which part this value is, if it is one. Other parts may refer to its table already.
    part: Option<u32>,
}

impl<B: Builder> Clone for Reader<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Builder> Copy for Reader<'_, B> {}

impl<'json, B: Builder> Reader<'_, B> {
    /// The reader of what is in this value.
    fn inner(self) -> Self {
        Self { level: self.level + 1, part: None, ..self }
    }

    fn table<E: Error>(self, keys: usize) -> Result<B::Value, E> {
        match self.parts.zip(self.part) {
            _ if self.level >= MAX_LEVELS => Err(TOO_DEEP.to_owned()),
            Some((parts, number)) => self.builder.get_or_make(parts, number),
            None => self.builder.table(keys),
        }
        .map_err(E::custom)
    }

    /// Reads the rest of a list, of which `start` has been read.
    fn list<A: SeqAccess<'json>>(
        self,
        start: impl IntoIterator<Item = Item<'json, B::Value>>,
        rest: Option<A>,
    ) -> Result<Item<'json, B::Value>, A::Error> {
        let (list, mut length) = (self.table(0)?, 0.0);
        let mut push = |item| {
            length += 1.0;
            match item {
                Item::Nil if self.is_strict => Err(Error::custom(STRAY_NULL)),
                item => self.builder.set(&list, Item::Number(length), item).map_err(Error::custom),
            }
        };
        start.into_iter().try_for_each(&mut push)?;
        if let Some(mut rest) = rest {
            while let Some(item) = rest.next_element_seed(self.inner())? {
                push(item)?;
            }
        }
        Ok(Item::Built(list))
    }

    /// Reads what follows the `null` at the start of a list.
    fn tagged<A: SeqAccess<'json>>(self, mut items: A) -> Result<Item<'json, B::Value>, A::Error> {
        let mut start = vec![Item::Nil];
        while let Some(item) = items.next_element_seed(self.inner())? {
            start.push(item);
            match &start[1..] {
                [Item::Text(kind)] if kind == "table" => return self.pairs(items),
                [Item::Text(kind)] if kind == "parts" && self.level == 0 => {
                    return self.in_parts(items);
                }
                long if long.len() > 1 + Math::MAX_COMPONENTS => {
                    return self.list(start, Some(items));
                }
                _ => {}
            }
        }
        match (&start[1..], self.parts) {
            ([Item::Text(kind), Item::Number(number)], Some(parts)) if kind == "part" => self
                .builder
                .get_or_make(parts, *number as u32)
                .map(Item::Built)
                .map_err(Error::custom),
            (tagged, _) => scalar(tagged).map_or_else(|| self.list(start, None::<A>), Ok),
        }
    }

    fn pairs<A: SeqAccess<'json>>(self, mut items: A) -> Result<Item<'json, B::Value>, A::Error> {
        let table = self.table(4)?;
        while let Some(key) = items.next_element_seed(self.inner())? {
            let can_be_key = match &key {
                Item::Number(number) => !number.is_nan(),
                Item::Math(Math::Vector3, components) => !components.iter().any(|it| it.is_nan()),
                other => !matches!(other, Item::Nil),
            };
            match items.next_element_seed(self.inner())? {
                Some(value) if can_be_key => {
                    self.builder.set(&table, key, value).map_err(Error::custom)?
                }
                _ if self.is_strict => return Err(Error::custom(BAD_PAIR)),
                Some(_) => {}
                None => break,
            }
        }
        Ok(Item::Built(table))
    }

    fn in_parts<A: SeqAccess<'json>>(
        self,
        mut items: A,
    ) -> Result<Item<'json, B::Value>, A::Error> {
        let (parts, mut count) = (self.table(0)?, 0);
        let reader = |number| Reader { parts: Some(&parts), part: Some(number), ..self.inner() };
        while let Some(item) = items.next_element_seed(reader(count + 1))? {
            count += 1;
            self.builder.set(&parts, Item::Number(count.into()), item).map_err(Error::custom)?;
        }
        self.builder.get_or_make(&parts, count).map(Item::Built).map_err(Error::custom)
    }
}

/// The value that a kind and what follows it stand for, if they stand for one that holds no other.
fn scalar<V>(tagged: &[Item<V>]) -> Option<Item<'static, V>> {
    let [Item::Text(kind), rest @ ..] = tagged else { return None };
    match (&**kind, rest) {
        ("number", [Item::Text(name)]) => match &**name {
            "nan" => Some(Item::Number(f64::NAN)),
            "inf" => Some(Item::Number(f64::INFINITY)),
            "-inf" => Some(Item::Number(f64::NEG_INFINITY)),
            _ => None,
        },
        ("bytes", [Item::Text(text)]) => BASE64_STANDARD.decode(&**text).ok().map(Item::Bytes),
        ("buffer", [Item::Text(text)]) => BASE64_STANDARD.decode(&**text).ok().map(Item::Buffer),
        _ => {
            let is_it =
                |(_, name, count): &(Math, &str, usize)| name == kind && *count == rest.len();
            let (kind, ..) = Math::ALL.into_iter().find(is_it)?;
            let mut components = [0.0; Math::MAX_COMPONENTS];
            for (component, item) in components.iter_mut().zip(rest) {
                let Item::Number(number) = item else { return None };
                *component = *number;
            }
            Some(Item::Math(kind, components.into()))
        }
    }
}

impl<'json, B: Builder> DeserializeSeed<'json> for Reader<'_, B> {
    type Value = Item<'json, B::Value>;

    fn deserialize<D: de::Deserializer<'json>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'json, B: Builder> de::Visitor<'json> for Reader<'_, B> {
    type Value = Item<'json, B::Value>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Item::Nil)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(Item::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Item::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Item::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Item::Number(number))
    }

    fn visit_borrowed_str<E>(self, text: &'json str) -> Result<Self::Value, E> {
        Ok(Item::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Item::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'json>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        // A tagged component of a math type in the deepest table is the furthest in that a list goes.
        if self.level > MAX_LEVELS + 1 {
            return Err(Error::custom(TOO_DEEP));
        }
        match items.next_element_seed(self.inner())? {
            Some(Item::Nil) => self.tagged(items),
            Some(first) => self.list([first], Some(items)),
            None => self.table(0).map(Item::Built),
        }
    }

    fn visit_map<A: MapAccess<'json>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (table, mut is_empty) = (self.table(4)?, true);
        while let Some((key, value)) = entries.next_entry_seed(self.inner(), self.inner())? {
            is_empty &= matches!(value, Item::Nil);
            self.builder.set(&table, key, value).map_err(Error::custom)?;
        }
        self.builder.note_object(&table, is_empty).map_err(Error::custom)?;
        Ok(Item::Built(table))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_from_outside_is_refused_unless_it_would_reach_scripts_whole() {
        let nested =
            |levels, inside| format!("{}{inside}{}", "[".repeat(levels), "]".repeat(levels));
        for good in [
            r#"{"a":null,"b":[{},[]],"$type":"table"}"#,
            r#"[null,"table",2,"shield",[null,"bytes","/w=="],[null,"buffer",""]]"#,
            r#"[null,"parts","long",[[null,"part",1]],[null,"part",2]]"#,
            &nested(32, r#"[null,"Vector2",1,[null,"number","-inf"]]"#),
        ] {
            assert_eq!(check(good, Size::Message), Ok(()), "{good}");
        }
        for (bad, why) in [
            ("{x", "not JSON"),
            ("[1,null]", "cannot hold null"),
            ("[null]", "cannot hold null"),
            (r#"[null,"number","one"]"#, "cannot hold null"),
            (r#"[null,"Vector2",1]"#, "cannot hold null"),
            (r#"[null,"bytes","!"]"#, "cannot hold null"),
            (r#"[null,"part",1]"#, "cannot hold null"),
            (r#"[null,"table",1]"#, "no value"),
            (r#"[null,"table",[null,"number","nan"],1]"#, "NaN"),
            (r#"{"steam":76561198012345679}"#, "76561198012345679"),
            (&nested(33, "1"), "32 levels"),
            (&nested(500, "1"), "32 levels"),
        ] {
            assert!(check(bad, Size::Message).unwrap_err().contains(why), "{bad}");
        }
    }
}
