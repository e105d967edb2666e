//! The `accepts` property of a remote: which arguments it carries.

use std::fmt;
use std::str::FromStr;

use crate::codec::MAX_ARGUMENTS;
use crate::kind::KINDS;
use crate::{Kind, TreeError, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Parameter {
    kind: Kind,
    optional: bool,
}

/// A list such as `vec3, number?`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accepts(Vec<Parameter>);

impl Accepts {
    /// Says which argument does not fit, if any. A `nil` counts as left out.
    pub fn check(&self, arguments: &[Value]) -> Result<(), String> {
        for index in 0..self.0.len().max(arguments.len()) {
            let value = arguments.get(index).unwrap_or(&Value::Nil);
            let (position, got) = (index + 1, value.kind_name());
            let fault = match (self.0.get(index), value) {
                (None | Some(Parameter { optional: true, .. }), Value::Nil) => continue,
                (Some(parameter), _) if parameter.kind.matches(value) => continue,
                (Some(Parameter { kind, .. }), _) => format!("must be {}, got {got}", kind.name()),
                (None, _) => format!("({got}) is one too many"),
            };
            return Err(format!("argument {position} {fault}: it accepts \"{self}\""));
        }
        Ok(())
    }
}

impl FromStr for Accepts {
    type Err = TreeError;

    fn from_str(text: &str) -> Result<Self, TreeError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let parameters = text.split(',').map(parse_parameter).collect::<Result<Vec<_>, _>>()?;
        if parameters.len() > MAX_ARGUMENTS {
            return Err(TreeError::Accepts(format!(
                "it lists more than {MAX_ARGUMENTS} arguments"
            )));
        }
        Ok(Self(parameters))
    }
}

fn parse_parameter(word: &str) -> Result<Parameter, TreeError> {
    let word = word.trim();
    let (name, optional) = word.strip_suffix('?').map_or((word, false), |name| (name, true));
    match KINDS.iter().find(|(_, known)| *known == name.trim_end()) {
        Some(&(kind, _)) => Ok(Parameter { kind, optional }),
        None => {
            let known = KINDS.map(|(_, name)| name).join(", ");
            Err(TreeError::Accepts(format!("\"{word}\" is not one of {known}")))
        }
    }
}

impl fmt::Display for Accepts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Parameter { kind, optional }) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(out, "{separator}{}{}", kind.name(), if *optional { "?" } else { "" })?;
        }
        Ok(())
    }
}
