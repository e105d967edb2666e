//! The tree as an operator reads it, an instance at a time.

use std::fmt::{self, Write};

use outrigger_proto::{self as pb, browsed};

use crate::{InstanceId, Tree, Value};

const MAX_ENTRIES: usize = 200;
const MAX_VALUE_BYTES: usize = 500;

impl Tree {
    /// `None` if there is no such instance. Id 0 has the roots as its children.
    pub fn browse(&self, request: &pb::BrowseRequest) -> Option<pb::Browsed> {
        let id = InstanceId(request.instance);
        let entry = |id: InstanceId| {
            let node = self.get(id)?;
            let (name, class_name) = (node.name.clone(), node.class.name().to_owned());
            Some(browsed::Entry {
                id: id.0,
                name,
                class_name,
                children: self.children(id).count() as u32,
                hidden: self.audience(id).describe_hiding(),
            })
        };
        if id == InstanceId(0) {
            let roots = [InstanceId::WORLD, InstanceId::PLAYERS, InstanceId::RESOURCES];
            return Some(pb::Browsed {
                children: roots.into_iter().filter_map(entry).collect(),
                ..Default::default()
            });
        }
        let node = self.get(id)?;
        let class = Value::Text(node.class.name().to_owned());
        let properties = node.class.properties().iter().zip(&node.properties);
        let properties = properties.map(|(property, value)| (property.name.to_owned(), value));
        let attributes = node.attributes.iter().map(|(name, value)| (format!("@{name}"), value));
        let slots =
            [("className".to_owned(), &class)].into_iter().chain(properties).chain(attributes);
        let slot_count = (1 + node.properties.len() + node.attributes.len()) as u32;
        let slots = slots
            .skip(request.skip_slots as usize)
            .take(MAX_ENTRIES)
            .map(|(name, value)| browsed::Slot { name, value: self.show(value) });
        let mut path: Vec<_> = self.lineage(id).take(MAX_ENTRIES).filter_map(entry).collect();
        path.reverse();
        let children = self
            .children(id)
            .skip(request.skip as usize)
            .take(MAX_ENTRIES)
            .filter_map(entry)
            .collect();
        Some(pb::Browsed { path, children, slots: slots.collect(), slot_count })
    }

    fn show(&self, value: &Value) -> String {
        let mut text = Brief(String::new());
        if self.write_value(&mut text, value).is_err() {
            text.0 += &match value {
                Value::Text(whole) => format!("… (cut, of {} bytes)", whole.len()),
                _ => "… (cut)".to_owned(),
            };
        }
        text.0
    }

    fn write_value(&self, out: &mut Brief, value: &Value) -> fmt::Result {
        match value {
            Value::Nil => write!(out, "nil"),
            Value::Bool(flag) => write!(out, "{flag}"),
            Value::Number(number) => write!(out, "{number}"),
            Value::Text(text) => write_quoted(out, text),
            Value::Buffer(bytes) => write!(out, "a buffer of {} bytes", bytes.len()),
            Value::Vec2(vector) => write!(out, "vec2 {vector}"),
            Value::Vec3(vector) => write!(out, "vec3 {vector}"),
            Value::Vec4(vector) => write!(out, "vec4 {vector}"),
            Value::Quat(quat) => write!(out, "quat {quat}"),
            Value::CFrame(frame) => write!(out, "cframe {} {}", frame.position, frame.rotation),
            Value::Color(color) => write!(out, "color {}", color.0),
            Value::UDim2(udim) => write!(out, "udim2 {}", udim.0),
            Value::Instance(id) | Value::Player(id) if self.get(*id).is_none() => {
                write!(out, "nil")
            }
            Value::Instance(id) | Value::Player(id) => write!(out, "{}", self.full_name(*id)),
            Value::List(items) => self.write_table(out, items.iter().map(|item| (None, item))),
            Value::Table(entries) => {
                self.write_table(out, entries.iter().map(|(key, item)| (Some(key), item)))
            }
        }
    }

    fn write_table<'a>(
        &self,
        out: &mut Brief,
        entries: impl Iterator<Item = (Option<&'a String>, &'a Value)>,
    ) -> fmt::Result {
        write!(out, "{{")?;
        for (index, (key, item)) in entries.enumerate() {
            out.write_str(if index == 0 { "" } else { ", " })?;
            key.map_or(Ok(()), |key| write!(out, "{key} = "))?;
            self.write_value(out, item)?;
        }
        write!(out, "}}")
    }
}

/// Rust's own quoting would escape the vowel signs of Hindi and Thai too.
fn write_quoted(out: &mut Brief, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for c in text.chars() {
        match c.is_control()
            || matches!(c, '"' | '\\' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            true => write!(out, "{}", c.escape_default())?,
            false => out.write_char(c)?,
        }
    }
    out.write_char('"')
}

/// Text that fails once it is full, which stops the writing of a large value.
struct Brief(String);

impl Write for Brief {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = text.floor_char_boundary(MAX_VALUE_BYTES - self.0.len());
        self.0.push_str(&text[..room]);
        if room == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
