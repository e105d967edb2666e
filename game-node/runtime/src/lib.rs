//! Runs a game's Luau scripts, as a [`Server`], as a [`Client`], as a [`ServiceRunner`], or as a [`Tester`] of them.
//!
//! Inputs and the time go in, and each tick's outputs come out: this crate does no I/O, and uses
//! neither tokio nor tonic. It is the only one that knows mlua.
//!
//! The modules are listed from the bottom up, and each uses only those before it.

mod code;
mod hosts;

mod game;

mod kernel;

mod outside;
mod paths;
mod report;
mod side;
mod syntax;
mod values;

mod secrets;

mod codecs;
mod http;
mod instances;

mod events;

mod players;
mod replication;
mod scripts;

mod queues;

mod closing;
mod fleet;
mod logging;
mod remotes;
mod requests;
mod snippets;
mod topics;

mod admission;
mod chat;
mod net;
mod store;

mod services;

mod features;

mod client;
mod runner;
mod server;
mod tester;

pub use client::{Client, ClientTick, Handover};
pub use game::{
    Game, Limits, PACKAGE_FOLDERS, Place, SERVICES, Secrets, is_for_clients, is_in_package,
};
pub use hosts::{AllowedHost, is_public};
pub use kernel::{Clock, Level, Log, Machine, Profiler, STACK_BYTES, Samples, thread_cpu_time};
pub use outside::{
    Addressee, CallError, CallId, FleetRequest, HttpRequest, HttpResponse, MAX_HTTP_BODY, Reply,
    Request, SERVICE_TIME, ServerRequest, ServiceCall, TransferRequest,
};
pub use paths::{CONFIG_NAMES, Remark, read_aliases, review_requires, uses_aliases};
pub use players::{Arrival, LeaveReason};
pub use queues::{QueueRules, add_matchmaker, is_matchmaker};
pub use report::{DropReason, QueueEvent, Report};
pub use requests::check_request;
pub use runner::{Data, Effects, KeyNumber, MethodCall, MethodEnding, ServiceRunner};
pub use secrets::SECRET_PREFIX;
pub use server::{Condition, Server, ServerConfig, ServerTick, StartUp};
pub use services::check_method;
pub use side::Fault;
pub use snippets::{Snippet, SnippetOutcome};
pub use syntax::{SyntaxError, syntax_errors};
pub use tester::Tester;
pub use topics::{PublishRoom, TopicChanges, check_message};

/// The script API, for editors and type checkers.
pub const TYPE_DEFINITIONS: &str = include_str!("../outrigger.d.luau");

/// An error of this kind reaches a script as a plain string.
type Result<T, E = mlua::Error> = std::result::Result<T, E>;
