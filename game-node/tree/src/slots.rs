//! Writing an instance's name, properties and attributes.

use rustc_hash::FxHashMap;

use crate::codec::{MAX_BYTES_TO_CLIENT, MOST_VALUES};
use crate::node::NAME_COPIES;
use crate::{Accepts, Access, Class, InstanceId, Kind, Property, Slot, Tree, TreeError, Value};

/// The most characters in the name of an instance or an attribute.
const MAX_NAME: usize = 1024;

impl Tree {
    /// A property's value, or `Nil` if the instance or the property does not exist.
    pub fn property(&self, id: InstanceId, name: &str) -> &Value {
        self.get(id).and_then(|node| node.property(name)).unwrap_or(&Value::Nil)
    }

    /// Sets `name` or a property of the class. Returns whether the value changed.
    pub fn set(&mut self, id: InstanceId, name: &str, value: Value) -> Result<bool, TreeError> {
        let class = self.node(id)?.class;
        if name == "name" {
            check_type(class, "name", Kind::String, &value)?;
            check_name("a name", value.as_text())?;
            return Ok(self.write(id, Slot::Name, value));
        }
        let unknown = || TreeError::UnknownProperty { class, name: name.to_owned() };
        let (index, property) = class.property(name).ok_or_else(unknown)?;
        property.check(class, &value)?;
        Ok(self.write(id, Slot::Property(index), value))
    }

    /// Puts a vector, a number or a boolean in place of a property's value of the same type, with no other
    /// check. Otherwise it does nothing, and gives `None`.
    #[inline]
    pub fn overwrite(&mut self, id: InstanceId, index: usize, value: Value) -> Option<()> {
        let node = self.nodes.get_mut(&id)?;
        match (node.properties.get_mut(index)?, &value) {
            (Value::Vec3(old), Value::Vec3(new)) if old != new => *old = *new,
            (old, new) if old.same(new) => return Some(()),
            (Value::Number(old), Value::Number(new)) => *old = *new,
            (Value::Bool(old), Value::Bool(new)) => *old = *new,
            _ => return None,
        }
        self.journal
            .iter_mut()
            .for_each(|journal| journal.wrote(id, node, &Slot::Property(index), &value));
        Some(())
    }

    /// `Nil` removes the attribute. Returns whether the value changed.
    pub fn set_attribute(
        &mut self,
        id: InstanceId,
        name: &str,
        value: Value,
    ) -> Result<bool, TreeError> {
        self.node(id)?;
        check_name("an attribute's name", name)?;
        Ok(self.write(id, Slot::Attribute(name.to_owned()), value))
    }

    /// Gives `original`'s copy its values, with references redirected through `copies`.
    pub(crate) fn copy_slots(
        &mut self,
        original: InstanceId,
        copies: &FxHashMap<InstanceId, InstanceId>,
    ) {
        let node = &self.nodes[&original];
        let properties = node.class.properties();
        let slots: Vec<_> = node.slots().map(|(slot, value)| (slot, value.clone())).collect();
        for (slot, mut value) in slots {
            if !matches!(slot, Slot::Property(index) if properties[index].access == Access::ReadOnly)
            {
                redirect(&mut value, copies);
                self.write(copies[&original], slot, value);
            }
        }
    }

    pub(crate) fn forget_references(&mut self, holder: InstanceId, slot: &Slot, value: &Value) {
        for target in references(value) {
            self.referrers.remove(&(target, holder, slot.clone()));
        }
    }

    fn write(&mut self, id: InstanceId, slot: Slot, value: Value) -> bool {
        let Some(node) = self.nodes.get_mut(&id) else { return false };
        let unchanged = match &slot {
            Slot::Name => node.name == value.as_text(),
            Slot::Property(index) => node.properties[*index].same(&value),
            Slot::Attribute(name) => node.attributes.get(name).unwrap_or(&Value::Nil).same(&value),
        };
        if unchanged {
            return false;
        }
        self.journal.iter_mut().for_each(|journal| journal.wrote(id, node, &slot, &value));
        let (size, targets) = (slot.size(&value), references(&value));
        let old_table_size = node.attribute_table_size();
        let old = match (&slot, value) {
            (Slot::Name, value) => {
                self.rename(id, value.as_text());
                return true;
            }
            (Slot::Property(index), value) => {
                std::mem::replace(&mut node.properties[*index], value)
            }
            (Slot::Attribute(name), Value::Nil) => node.attributes.remove(name).unwrap_or_default(),
            (Slot::Attribute(name), value) => {
                node.attributes.insert(name.clone(), value).unwrap_or_default()
            }
        };
        if node.attributes.is_empty() {
            // An emptied B-tree keeps its room.
            node.attributes.clear();
        }
        self.size += size + node.attribute_table_size();
        self.size -= slot.size(&old) + old_table_size;
        self.forget_references(id, &slot, &old);
        self.referrers.extend(targets.into_iter().map(|target| (target, id, slot.clone())));
        true
    }

    fn rename(&mut self, id: InstanceId, name: &str) {
        let position = self.reposition(id, None);
        if let Some(node) = self.nodes.get_mut(&id) {
            self.size = self.size + NAME_COPIES * name.len() - NAME_COPIES * node.name.len();
            node.name = name.to_owned();
        }
        self.reposition(id, position);
    }
}

impl Property {
    /// Whether this property of `class` can hold `value`.
    pub fn check(&self, class: Class, value: &Value) -> Result<(), TreeError> {
        if self.kind == Kind::Instance && matches!(value, Value::Nil | Value::Player(_)) {
            return Ok(());
        }
        check_type(class, self.name, self.kind, value)?;
        if value.as_text().len() > MAX_BYTES_TO_CLIENT {
            return Err(TreeError::TooLong { what: self.name, limit: "1 MB" });
        }
        let (expected, got) = match (self.name, value) {
            ("accepts", Value::Text(text)) => {
                check_name("accepts", text)?;
                return text.parse::<Accepts>().map(drop);
            }
            ("health" | "maxHealth" | "timeout", Value::Number(number)) if number.is_nan() => {
                ("a number", "NaN")
            }
            ("maxHealth" | "timeout", Value::Number(..0.0)) => ("0 or more", "a negative number"),
            ("maxValues", Value::Number(count))
                if count.fract() != 0.0 || !(1.0..=MOST_VALUES as f64).contains(count) =>
            {
                ("a whole number from 1 to 65,536", "another")
            }
            _ => return Ok(()),
        };
        Err(TreeError::WrongType { class, property: self.name, expected, got })
    }
}

fn check_type(
    class: Class,
    property: &'static str,
    kind: Kind,
    value: &Value,
) -> Result<(), TreeError> {
    if kind.matches(value) {
        return Ok(());
    }
    Err(TreeError::WrongType { class, property, expected: kind.name(), got: value.kind_name() })
}

fn check_name(what: &'static str, name: &str) -> Result<(), TreeError> {
    match name.chars().nth(MAX_NAME) {
        Some(_) => Err(TreeError::TooLong { what, limit: "1,024 characters" }),
        None => Ok(()),
    }
}

fn references(value: &Value) -> Vec<InstanceId> {
    let mut found = Vec::new();
    value.references(&mut found);
    found
}

fn redirect(value: &mut Value, copies: &FxHashMap<InstanceId, InstanceId>) {
    match value {
        Value::Instance(id) => *id = copies.get(id).copied().unwrap_or(*id),
        Value::List(items) => items.iter_mut().for_each(|item| redirect(item, copies)),
        Value::Table(entries) => entries.values_mut().for_each(|item| redirect(item, copies)),
        _ => {}
    }
}
