use crate::Class;

/// Why the tree refused a change. Scripts read these messages.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TreeError {
    #[error("the instance has been destroyed")]
    Destroyed,
    #[error("{class} has no property \"{name}\"")]
    UnknownProperty { class: Class, name: String },
    #[error("{class}.{property} must be {expected}, got {got}")]
    WrongType { class: Class, property: &'static str, expected: &'static str, got: &'static str },
    #[error("{what} is too long: the limit is {limit}")]
    TooLong { what: &'static str, limit: &'static str },
    #[error("accepts is malformed: {0}")]
    Accepts(String),
    #[error("{0} cannot be put under itself or its own descendant: that would be a parent cycle")]
    Cycle(String),
    #[error("{0} cannot be moved, cloned, hidden or destroyed")]
    Fixed(String),
    #[error("the server sent changes that do not fit together: {0}")]
    BadChanges(&'static str),
}
