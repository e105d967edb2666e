//! The names that nodes make up. Each starts with its maker's, so a gateway can route by it alone.
//!
//! | Name | Shape |
//! |---|---|
//! | Server | `NODE-NUMBER` |
//! | Ticket | `SERVER.SECRET` |
//! | Session | `SERVER.NUMBER` |
//! | Resume token | `SESSION.SECRET` |

pub fn server_id(node_id: &str, number: u64) -> String {
    format!("{node_id}-{number}")
}

pub fn ticket(server_id: &str, secret: &str) -> String {
    format!("{server_id}.{secret}")
}

pub fn session_name(server_id: &str, number: u64) -> String {
    format!("{server_id}.{number}")
}

pub fn resume_token(session_name: &str, secret: u128) -> String {
    format!("{session_name}.{secret:032x}")
}

/// The node that a server is on.
pub fn node_of(server_id: &str) -> &str {
    server_id.rsplit_once('-').map_or("", |(node_id, _)| node_id)
}

/// The server that a ticket, a session or a resume token is for.
pub fn server_of(name: &str) -> &str {
    name.split_once('.').map_or("", |(server_id, _)| server_id)
}

pub fn secret_of(ticket: &str) -> Option<&str> {
    ticket.split_once('.').map(|(_, secret)| secret)
}

/// The number in a session's name or in its resume token.
pub fn session_of(name: &str) -> Option<u64> {
    name.split('.').nth(1)?.parse().ok()
}
