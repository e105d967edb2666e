//! `game.fleet`: what a server's scripts ask of the rest of the fleet.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{
    AnyUserData, FromLuaMulti, Function, IntoLuaMulti, MultiValue, Table, UserDataRegistry, Value,
};
use outrigger_proto::{self as pb, PlayerId, ServerId};
use outrigger_storable::Size;

use crate::Result;
use crate::kernel::{self, Kernel, Members, Text, read_options, receiver, refuse};
use crate::outside::{CallError, Callee, FleetRequest, Outside, Reply, Request, TransferRequest};
use crate::players::Players;
use crate::queues::Queues;
use crate::side::Side;
use crate::values::storable::Storable;

/// Every gateway holds every server's info, so it has to be small.
const MAX_INFO_BYTES: usize = 4 << 10;
const MAX_INVITED: usize = 10_000;

pub struct Fleet {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    outside: Rc<Outside>,
    storable: Rc<Storable>,
    players: Rc<Players>,
    new_info: RefCell<Option<String>>,
}

struct FleetObject;

impl Fleet {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        outside: &Rc<Outside>,
        storable: &Rc<Storable>,
        players: &Rc<Players>,
        queues: &Rc<Queues>,
    ) -> Result<Rc<Self>> {
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            outside: outside.clone(),
            storable: storable.clone(),
            players: players.clone(),
            new_info: RefCell::default(),
        });
        kernel::define::<FleetObject>(&kernel.lua(), "game.fleet", |registry| {
            let mut members = Members::new(&this, registry);
            members.constant("servers", this.asking(Self::servers)?);
            members.constant("find", this.asking(Self::find)?);
            members.constant("reserve", this.asking(Self::reserve)?);
            members.constant("transfer", this.asking(Self::transfer)?);
            members.method("setInfo", |this, _, info| this.set_info(info));
            Members::new(queues, registry)
                .method("queue", |queues, _, Text(name)| queues.named(&name));
            Ok(())
        })?;
        Ok(this)
    }

    /// Adds to the members of `game`.
    pub fn add_members<T: 'static>(self: &Rc<Self>, registry: &mut UserDataRegistry<T>) {
        let mut members = Members::new(self, registry);
        members.getter("fleet", |this, _| {
            this.side.server_only("game.fleet").map(|()| AnyUserData::wrap(FleetObject))
        });
        members.getter("version", |this, _| {
            this.side.server_only("game.version").map(|()| this.side.game.version.clone())
        });
        members.getter("reservedData", |this, _| {
            this.side.server_only("game.reservedData")?;
            this.storable.decode(this.side.data_json.as_bytes())
        });
    }

    /// The JSON that `setInfo` has been given since the last call.
    pub fn take_info(&self) -> Option<String> {
        self.new_info.take()
    }

    /// Makes a method that sends a request and waits for the reply.
    fn asking<A: FromLuaMulti + 'static>(
        self: &Rc<Self>,
        request: fn(&Self, A) -> Result<Request>,
    ) -> Result<Function> {
        let me = Rc::downgrade(self);
        self.kernel.waiting(self, move |this, (object, args): (Value, MultiValue)| {
            receiver::<FleetObject>(&object)?;
            let (request, me) =
                (request(this, A::from_lua_multi(args, &this.kernel.lua())?)?, me.clone());
            this.outside.call(Callee::Fleet, request, move |reply| {
                me.upgrade().map_or(Ok(MultiValue::new()), |this| this.read(reply))
            })
        })
    }

    fn read(&self, reply: Reply) -> Result<MultiValue> {
        let lua = &self.kernel.lua();
        match reply {
            Reply::Servers(servers) => servers
                .iter()
                .map(|it| self.describe(it))
                .collect::<Result<Vec<_>>>()?
                .into_lua_multi(lua),
            Reply::Server(id) => id.as_ref().map(ServerId::as_str).into_lua_multi(lua),
            Reply::Moved => true.into_lua_multi(lua),
            other => Err(other.unexpected()),
        }
    }

    fn servers(&self, place: Option<Text>) -> Result<Request> {
        Ok(Request::Fleet(FleetRequest::Servers { place: place.map(|place| place.0) }))
    }

    fn find(&self, Text(player): Text) -> Result<Request> {
        Ok(Request::Fleet(FleetRequest::Find(PlayerId::new(player))))
    }

    fn reserve(&self, (Text(place), options): (Text, Option<Table>)) -> Result<Request> {
        let [data, players] = read_options(options, ["data", "players"])?;
        let players = (self.kernel.lua().unpack::<Option<Vec<Text>>>(players))
            .map_err(|_| mlua::Error::runtime("players must be a list of player ids"))?
            .unwrap_or_default();
        if players.len() > MAX_INVITED {
            return refuse!("too many players are named: the limit is {MAX_INVITED}");
        }
        let (data_json, player_ids) =
            (self.data_json(&data)?, players.into_iter().map(|id| id.0).collect());
        let game_version = self.side.game.version.clone();
        let request = pb::OpenRequest { place, data_json, player_ids, game_version };
        Ok(Request::Fleet(FleetRequest::Reserve(request)))
    }

    fn transfer(&self, (who, options): (Value, Option<Table>)) -> Result<Request> {
        let [place, server, data] = read_options(options, ["place", "serverId", "data"])?;
        let who = match who {
            Value::Table(list) => {
                list.pairs().map(|pair: Result<(Value, _)>| Ok(pair?.1)).collect()
            }
            one => Ok(vec![one]) as Result<Vec<Value>>,
        };
        let Players { directory, roster, .. } = &*self.players;
        let visit = |player: &Value| {
            let visit = directory.named_by(player)?.and_then(|id| roster.with(id, |it| it.visit));
            visit.ok_or_else(|| {
                mlua::Error::runtime(CallError::Refused("a player has left".to_owned()))
            })
        };
        let mut party = who?.iter().map(visit).collect::<Result<Vec<_>>>()?;
        party.sort_unstable();
        party.dedup();
        if party.is_empty() {
            return refuse!("cannot transfer: the list of players is empty");
        }
        let text = |value| -> Result<_> {
            let text = self.kernel.lua().unpack::<Option<Text>>(value)?;
            Ok(text.map(|it| it.0).filter(|it| !it.is_empty()))
        };
        let (place, server) = (text(place)?, text(server)?.map(ServerId::new));
        Ok(Request::Transfer(TransferRequest {
            party,
            place,
            server,
            data_json: self.data_json(&data)?,
        }))
    }

    fn set_info(&self, info: Table) -> Result<()> {
        let json = self.json(&Value::Table(info), "info")?;
        if json.len() > MAX_INFO_BYTES {
            return refuse!("info: too large: the limit is {} KB as JSON", MAX_INFO_BYTES >> 10);
        }
        self.new_info.replace(Some(json));
        Ok(())
    }

    fn data_json(&self, data: &Value) -> Result<String> {
        if data.is_nil() { Ok(String::new()) } else { self.json(data, "data") }
    }

    fn json(&self, value: &Value, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.storable.encode(value, name, Size::Message)?).into_owned())
    }

    fn describe(&self, server: &pb::ServerInfo) -> Result<Table> {
        let table = self
            .kernel
            .lua()
            .create_table_from([("serverId", &*server.server_id), ("place", &server.place)])?;
        table.raw_set("players", server.players)?;
        table.raw_set("maxPlayers", server.max_players)?;
        table.raw_set("info", self.storable.decode_table(&server.info_json)?)?;
        Ok(table)
    }
}
