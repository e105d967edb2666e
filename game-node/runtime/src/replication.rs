//! Where things are: who is sent what of the world, searches by distance, and smooth movement.

use std::cell::{Ref, RefCell, RefMut};
use std::rc::Rc;

use glam::Vec3;
use mlua::{FromLua, Lua, MultiValue, Table, UserDataRegistry};
use outrigger_proto::{self as pb, PlayerId};
use outrigger_replication::{Focus, Follower, INDEX_BYTES, Replicator, Settings};
use outrigger_tree::{Applied, Class, InstanceId, Tree, TreeError, Value};

use crate::instances::{Fresh, Instances, Live, Player, Receiver};
use crate::kernel::{self, Kernel, Members, refuse};
use crate::players::{Players, PlayersObject};
use crate::side::Side;
use crate::{Result, values};

pub struct Replication {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    players: Rc<Players>,
    /// A server uses the one, and a client the other.
    replicator: Rc<RefCell<Replicator>>,
    follower: RefCell<Follower>,
}

/// An argument that must be a position.
pub struct Point(Vec3);

/// An argument that must be a distance.
pub struct Radius(f32);

impl Replication {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        instances: &Rc<Instances>,
        players: &Rc<Players>,
    ) -> Result<Rc<Self>> {
        let replicator = Rc::new(RefCell::new(Replicator::new(Settings::default())));
        let (measured, of) = (replicator.clone(), Rc::downgrade(instances));
        if side.is_server() {
            kernel.memory.also_count(move || {
                of.upgrade().map_or(0, |it| measured.borrow().size(&it.tree()))
            });
        }
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            players: players.clone(),
            replicator,
            follower: Follower::new(&pb::Welcome::default()).into(),
        });
        instances.add_method("partsNear", kernel.function(&this, Self::parts_near)?);
        instances.add_method("markJump", kernel.function(&this, Self::mark_jump)?);
        instances.add_method("interpolated", kernel.function(&this, Self::interpolated)?);
        Ok(this)
    }

    pub fn replicator(&self) -> Ref<'_, Replicator> {
        self.replicator.borrow()
    }

    /// Nothing may ask about memory while this is held.
    pub fn replicator_mut(&self) -> RefMut<'_, Replicator> {
        self.replicator.borrow_mut()
    }

    /// Applies one of the server's updates to a client's mirror.
    pub fn follow(&self, update: &mut pb::ServerFrame) -> Result<Applied, TreeError> {
        self.follower.borrow_mut().apply(
            &mut self.instances.tree_mut(),
            update,
            self.kernel.time.now(),
        )
    }

    pub fn has_changes(&self) -> bool {
        self.replicator().has_changes(&self.instances.tree())
    }

    pub fn start_following(&self, welcome: &pb::Welcome) {
        self.follower.replace(Follower::new(welcome));
    }

    pub fn server_time(&self) -> f64 {
        match self.side.is_server() {
            true => self.kernel.time.unix().as_secs_f64(),
            false => self.follower.borrow().server_time(self.kernel.time.now()),
        }
    }

    pub fn focus_of(&self, tree: &Tree, player: InstanceId) -> Focus {
        let (body, location) =
            (tree.property(player, "character").as_id(), |id| tree.get(id)?.location());
        let chosen = self.players.roster.with(player, |state| match state.focus {
            Value::Vec3(position) => Some(position),
            ref other => other.as_id().and_then(location),
        });
        Focus { centre: chosen.flatten().or_else(|| body.and_then(location)), body }
    }

    /// The players whose bodies are within the radius, nearest first.
    pub fn players_near(&self, Point(centre): Point, Radius(radius): Radius) -> Vec<InstanceId> {
        if !self.replicator().is_indexed() {
            return self.search_players(centre, radius);
        }
        let bodies =
            self.replicator_mut().near(&mut self.instances.tree_mut(), centre, radius, true);
        let player_of = |body| {
            let owner = PlayerId::new(self.instances.tree().property(body, "owner").as_text());
            self.players
                .directory
                .by_id(&owner)
                .filter(|it| self.players.bodies.of(*it) == Some(body))
        };
        bodies.into_iter().filter_map(player_of).collect()
    }

    pub fn add_players_members(self: &Rc<Self>, registry: &mut UserDataRegistry<PlayersObject>) {
        Members::new(self, registry).method("near", |this, _, (centre, radius)| {
            this.side.server_only("game.players:near")?;
            this.instances.list(this.players_near(centre, radius))
        });
    }

    pub fn add_player_members(self: &Rc<Self>, registry: &mut UserDataRegistry<Player>) {
        let mut members = Members::new(self, registry);
        members.getter("focus", |this, player| {
            this.side.server_only("player.focus")?;
            let focus = this.players.roster.with(player.0.id, |state| state.focus.clone());
            Fresh::one(&this.instances, &focus.unwrap_or_default())
        });
        members.setter("focus", |this, player, value: mlua::Value| {
            this.side.server_only("player.focus")?;
            let focus = match value {
                mlua::Value::Nil => Value::Nil,
                mlua::Value::Vector(_) => {
                    Value::Vec3(Point::from_lua(value, &this.kernel.lua())?.0)
                }
                _ => match Live::from_lua(value.clone(), &this.kernel.lua()) {
                    Ok(Live(id)) if this.is_part(id) => Value::Instance(id),
                    _ => {
                        return refuse!(
                            "focus must be a Vector3, a Part or nil, got {}",
                            kernel::type_name(&value)
                        );
                    }
                },
            };
            this.players.roster.with(player.0.id, |state| state.focus = focus);
            this.replicator_mut().refocus();
            Ok(())
        });
    }

    /// A few bodies are not worth an index of the whole world.
    fn search_players(&self, centre: Vec3, radius: f32) -> Vec<InstanceId> {
        let tree = self.instances.tree();
        let find = |player| {
            let body = self.players.bodies.of(player)?;
            let square = tree.get(body)?.location()?.distance_squared(centre);
            let is_stored = || {
                tree.lineage(body).any(|it| self.instances.class(it) == Some(Class::ServerStorage))
            };
            (square <= radius * radius && tree.is_in_world(body) && !is_stored())
                .then_some((square, player))
        };
        let mut found = Vec::from_iter(tree.children(InstanceId::PLAYERS).filter_map(find));
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        found.into_iter().map(|(_, player)| player).collect()
    }

    fn is_part(&self, id: InstanceId) -> bool {
        self.instances.class(id).is_some_and(|class| class.is_a(Class::Part))
    }

    fn parts_near(
        &self,
        (above, Point(centre), Radius(radius)): (Receiver, Point, Radius),
    ) -> Result<Table> {
        self.side.server_only("partsNear")?;
        let above = above.live()?;
        if !self.replicator().is_indexed() {
            let all = self.instances.tree().subtree(InstanceId::WORLD);
            self.kernel
                .memory
                .make_room(INDEX_BYTES * all.into_iter().filter(|id| self.is_part(*id)).count())?;
        }
        let mut parts =
            self.replicator_mut().near(&mut self.instances.tree_mut(), centre, radius, false);
        if above != InstanceId::WORLD {
            parts.retain(|part| self.instances.tree().lineage(*part).skip(1).any(|it| it == above));
        }
        self.instances.list(parts)
    }

    /// A model's parts jump together.
    fn mark_jump(&self, top: Receiver) -> Result<()> {
        self.side.server_only("markJump")?;
        let all = self.instances.tree().subtree(top.live()?);
        all.into_iter().filter(|id| self.is_part(*id)).try_for_each(|part| {
            let count = self.instances.tree().property(part, "markedJumps").as_number();
            self.instances.set(part, "markedJumps", Value::Number(count + 1.0))
        })
    }

    fn interpolated(&self, part: Receiver) -> Result<MultiValue> {
        self.side.client_only("interpolated")?;
        let (id, now) = (part.live()?, self.kernel.time.now());
        let pose = self.follower.borrow_mut().interpolated(&self.instances.tree(), id, now);
        match pose {
            Some((position, rotation)) => {
                Fresh::all(&self.instances, &[Value::Vec3(position), Value::Quat(rotation)])
            }
            None => refuse!("only a Part has a position to interpolate"),
        }
    }
}

impl FromLua for Point {
    fn from_lua(value: mlua::Value, _: &Lua) -> Result<Self> {
        match value {
            mlua::Value::Vector(it) if values::of_native(it).is_finite() => {
                Ok(Self(values::of_native(it)))
            }
            mlua::Value::Vector(_) => refuse!("a position must be finite"),
            other => refuse!("expected a Vector3, got {}", kernel::type_name(&other)),
        }
    }
}

impl FromLua for Radius {
    fn from_lua(value: mlua::Value, _: &Lua) -> Result<Self> {
        match value.as_f64().or(value.as_i64().map(|it| it as f64)) {
            Some(radius @ 0.0..) => Ok(Self(radius as f32)),
            Some(radius) => refuse!("a radius must be 0 or more, got {radius}"),
            None => refuse!("a radius must be a number, got {}", kernel::type_name(&value)),
        }
    }
}
