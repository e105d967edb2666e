//! The one definition of a storable value, for stores, mail, topics and transfer data.
//!
//! A value leaves a VM as a [`Snapshot`], travels and rests as JSON, and comes back through
//! [`read`]. This crate knows nothing of Luau, and depends on no other of the project.
//!
//! What JSON can say is written as plain JSON. The rest is written as a *tagged* list, which starts
//! with `null` and the name of a kind. No plain value is mistaken for one, because a Luau list
//! cannot hold `nil` and [`check`] refuses any other list that holds `null`.
//!
//! | Tagged list | Stands for |
//! |---|---|
//! | `[null,"table",KEY,VALUE,…]` | A table that is neither a list nor keyed by UTF-8 text |
//! | `[null,"number","nan"]` | NaN, and likewise `"inf"` and `"-inf"` |
//! | `[null,"bytes",BASE64]` | A string that is not UTF-8 |
//! | `[null,"buffer",BASE64]` | A buffer |
//! | `[null,"Vector3",X,Y,Z]` | A [`Math`] type, by its name and its components |
//! | `[null,"parts",PART,…,VALUE]` | `VALUE`, where `[null,"part",N]` anywhere is the Nth `PART` |
//!
//! The last form is for a session's data when it is too deep or too large to write out in full.

mod lists;
mod numbers;
mod read;
mod snapshot;
mod write;

pub use lists::{MAX_LISTED, check_list, split_list};
pub use numbers::{check_numbers, quote_inexact_numbers};
pub use read::{Builder, Item, check, read};
pub use snapshot::{Recorder, Snapshot};
pub use write::escaping_bytes;

pub const MAX_LEVELS: usize = 32;
pub const TOO_DEEP: &str = "tables are nested too deep: the limit is 32 levels";

/// How large a value may be, which depends on where it goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// The data of a score or of a ticket.
    Note,
    Mail,
    Message,
    Stored,
}

impl Size {
    pub fn max_bytes(self) -> usize {
        match self {
            Self::Note => 1 << 10,
            Self::Mail => 64 << 10,
            Self::Message => 256 << 10,
            Self::Stored => 4 << 20,
        }
    }

    /// A snapshot that is longer than this is sure to be too large as JSON.
    pub fn max_snapshot_bytes(self) -> usize {
        10 * self.max_bytes()
    }

    pub fn refusal(self) -> &'static str {
        match self {
            Self::Note => "too large: the limit is 1 KB as JSON",
            Self::Mail => "too large: the limit is 64 KB as JSON",
            Self::Message => "too large: the limit is 256 KB as JSON",
            Self::Stored => "too large: the limit is 4 MB as JSON",
        }
    }
}

/// The math types, named as `typeof` names them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Math {
    Vector2,
    Vector3,
    Vector4,
    Quat,
    CFrame,
    Color,
    UDim2,
}

impl Math {
    pub const MAX_COMPONENTS: usize = 7;
    /// In the order of the variants, each with its name and how many components it has.
    const ALL: [(Self, &str, usize); 7] = [
        (Self::Vector2, "Vector2", 2),
        (Self::Vector3, "Vector3", 3),
        (Self::Vector4, "Vector4", 4),
        (Self::Quat, "Quat", 4),
        (Self::CFrame, "CFrame", 7),
        (Self::Color, "Color", 4),
        (Self::UDim2, "UDim2", 4),
    ];

    fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    fn components(self) -> usize {
        Self::ALL[self as usize].2
    }
}
