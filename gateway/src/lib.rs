//! Admits players, picks their server, and keeps the fleet's membership.
//!
//! A gateway holds nothing that it cannot learn again, so any number may run and any may restart.
//! `view` is what it knows of the fleet, and `members` shares that with other gateways.
//! `placement` chooses from it, and `seating` asks nodes until one has seats. It knows nodes only through `proto`, Redis only through `broker`, and
//! scripts' values only through `storable`.

mod access;
mod admin;
mod auth;
mod backend;
mod console;
mod feed;
mod gateway;
mod limit;
mod members;
mod membership;
mod outbox;
mod placement;
mod presence;
mod public;
mod relay;
mod relay_threads;
mod router;
mod seating;
mod trunks;
mod versions;
mod view;
mod web;

pub use access::{AUDIT_LOG, Role, is_staff_key, make_key};
pub use admin::MessageCheck;
pub use auth::{AuthConfig, AuthError, Guests, is_player_id, sign_token};
pub use console::{profile_json, service_key_json, version_json};
pub use gateway::{Gateway, GatewayConfig};
pub use limit::JoinLimit;
pub use members::Members;
pub use presence::ARRIVAL_TIME;
pub use public::check_join_data;
pub use seating::{Nodes, Seating};
pub use view::{LEASE, View};
pub use web::{parse_origin, server_json};
