//! Random things that happen on a server.

use glam::{Quat, Vec3};
use outrigger_replication::Settings;
use proptest::option::{of, weighted};
use proptest::prelude::*;
use proptest::sample::Index;

pub const RADIUS: f32 = 10.0;

#[derive(Clone, Debug)]
pub enum Edit {
    Add(Index, Index),
    Move(Index, Option<Index>),
    Destroy(Index),
    Clone(Index, Index),
    Rename(Index),
    Write(Index, Index),
    Attribute(Index, u8, Option<(Index, Index)>),
    Limit(Index, Option<u8>),
    /// These pick among the parts, and the next among the parts and the models.
    Put(Index, Vec3),
    Nudge(Index, Vec3),
    Turn(Index, Quat),
    Tilt(Index, Vec3),
    AlwaysSend(Index, bool),
    /// Raises an attribute that never falls, and may hold a reference.
    Count(Index, Option<Index>),
    /// Has a message wait on the instance, as on a remote.
    Fire(Index),
    /// Asks what is near the part, which brings the index up to date in the middle of a tick.
    Search(Index),
    /// These pick a player.
    Look(Index, Option<Vec3>, Option<Index>),
    Stroll(Index, Vec3),
    Throttle(Index, Option<usize>),
    Tell(Index),
    Leave(Index),
    Join,
    /// Shares out the changes so far, as for a message between two ticks.
    Share,
    Tick,
}

pub fn settings() -> impl Strategy<Value = Settings> {
    (weighted(0.6, Just(RADIUS)), weighted(0.6, Just(0.01))).prop_map(
        |(stream_radius, position_precision)| Settings { stream_radius, position_precision },
    )
}

fn vector(most: f32) -> impl Strategy<Value = Vec3> {
    (-most..most, weighted(0.3, -most..most), -most..most)
        .prop_map(|(x, y, z)| Vec3::new(x, y.unwrap_or(0.0), z))
}

fn position() -> impl Strategy<Value = Vec3> {
    prop_oneof![20 => vector(1.2 * RADIUS), 1 => vector(1e5), 1 => Just(Vec3::INFINITY)]
}

fn rotation() -> impl Strategy<Value = Quat> {
    prop_oneof![
        (-7.0..7.0_f32).prop_map(Quat::from_rotation_y),
        vector(3.0).prop_map(Quat::from_scaled_axis),
        Just(Quat::from_xyzw(1.0, 2.0, 3.0, 4.0)),
    ]
}

pub fn edit() -> impl Strategy<Value = Edit> {
    let index = any::<Index>;
    prop_oneof![
        8 => (index(), index()).prop_map(|(class, parent)| Edit::Add(class, parent)),
        4 => (index(), weighted(0.9, index())).prop_map(|(id, parent)| Edit::Move(id, parent)),
        1 => index().prop_map(Edit::Destroy),
        1 => (index(), index()).prop_map(|(id, parent)| Edit::Clone(id, parent)),
        1 => index().prop_map(Edit::Rename),
        4 => (index(), index()).prop_map(|(id, target)| Edit::Write(id, target)),
        3 => (index(), 0..3u8, of((index(), index()))).prop_map(|(id, name, to)| Edit::Attribute(id, name, to)),
        3 => (index(), any::<Option<u8>>()).prop_map(|(id, mask)| Edit::Limit(id, mask)),
        4 => (index(), position()).prop_map(|(id, to)| Edit::Put(id, to)),
        5 => (index(), vector(1.5)).prop_map(|(id, by)| Edit::Nudge(id, by)),
        2 => (index(), rotation()).prop_map(|(id, to)| Edit::Turn(id, to)),
        4 => (index(), vector(0.3)).prop_map(|(id, by)| Edit::Tilt(id, by)),
        4 => index().prop_map(Edit::Fire),
        1 => (index(), any::<bool>()).prop_map(|(id, is_on)| Edit::AlwaysSend(id, is_on)),
        4 => (index(), of(index())).prop_map(|(id, target)| Edit::Count(id, target)),
        3 => (index(), weighted(0.9, vector(RADIUS)), weighted(0.2, index())).prop_map(|(id, at, body)| Edit::Look(id, at, body)),
        3 => (index(), weighted(0.7, 0..60_usize)).prop_map(|(id, room)| Edit::Throttle(id, room)),
        3 => index().prop_map(Edit::Tell),
        1 => index().prop_map(Edit::Leave),
        1 => Just(Edit::Join),
        2 => Just(Edit::Share),
        8 => Just(Edit::Tick),
    ]
}

/// A crowd of parts, some of them in models, around the edge of a range that is centred on the origin.
pub fn crowd() -> impl Strategy<Value = Vec<(Vec3, Option<Index>)>> {
    let spot = (vector(1.0), 0.8..1.3_f32).prop_map(|(way, far)| way.normalize() * far * RADIUS);
    prop::collection::vec((spot, weighted(0.3, any::<Index>())), 30)
}

/// Mostly short steps, between which a look goes over only the rim of a range.
pub fn step() -> impl Strategy<Value = Edit> {
    let index = any::<Index>;
    prop_oneof![
        20 => (index(), vector(0.4)).prop_map(|(id, by)| Edit::Nudge(id, by)),
        5 => (index(), vector(0.5)).prop_map(|(id, by)| Edit::Stroll(id, by)),
        2 => index().prop_map(Edit::Search),
        5 => Just(Edit::Tick),
        8 => edit(),
    ]
}
