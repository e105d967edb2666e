//! No frame from a client can crash a server, or get past a remote's `accepts`.
#![no_main]

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use outrigger_proto::{ClientFrame, Identity, ServerId, VisitNumber};
use outrigger_runtime::{Arrival, Clock, Game, Machine, Place, Server, ServerConfig};
use prost::Message;

const SCRIPT: &str = r#"
    local function check(_, number, list)
        assert(number - number == 0 and (list == nil or type(list) == "table"))
        return list
    end
    for _, class in { "Remote", "UnreliableRemote" } do
        world:add(class, { accepts = "number, list?" }).onServer:connect(check)
    end
    world:add("RemoteFunction", { accepts = "number, list?" }).onServerInvoke = check
    world:add("ServerStorage"):add("Remote").onServer:connect(error)
    Net.AddEvent("n", function(...) Net.Broadcast("n", ...) end)
    Event.Add("e", error)
"#;

fn start() -> Server {
    let path = "server/main.luau".to_owned();
    let game = Game { files: [(path.clone(), SCRIPT.to_owned())].into(), ..Game::default() };
    let config = ServerConfig {
        game: Arc::new(game),
        place: Place { server_script: Some(path), ..Place::default() },
        server_id: ServerId::new("fuzz"),
        in_fleet: false,
        shares_errors: false,
        data_json: String::new(),
        run: 0,
        machine: Machine::simulated(0),
        has_store: false,
    };
    let mut server = Server::new(config, Clock::default()).unwrap();
    server.tick(Clock::default());
    server
}

thread_local! {
    static SERVER: RefCell<(Server, u64)> = RefCell::new((start(), 0));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(frame) = ClientFrame::decode(bytes) else { return };
    SERVER.with_borrow_mut(|(server, runs)| {
        *runs += 1;
        let visit = VisitNumber(*runs);
        server.join(Arrival { visit, identity: Identity::default(), data_json: String::new() });
        server.receive(visit, frame.tick, frame.messages);
        let tick = server.tick(Clock { elapsed: Duration::from_secs(*runs), ..Clock::default() });
        // Echoing a list with a hole is an error in the script, and the only one allowed.
        let is_fault = |log: &_| !format!("{log:?}").contains("hole");
        assert!(!tick.report.logs.iter().any(is_fault), "{:?}", tick.report.logs);
    });
});
