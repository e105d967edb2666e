//! A client's half: it makes a server's updates ready for the mirror, and smooths what moves.

mod clock;
mod track;

use std::time::Duration;

use glam::{IVec3, Quat, Vec3};
use outrigger_proto as pb;
use outrigger_tree::{Applied, InstanceId, Tree, TreeError};
use rustc_hash::FxHashMap;

use crate::poses::{Grid, GridMove, Pose, read_run};
use clock::Clock;
use track::Track;

pub struct Follower {
    grid: Option<Grid>,
    properties: Vec<String>,
    /// Where the server last put each part, and how it turned it. A client's scripts may have changed the mirror.
    places: FxHashMap<InstanceId, IVec3>,
    rotations: FxHashMap<InstanceId, Quat>,
    clock: Clock,
    /// The time of the last update.
    time: f64,
    /// Only for the parts that have been asked about.
    tracks: FxHashMap<InstanceId, Track>,
}

impl Follower {
    pub fn new(welcome: &pb::Welcome) -> Self {
        Self {
            grid: (welcome.position_precision > 0.0).then_some(Grid(welcome.position_precision)),
            properties: welcome.properties.clone(),
            places: FxHashMap::default(),
            rotations: FxHashMap::default(),
            clock: Clock::new(1.0 / f64::from(welcome.tick_rate.max(1))),
            time: 0.0,
            tracks: FxHashMap::default(),
        }
    }

    /// As [`Tree::apply`], for an update as the server sent it. `now` is by any steady clock.
    pub fn apply(
        &mut self,
        tree: &mut Tree,
        frame: &mut pb::ServerFrame,
        now: Duration,
    ) -> Result<Applied, TreeError> {
        if frame.time_ms > 0 {
            self.time = frame.time_ms as f64 / 1e3;
            self.clock.hear(self.time, now.as_secs_f64());
        }
        for column in frame.columns.iter_mut().filter(|it| it.property > 0) {
            let name = self.properties.get(column.property as usize - 1);
            column.name.clone_from(
                name.ok_or(TreeError::BadChanges("a property that the welcome lacks"))?,
            );
        }
        if let Some(grid) = self.grid {
            self.unpack_poses(grid, frame)
                .ok_or(TreeError::BadChanges("a run of poses is malformed"))?;
        }
        if !self.tracks.is_empty() {
            frame.columns.iter().filter(|it| !it.attribute).for_each(|column| self.record(column));
        }
        for id in frame.removed.iter().chain(&frame.out_of_range).map(|id| InstanceId(*id)) {
            self.places.remove(&id);
            self.rotations.remove(&id);
            self.tracks.remove(&id);
        }
        tree.apply(frame)
    }

    /// The server's Unix time in seconds, less the time that its quickest updates take to come.
    pub fn server_time(&self, now: Duration) -> f64 {
        self.clock.server_time(now.as_secs_f64())
    }

    /// Where to draw a part now. It is `None` for anything else.
    pub fn interpolated(
        &mut self,
        tree: &Tree,
        id: InstanceId,
        now: Duration,
    ) -> Option<(Vec3, Quat)> {
        let node = tree.get(id)?;
        let (position, rotation) = (node.location()?, node.rotation()?);
        if id.is_local() {
            return Some((position, rotation));
        }
        let track =
            self.tracks.entry(id).or_insert_with(|| Track::new(self.time, position, rotation));
        Some(track.pose_at(self.clock.drawn_time(now.as_secs_f64())))
    }

    fn unpack_poses(&mut self, grid: Grid, frame: &mut pb::ServerFrame) -> Option<()> {
        for column in frame.columns.iter().filter(|it| it.name == "position" && !it.attribute) {
            for (id, xyz) in column.instances.iter().zip(column.vec3s.chunks_exact(3)) {
                self.places
                    .insert(InstanceId(*id), grid.steps(Vec3::from_slice(xyz)).unwrap_or_default());
            }
        }
        for column in frame.columns.iter().filter(|it| it.name == "rotation" && !it.attribute) {
            let ids = column.instances.iter().map(|id| InstanceId(*id));
            self.rotations.extend(ids.zip(column.quats.chunks_exact(4).map(Quat::from_slice)));
        }
        let column = |name: &str| pb::Column { name: name.to_owned(), ..Default::default() };
        let (mut positions, mut rotations) = (column("position"), column("rotation"));
        for run in std::mem::take(&mut frame.poses) {
            read_run(&run, |id, Pose { place, turn }| {
                if let Some(place) = place {
                    let steps = self.places.entry(id).or_default();
                    *steps = match place {
                        GridMove::By(difference) => steps.wrapping_add(difference),
                        GridMove::At(steps) => steps,
                    };
                    positions.instances.push(id.0);
                    positions.vec3s.extend(grid.point(*steps).to_array());
                }
                if let Some(turn) = turn {
                    let rotation = self.rotations.entry(id).or_default();
                    *rotation = turn.after(*rotation);
                    rotations.instances.push(id.0);
                    rotations.quats.extend(rotation.to_array());
                }
            })?;
        }
        frame.columns.extend([positions, rotations]);
        Some(())
    }

    fn record(&mut self, column: &pb::Column) {
        for (index, id) in column.instances.iter().enumerate() {
            let Some(track) = self.tracks.get_mut(&InstanceId(*id)) else { continue };
            let (time, period) = (self.time, self.clock.period);
            let (xyz, xyzw) = (
                column.vec3s.get(3 * index..3 * index + 3),
                column.quats.get(4 * index..4 * index + 4),
            );
            match (&*column.name, xyz, xyzw) {
                ("position", Some(xyz), _) => {
                    track.sample_at(time, period).position = Vec3::from_slice(xyz)
                }
                ("rotation", _, Some(xyzw)) => {
                    track.sample_at(time, period).rotation = Quat::from_slice(xyzw)
                }
                ("markedJumps", ..) => track.sample_at(time, period).is_jump = true,
                _ => {}
            }
        }
    }
}
