//! The Rust client with no Luau, against a real server.

use std::time::Instant;

use outrigger_client::{Connection, Event, Game, Heard, JoinOptions};
use outrigger_transport::Protocol::WebSocket;
use outrigger_tree::{InstanceId, Value};

use super::harness::*;

#[tokio::test]
async fn it_fires_calls_answers_and_chats() {
    let script =
        "local double = world:add('RemoteFunction', { name = 'double', accepts = 'number' })
        local note = world:add('Remote', { name = 'note', accepts = 'string' })
        note.onServer:connect(function(_, text) note:fireAllClients(text) end)
        double.onServerInvoke = function(player, n) return 2 * double:invokeClient(player, n) end";
    let folder = folder_with(&[("server/main.luau", script)]);
    let serve =
        Part::start(outrigger(&format!("serve --auth-secret {AUTH_SECRET}")).arg(folder.path()))
            .await;
    let mut connection = Connection::open(JoinOptions::new(
        vec![serve.url.parse().unwrap()],
        login("ann"),
        WebSocket,
    ));
    let Some(Event::Tick(mut first)) = connection.next().await else { panic!("no welcome") };
    let (mut game, now) =
        (Game::new(first.welcome.take().unwrap(), Instant::now()), Instant::now());
    game.take_tick(*first, Instant::now()).unwrap();
    let [double, note] =
        ["double", "note"].map(|name| game.tree.find(InstanceId::WORLD, name).unwrap());

    let (call, asking) = game.invoke(double, &[Value::Number(20.0)], now).unwrap();
    for frame in [game.fire(note, &[text("hi")]).unwrap(), game.chat("hello").unwrap(), asking] {
        connection.send(frame);
    }
    let mut all = Vec::new();
    while !matches!(all.last(), Some(Heard::Answered(..))) {
        let Some(Event::Tick(tick)) = connection.next().await else { panic!("the visit ended") };
        for heard in game.take_tick(*tick, Instant::now()).unwrap() {
            match heard {
                Heard::Called(id, _, args) => connection
                    .send(game.answer(id, Ok(&[Value::Number(args[0].as_number() + 1.0)]))),
                Heard::Changed(_) => {}
                other => all.push(other),
            }
        }
    }
    let chat = Heard::Chat(Some(InstanceId(game.welcome.player)), "hello".to_owned());
    assert_eq!(
        all,
        [
            Heard::Fired(note, vec![text("hi")]),
            chat,
            Heard::Answered(call, Ok(vec![Value::Number(42.0)]))
        ]
    );
}
