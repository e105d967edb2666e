//! `key`.

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use outrigger_gateway::{Role, make_key};

use crate::{flags, output};

#[derive(Args)]
pub struct KeyCommand {
    /// Whose it is. The log has this beside what the key does, and `fleet revoke` takes it
    name: String,
    /// What it may do
    #[arg(long, value_parser = role())]
    role: Role,
    /// How long it lasts
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    ttl: humantime::Duration,
}

impl KeyCommand {
    pub fn run(self) -> Result<()> {
        ensure!(!self.ttl.is_zero(), "--ttl must be longer than 0");
        let key = make_key(&flags::secret()?, &self.name, self.role, *self.ttl);
        output::line(&key.map_err(|why| anyhow!(why))?);
        Ok(())
    }
}

fn role() -> impl TypedValueParser<Value = Role> {
    let named =
        |name: String| Role::ALL.into_iter().find(|it| it.name() == name).ok_or("no such role");
    PossibleValuesParser::new(Role::ALL.map(Role::name)).try_map(named)
}
