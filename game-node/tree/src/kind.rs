//! The kinds of value, by the names that `accepts` gives them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Number,
    String,
    Buffer,
    Vec2,
    Vec3,
    Vec4,
    Quat,
    CFrame,
    Color,
    UDim2,
    Instance,
    Player,
    List,
    Table,
}

/// In the order of [`Kind`]'s variants.
pub(crate) const KINDS: [(Kind, &str); 15] = [
    (Kind::Bool, "bool"),
    (Kind::Number, "number"),
    (Kind::String, "string"),
    (Kind::Buffer, "buffer"),
    (Kind::Vec2, "vec2"),
    (Kind::Vec3, "vec3"),
    (Kind::Vec4, "vec4"),
    (Kind::Quat, "quat"),
    (Kind::CFrame, "cframe"),
    (Kind::Color, "color"),
    (Kind::UDim2, "udim2"),
    (Kind::Instance, "instance"),
    (Kind::Player, "player"),
    (Kind::List, "list"),
    (Kind::Table, "table"),
];

impl Kind {
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }
}
